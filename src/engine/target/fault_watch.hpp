// Faults in ordinary kernels, which the reporter (src/python/reporter.hpp) tells of with no debugger
// attached.
//
// On a CPU the reporter holds the thread, and on a GPU the driver holds the device, until the user has seen
// it. Nobody may be left waiting after that, so a fault that gets no stop is let go at once. A launch gets
// one stop, however many of its threads fault; and so does a GPU, whose context is then dead for good.
#pragma once

#include "engine/diagnosis/diagnosis.hpp"
#include "engine/target/native_debugger.hpp"

namespace pkdb {

class FaultWatch {
 public:
  FaultWatch(SharedState& shared, TargetLink& link, NativeDebugger& debugger)
      : shared_(shared), link_(link), debugger_(debugger) {}

  void note_cpu_fault() { cpu_is_reported_ = true; }
  void note_gpu_fault() { gpu_is_reported_ = true; }
  void note_gpu_fault(const reporter::GpuFault& report) {
    launches_block_ = report.launches_block;
    note_gpu_fault();
  }
  // Whether one has been reported since the last call.
  bool take_cpu_fault() { return std::exchange(cpu_is_reported_, false); }
  bool take_gpu_fault() { return std::exchange(gpu_is_reported_, false); }
  Deadline next_deadline() const { return cpu_is_reported_ || gpu_is_reported_ ? Clock::now() : Deadline(); }

  // Of a fault that has been reported, if it is to have a stop. After `detach` only a GPU's has.
  std::optional<Diagnosis> diagnose(bool is_detached);
  // The threads that are held go on to fail as in a plain run.
  void release_threads() { link_.request(supervisor::ReleaseFaults{}); }

  bool gpu_has_faulted() const { return gpu_has_faulted_; }
  // A look for a hang has come upon it.
  void note_gpu_fault_seen() { gpu_has_faulted_ = true; }

 private:
  std::optional<Diagnosis> diagnose_on_cpu(bool is_detached);
  Diagnosis diagnose_on_gpu();

  SharedState& shared_;
  TargetLink& link_;
  NativeDebugger& debugger_;
  bool cpu_is_reported_ = false;
  bool gpu_is_reported_ = false;
  bool gpu_has_faulted_ = false;
  std::optional<bool> launches_block_;  // as the driver has it
  uint64_t failed_launch_ = 0;          // the serial of the last that faulted on a CPU
};

}  // namespace pkdb
