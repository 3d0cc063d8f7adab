// A copy of the code of the program's dynamic loader, from before a debugger attached.
//
// To hear of new libraries, every gdb keeps a trap of its own in that code while the program runs. If the
// debugger dies, the trap stays, and would kill the program at its next import of an extension module.
#pragma once

#include <optional>

#include "transport/host_memory.hpp"

namespace pkdb {

class LoaderCode {
 public:
  LoaderCode() = default;
  // Stays empty if the program has no loader, or may not be read.
  explicit LoaderCode(pid_t pid);

  // Undoes every change. Does nothing once the program has ended or become another.
  void restore() const;

 private:
  std::optional<HostMemory> memory_;
  uint64_t address_ = 0;
  std::string bytes_;
};

}  // namespace pkdb
