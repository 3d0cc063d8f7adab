// Rewrites Triton's PTX so that ptxas records inlined calls as it does for CUDA C++.
#pragma once

#include <string>
#include <string_view>

namespace pkdb::debuginfo {

// Starts the labels of the names, and so marks a cubin that needs no PTX.
constexpr std::string_view kNameLabel = "$L__pkdb_name";

// Each .loc becomes one for every level of its chain, outermost first, with the Python functions' true
// names. No instruction changes, and so no machine code. Throws Error if `text` is not whole PTX.
std::string with_inline_records(std::string_view text);

}  // namespace pkdb::debuginfo
