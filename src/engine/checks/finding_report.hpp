// A failed check as an entry of --report, with the keys of a fault's. docs/checks.md lists them.
#pragma once

#include "engine/kernel_stop.hpp"

namespace pkdb {

// `stop` must have a finding.
Json finding_as_json(SharedState& shared, KernelStop& stop);

}  // namespace pkdb
