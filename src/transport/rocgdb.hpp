// AMD GPUs: compiled, not run on hardware. Written from rocgdb's manual.
//
// rocgdb shows a wave as a gdb thread, named "AMDGPU Wave a:q:d:w (x,y,z)/n" after its work-group, and a
// work-item as one of that thread's lanes, named "AMDGPU Lane a:q:d:w/l (x,y,z)[x,y,z]".
#pragma once

#include "transport/backend.hpp"

namespace pkdb {

class Rocgdb : public Backend {
 public:
  Device device() const override { return Device::kHip; }
  std::vector<std::string> before_attach(pid_t pid) const override;
  void check_attached(MiSession& mi, const std::string& warning) override;
  bool enter_device(MiSession& mi, const native::FocusKernel& clues) override;
  void focus(MiSession& mi, const native::FocusGpuThread& thread) override;
  std::string read(MiSession& mi, DeviceAddress address, size_t size) override;
  void write(MiSession& mi, DeviceAddress address, std::string_view bytes) override;
};

}  // namespace pkdb
