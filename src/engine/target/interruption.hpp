// Ctrl-C, which means "stop wherever you are".
//
// In a debug launch the probes are told to stop at the next statement. Otherwise the agent gets the first
// chance; if it does not answer at once, Python is not running, and the native debugger looks for a kernel.
// Whichever stop comes first is the answer, and the other is called off. An agent that is preparing a launch
// puts its stop off until the next host line, so if the kernel lasts, Ctrl-C is pressed again for the user.
#pragma once

#include "engine/target/debug_launches.hpp"
#include "engine/target/kernel_search.hpp"

namespace pkdb {

class Interruption {
 public:
  Interruption(TargetLink& link, DebugLaunches& launches, KernelSearch& search)
      : link_(link), launches_(launches), search_(search) {}

  // The program has been sent SIGINT.
  void begin();
  bool is_pending() const { return is_pending_; }
  void forget();
  // The probes have been told to stop. If they do not, the kernel is looked for.
  void await_probes();

  // `is_observed`: the program has no terminal, and is also interrupted just to be given its orders.
  agent::WhetherToStop answer_agent(bool is_observed, bool is_under_way);
  void note_host_stop();
  void note_kernel_stop(bool at_probe);

  Deadline next_deadline() const { return earlier(look_at_, repeat_at_); }
  // Each of these does nothing until it is due.
  std::optional<Diagnosis> look_for_kernel();
  bool must_be_repeated();

 private:
  std::optional<Diagnosis> look_at_gpu();

  TargetLink& link_;
  DebugLaunches& launches_;
  KernelSearch& search_;
  bool is_pending_ = false;
  bool is_answered_ = false;       // by a kernel stop, though the agent has yet to hear of it
  bool host_stop_is_due_ = false;  // the agent has been told to stop, and has yet to
  Deadline look_at_;
  Deadline repeat_at_;
  Deadline second_gpu_look_at_;  // none before the first
};

}  // namespace pkdb
