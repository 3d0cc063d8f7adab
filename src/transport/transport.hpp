// A way to a program that is stopped: a launch's mailbox, or a native debugger on a process or a core.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "parking/wire.hpp"

namespace pkdb {

using parking::Space;

// What has stopped the program.
enum class Halt { kParked, kAskedTo, kTrap, kGpuException, kOther };

class Transport {
 public:
  virtual ~Transport() = default;

  // Readable when `poll` may have news.
  virtual int fd() const = 0;
  // Never waits. Set if the program has just stopped.
  virtual std::optional<Halt> poll() = 0;
  virtual void resume() = 0;
  // A shared address is in the block that has stopped, or that has the focus. These throw Error.
  virtual std::string read(Space space, uint64_t address, size_t size) = 0;
  virtual void write(Space space, uint64_t address, std::string_view bytes) = 0;
};

}  // namespace pkdb
