// Looks with the native debugger for the ordinary kernel that a running program is in, for Ctrl-C and for the
// hang timeout. A look that finds nothing lets the program go on.
//
// On a GPU the look itself may be stuck, behind the very kernel that hangs. Then a hang is still reported, by
// its launch and without its warps, unless the program shows by itself that nothing holds it up.
#pragma once

#include "engine/diagnosis/gpu_diagnosis.hpp"
#include "engine/target/native_debugger.hpp"
#include "support/error.hpp"

namespace pkdb {

// cuda-gdb was too slow for a look, but the program has shown that no kernel holds it up.
class NeedlessLook : public Error {
 public:
  using Error::Error;
};

class KernelSearch {
 public:
  static constexpr int64_t kAttachSeconds = 10;

  // How a step of a look has gone. One that has failed may have a diagnosis all the same.
  struct Outcome {
    bool succeeded = false;
    std::optional<Diagnosis> diagnosis;
  };

  KernelSearch(SharedState& shared, TargetLink& link, NativeDebugger& debugger)
      : shared_(shared), link_(link), debugger_(debugger) {}

  // Fails if the launch has ended meanwhile. Has no diagnosis if a kernel has parked, whose event is next.
  Outcome look_at_cpu(const launches::RecordedLaunch& launch);

  // The steps of a look at a GPU. This one fails if attaching just now could harm the program.
  Outcome hold_python(const supervisor::Activity& activity, int64_t patience);
  // Fails if cuda-gdb is stuck for `patience` seconds, or if a kernel has parked first.
  Outcome freeze_gpu(int64_t patience);
  std::optional<Diagnosis> examine_gpu(const GpuOrigin& origin);

  // Why looks at the GPU have been given up; empty until then.
  const std::string& why_gpu_is_unseen() const { return why_gpu_is_unseen_; }
  void give_up_on_gpu(const std::string& why);
  bool waits_for_gpu() { return link_.request(supervisor::AskInDriver{}).in_driver; }
  Diagnosis unseen_gpu_hang(const std::string& why);

 private:
  bool python_moves();

  SharedState& shared_;
  TargetLink& link_;
  NativeDebugger& debugger_;
  Deadline put_off_since_;  // a look, with Python standing still
  uint64_t beats_at_look_ = 0;
  std::string why_gpu_is_unseen_;
};

}  // namespace pkdb
