// The program's own memory, read directly: through MI it would take a hundred times as long.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "support/fd.hpp"

namespace pkdb {

class HostMemory {
 public:
  explicit HostMemory(pid_t pid);

  std::string read(uint64_t address, size_t size) const;
  void write(uint64_t address, std::string_view bytes) const;

 private:
  Fd file_;
};

}  // namespace pkdb
