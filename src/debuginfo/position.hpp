// Source positions as the line tables and PTX record them, before any source file has been read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace pkdb::debuginfo {

struct SourceFile {
  std::string path;
  uint64_t size = 0;     // when it was compiled; 0 if not recorded
  bool declared = true;  // else only a comment in the PTX names it, without its folder
};

using FileTable = std::map<uint32_t, SourceFile>;

struct Position {
  uint32_t file = 0;  // a key of the FileTable
  uint32_t line = 0;
  uint32_t column = 0;
  std::string_view function;  // the recorded name of an inlined function, which Triton gets wrong
};

// A position, then the call that it was inlined at, and so on outwards.
using Chain = std::vector<Position>;

// Deeper than any compiler goes. It keeps the cost of a damaged file in proportion to its size.
constexpr size_t kDeepestChain = 256;

}  // namespace pkdb::debuginfo
