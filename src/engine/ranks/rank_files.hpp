// Keeps ranks that are given the same command from writing the same file.
#pragma once

#include <cstdint>
#include <string>

namespace pkdb {

// `save u u.npy` becomes `save u u.rank2.npy`, and `show` likewise. Any other line stays as it is.
std::string with_file_of_rank(const std::string& line, uint64_t rank);

}  // namespace pkdb
