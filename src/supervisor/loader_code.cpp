#include "supervisor/loader_code.hpp"

#include <elf.h>

#include <sstream>

#include "support/error.hpp"
#include "support/text.hpp"
#include "transport/auxiliary_vector.hpp"

namespace pkdb {

LoaderCode::LoaderCode(pid_t pid) {
  try {
    const uint64_t base = auxiliary_value(pid, AT_BASE);  // 0 if there is no loader
    std::istringstream maps(read_file(fmt::format("/proc/{}/maps", pid)).value_or(""));
    for (std::string line; base != 0 && std::getline(maps, line);) {
      uint64_t end = 0;
      std::string rights;
      (std::istringstream(line) >> std::hex >> address_).ignore() >> end >> rights;
      if (address_ < base || rights != "r-xp") continue;
      bytes_ = memory_.emplace(pid).read(address_, end - address_);
      return;
    }
  } catch (const Error&) {
    memory_.reset();  // The debugger will be refused too, and says why.
  }
}

void LoaderCode::restore() const {
  if (!memory_) return;
  try {
    if (memory_->read(address_, bytes_.size()) != bytes_) memory_->write(address_, bytes_);
  } catch (const Error&) {
    return;  // That memory has gone, and the trap with it.
  }
}

}  // namespace pkdb
