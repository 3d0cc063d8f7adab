// What Linux has told a process about its own layout.
#pragma once

#include <elf.h>
#include <sys/types.h>

#include "support/byte_reader.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace pkdb {

// 0 if the process has no such entry, or may not be read.
inline uint64_t auxiliary_value(pid_t pid, uint64_t type) {
  const std::string vector = read_file(fmt::format("/proc/{}/auxv", pid)).value_or("");
  for (ByteReader in(vector, "the auxiliary vector"); !in.at_end();) {
    const auto entry = in.read<Elf64_auxv_t>();
    if (entry.a_type == type) return entry.a_un.a_val;
  }
  return 0;
}

}  // namespace pkdb
