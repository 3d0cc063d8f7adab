// pkdb lines CUBIN [--ptx FILE] [--kernel NAME] [OFFSET]
#pragma once

#include <string>
#include <vector>

namespace pkdb {

// `arguments` are those after `lines`. Prints its own errors. Returns the exit status: 1 for a file that
// cannot be used, 2 for wrong usage.
int run_lines(const std::vector<std::string>& arguments);

}  // namespace pkdb
