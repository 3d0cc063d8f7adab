// NVIDIA GPUs. Some builds of cuda-gdb have no Python, so this uses MI alone.
#pragma once

#include "transport/backend.hpp"

namespace pkdb {

// The rows of the one table in the answer to a -cuda-info-* command; none if it is refused.
Json table_rows(MiSession& mi, const std::string& command);

class CudaGdb : public Backend {
 public:
  // `device` is the CPU where it only stands in for gdb, and the program may not have started CUDA yet.
  explicit CudaGdb(Device device = Device::kCuda) : device_(device) {}

  Device device() const override { return device_; }
  std::vector<std::string> before_attach(pid_t pid) const override;
  void check_attached(MiSession& mi, const std::string& warning) override;
  bool enter_device(MiSession& mi, const native::FocusKernel& clues) override;
  void focus(MiSession& mi, const native::FocusGpuThread& thread) override;
  std::string read(MiSession& mi, DeviceAddress address, size_t size) override;
  void write(MiSession& mi, DeviceAddress address, std::string_view bytes) override;

 private:
  Device device_;
};

}  // namespace pkdb
