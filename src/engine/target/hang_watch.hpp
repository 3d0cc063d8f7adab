// The hang timeout. Time at the prompt does not count.
//
// A CPU launch hangs when its call has not returned in time, which the ring tells at no cost to the program.
// A GPU's kernel must be looked at, and GpuWatch says when. If looks keep failing they are given up, and a
// much longer wait inside the driver then makes a hang.
#pragma once

#include "engine/diagnosis/gpu_watch.hpp"
#include "engine/target/interruption.hpp"

namespace pkdb {

class HangWatch {
 public:
  HangWatch(SharedState& shared, TargetLink& link, NativeDebugger& debugger, KernelSearch& search,
            DebugLaunches& launches, Interruption& interruption)
      : shared_(shared),
        link_(link),
        debugger_(debugger),
        search_(search),
        launches_(launches),
        interruption_(interruption) {}

  // The program goes on after a stop.
  void restart();
  Deadline next_deadline() const {
    return shared_.settings.hang_timeout > 0 ? Deadline(look_at_) : Deadline();
  }
  // Does nothing until it is due. `can_prompt`: a debug variant is rather stopped at its next statement.
  std::optional<Diagnosis> look(bool can_prompt, bool gpu_has_faulted);

 private:
  std::optional<Diagnosis> look_at_gpu(double timeout);
  std::optional<Diagnosis> examine_gpu(GpuOrigin origin, double timeout);
  void signal_agent();

  SharedState& shared_;
  TargetLink& link_;
  NativeDebugger& debugger_;
  KernelSearch& search_;
  DebugLaunches& launches_;
  Interruption& interruption_;
  GpuWatch gpu_;
  Clock::time_point resumed_at_ = Clock::now();
  Clock::time_point look_at_;
  int failed_looks_ = 0;
};

}  // namespace pkdb
