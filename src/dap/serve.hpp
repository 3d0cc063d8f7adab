#pragma once

#include "engine/program.hpp"

namespace pkdb::dap {

// `pkdb dap`: the Debug Adapter Protocol on standard input and output. Returns the exit status.
int serve(const Installation& installation);

}  // namespace pkdb::dap
