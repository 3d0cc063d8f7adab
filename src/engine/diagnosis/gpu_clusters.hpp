// A block of a cluster can wait for its peers: at the cluster's barrier, or on an mbarrier for bytes that
// they store into its shared memory. So such a wait is shown with every block of one cluster that has it.
#pragma once

#include "engine/diagnosis/gpu_waits.hpp"

namespace pkdb {

// Adds to the notes and facts that explain_waits has given.
void explain_clusters(TargetLink& link, std::vector<WarpGroup>& groups);

}  // namespace pkdb
