// NVIDIA GPUs. Some builds of cuda-gdb have no Python, so this uses MI alone.
#pragma once

#include "transport/backend.hpp"

namespace pkdb {

class CudaGdb : public Backend {
 public:
  // `device` is "cpu" where it only stands in for gdb, and the program may not have started CUDA yet.
  explicit CudaGdb(std::string device = "cuda") : device_(std::move(device)) {}

  std::string device() const override { return device_; }
  std::vector<std::string> before_attach(pid_t pid) const override;
  void check_attached(MiSession& mi, const std::string& warning) override;
  bool enter_device(MiSession& mi, const KernelClues& clues) override;
  void focus(MiSession& mi, const DeviceThread& thread) override;
  std::string read(MiSession& mi, DeviceAddress address, size_t size) override;
  void write(MiSession& mi, DeviceAddress address, std::string_view bytes) override;

 private:
  std::string device_;
};

}  // namespace pkdb
