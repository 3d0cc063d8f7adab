// The inline chain of each line of a PTX file.
//
// Triton 3.6 leaves the chain only in a comment, with files by their base names:
//     .loc 1 9 21 // k.py:9:21 @[ k.py:13:8 @[ k.py:19:8 ] ]
// nvcc and later releases of Triton name the latest .loc of the call instead:
//     .loc 1 9 21, function_name LABEL, inlined_at 1 13 8
// Those later releases also give the Nth line of an inline assembly block the Nth line after the Python
// statement, which may be in another function. A .loc inside such a block is therefore ignored.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "debuginfo/position.hpp"

namespace pkdb::debuginfo {

class Ptx {
 public:
  struct Line {
    std::string_view text;
    std::optional<size_t> chain;  // the one in force, as an index for chain()
    std::optional<size_t> entry;  // in a kernel, its first chain; none in other functions
    bool is_loc = false;
    bool sets_chain = false;
  };

  // `text` must outlive it. `what` names it in errors. Throws Error if it is cut short or damaged.
  Ptx(std::string_view text, const std::string& what);

  const FileTable& files() const { return files_; }
  const std::vector<Line>& lines() const { return lines_; }
  Chain chain(size_t index) const;
  // Empty for a line, counted from 1, that comes before its function's first .loc.
  Chain chain_at(uint32_t line) const;
  // The first chain that ends in this line of a file; empty if none does.
  Chain first_chain_to(const std::string& path, uint32_t line) const;
  // Whether any .loc, ignored or not, names this line of a file with this base name.
  bool mentions(const std::string& file_name, uint32_t line) const;

 private:
  class Parser;
  struct Link {
    Position position;
    std::optional<size_t> caller;
  };

  FileTable files_;
  std::vector<Line> lines_;
  std::vector<Link> links_;
  std::multimap<uint32_t, uint32_t> files_by_line_;
};

// A path from between PTX's quotes. LLVM writes the bytes outside ASCII as octal escapes.
std::string unescaped_path(std::string_view text);

// A line of PTX without its comment, and with single spaces.
std::string ptx_code(std::string_view line);

}  // namespace pkdb::debuginfo
