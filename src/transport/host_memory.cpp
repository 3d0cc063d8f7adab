#include "transport/host_memory.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "support/error.hpp"

namespace pkdb {

HostMemory::HostMemory(pid_t pid)
    : file_(open(fmt::format("/proc/{}/mem", pid).c_str(), O_RDWR | O_CLOEXEC)) {
  if (!file_) fail_errno("cannot open the program's memory");
}

std::string HostMemory::read(uint64_t address, size_t size) const {
  std::string bytes(size, '\0');
  for (size_t done = 0; done < size;) {
    const ssize_t count =
        pread(file_.get(), bytes.data() + done, size - done, static_cast<off_t>(address + done));
    if (count <= 0) fail("cannot read the program's memory at {:#x}", address + done);
    done += static_cast<size_t>(count);
  }
  return bytes;
}

void HostMemory::write(uint64_t address, std::string_view bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        pwrite(file_.get(), bytes.data() + done, bytes.size() - done, static_cast<off_t>(address + done));
    if (count <= 0) fail("cannot write the program's memory at {:#x}", address + done);
    done += static_cast<size_t>(count);
  }
}

}  // namespace pkdb
