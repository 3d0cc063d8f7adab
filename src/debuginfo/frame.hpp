// One level of a kernel's call stack.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pkdb::debuginfo {

struct Frame {
  std::string function;  // kUnknownFunction if neither the source nor the cubin has its name
  std::string file;      // empty, with line 0, in code that has no line information
  uint32_t line = 0;

  bool operator==(const Frame&) const = default;
};

// Innermost first.
using Stack = std::vector<Frame>;

constexpr std::string_view kUnknownFunction = "<inlined>";

// "look_up at bad_gather.py:9".
std::string describe(const Frame& frame);

// Whether `file` is part of Triton, Inductor's helpers or the CUDA toolkit, rather than the user's code.
bool is_framework_file(std::string_view file);
// `stack` without the frameworks' frames, unless it has no others.
Stack user_frames(const Stack& stack);

// A symbol as a stack shows it: demangled, with no parameters or return type.
std::string function_name(std::string_view symbol);

}  // namespace pkdb::debuginfo
