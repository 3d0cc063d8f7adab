// What differs between gdb, cuda-gdb and rocgdb. Everything else is in debugger.hpp.
#pragma once

#include <memory>
#include <string>

#include "protocol/native.hpp"
#include "transport/mi_session.hpp"

namespace pkdb {

// A range of a GPU's memory. A shared address is an offset into the focused block's shared memory.
struct DeviceAddress {
  uint64_t value;
  bool shared;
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

  // Focuses on some thread of a debug launch's kernel, and not of another, such as NCCL's. False if there is
  // none.
  virtual bool enter_device(MiSession& /*mi*/, const native::FocusKernel& /*clues*/) { return false; }
  virtual void focus(MiSession& mi, const native::FocusGpuThread& thread);
  virtual std::string read(MiSession& mi, DeviceAddress address, size_t size);
  virtual void write(MiSession& mi, DeviceAddress address, std::string_view bytes);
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
