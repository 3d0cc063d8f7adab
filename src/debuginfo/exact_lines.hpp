// Mends the line table of a cubin that was assembled from with_inline_records().
//
// ptxas leaves out a row whose line number is that of the row before, whatever its file or its caller. Two
// inlined copies of one wait helper, whose loops it moves next to each other, then both bear the first one's
// caller: exactly the case that inline records are wanted for. Its table of PTX lines has no such gaps, so
// the rows can be written afresh from that. Nothing else in the cubin changes but where its sections start.
#pragma once

#include <string>
#include <string_view>

namespace pkdb::debuginfo {

// Returns `cubin` as it is where its table is already right. Throws Error if either input is damaged.
std::string with_exact_lines(std::string_view cubin, std::string_view ptx);

}  // namespace pkdb::debuginfo
