// What differs between gdb, cuda-gdb and rocgdb. Everything else is in debugger.hpp.
#pragma once

#include <array>
#include <memory>
#include <string>

#include "protocol/basics.hpp"
#include "transport/mi_session.hpp"

namespace pkdb {

using Coordinates = std::array<int64_t, 3>;

struct DeviceThread {
  Coordinates block;
  Coordinates thread;
};

// A range of a GPU's memory. A shared address is an offset into the focused block's shared memory.
struct DeviceAddress {
  uint64_t value;
  bool shared;
};

// What tells a debug launch's kernel from others that are running, such as NCCL's.
struct KernelClues {
  std::string name;      // as in Python
  uint64_t control = 0;  // the address of its control block
};

// Plain gdb; a GPU's debugger is gdb and more.
class Backend {
 public:
  virtual ~Backend() = default;

  // Each also debugs the CPU.
  virtual Device device() const { return Device::kCpu; }
  virtual std::vector<std::string> before_attach(pid_t pid) const;
  // Throws Error if the debugger has attached to the process but not to its device.
  virtual void check_attached(MiSession& /*mi*/, const std::string& /*warning*/) {}
  // Whether a `*stopped` record is a trap.
  virtual bool is_trap(const Json& stop) const;

  // Focuses on some thread of the running kernel. False if there is none.
  virtual bool enter_device(MiSession& /*mi*/, const KernelClues& /*clues*/) { return false; }
  virtual void focus(MiSession& mi, const DeviceThread& thread);
  virtual std::string read(MiSession& mi, DeviceAddress address, size_t size);
  virtual void write(MiSession& mi, DeviceAddress address, std::string_view bytes);

 protected:
  // `address` is an expression.
  static std::string read_bytes(MiSession& mi, const std::string& address, size_t size);
  static void write_bytes(MiSession& mi, const std::string& address, std::string_view bytes);
};

struct DebuggerChoice {
  std::string program;
  std::unique_ptr<Backend> backend;
  Repair repair = nullptr;
};

// The debugger for a device, from $GDB, $CUDA_GDB, $HIP_GDB or the usual places. Throws Error if there is
// none.
DebuggerChoice choose_debugger(Device device);

}  // namespace pkdb
