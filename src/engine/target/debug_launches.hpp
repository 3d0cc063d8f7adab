// The debug launches that a program is in: one, or that of outer code and the one that it has made.
//
// The user's run is worth more than a stop. So a launch that cannot be followed, for whatever reason, runs
// undebugged; the user is told, once for a run of equal refusals, and the coverage has the gap.
#pragma once

#include "engine/probes/debug_launch.hpp"
#include "engine/target/stop_news.hpp"

namespace pkdb {

class DebugLaunches {
 public:
  struct Stop {
    std::unique_ptr<KernelStop> stop;  // It must end before its launch does.
    StopNews news;
  };

  DebugLaunches(SharedState& shared, TargetLink& link) : shared_(shared), link_(link) {}

  bool empty() const { return launches_.empty(); }
  // Null if there is none.
  DebugLaunch* innermost() const { return empty() ? nullptr : launches_.back().get(); }
  // The same, but also null until it has its control block.
  DebugLaunch* armed() const { return !empty() && innermost()->control().placed() ? innermost() : nullptr; }

  agent::Opening begin(const agent::DebugLaunch& message, bool is_detached);
  // A thread has parked. None if the user is not to see that, and it has been let go.
  std::optional<Stop> arrive();
  // Has the next statement stop. False if no debug variant is running.
  bool interrupt() { return armed() != nullptr && armed()->interrupt(); }
  // Returns what the host code is to do next.
  std::optional<orders::Action> end(const agent::LaunchEnd& message);
  // For a program that has ended in them. `lapse` is why they are not checked, if so.
  void end_all(const std::string& lapse);
  void forget() { launches_.clear(); }

 private:
  void refuse(const agent::DebugLaunch& message, const std::string& why);

  SharedState& shared_;
  TargetLink& link_;
  std::vector<std::unique_ptr<DebugLaunch>> launches_;  // outer code first
  std::string last_refusal_;
};

}  // namespace pkdb
