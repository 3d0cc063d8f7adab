// A failed check as an entry of --report, with the keys of a fault's. docs/checks.md lists them.
#pragma once

#include "engine/kernel_stop.hpp"

namespace pkdb {

// `stop` must have a finding. A file that cannot be written is an error on the console.
void report_finding(SharedState& shared, KernelStop& stop, const std::string& file);

}  // namespace pkdb
