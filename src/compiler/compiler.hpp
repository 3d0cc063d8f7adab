// Translates a PyKokkos workunit to C++.
//
// The request (python/pkdb/kokkos/request.py) holds the syntax trees of the workunit and of the functions it
// can reach, with global names and annotations already looked up, and the types of one launch's arguments.
// Every expression is typed here, and whatever has no exact translation is refused with its Python line: an
// error from the C++ compiler is a bug of ours. The output is the same for every execution space; runtime/
// adapts it.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/error.hpp"

namespace pkdb::compiler {

// What is wrong with the user's kernel. Without a file, the fault lies with the launch.
class Refusal : public Error {
 public:
  Refusal(const std::string& message, std::string in_file, int at_line)
      : Error(message), file(std::move(in_file)), line(at_line) {}

  std::string file;
  int line;
};

struct Translation {
  std::string source;
  std::vector<std::string> used;  // the arguments and fields that the kernel's own code can touch
  std::string sum;                // the dtype that the accumulator is annotated with; empty for parallel_for
  bool prints = false;
};

Translation translate(std::string_view request);

}  // namespace pkdb::compiler
