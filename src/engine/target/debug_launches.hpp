// The debug launches that a program is in: one, or that of outer code and the one that it has made.
//
// A launch is announced, and then waits in its slot. It may run any number of times unheard
// (src/ring/launch_board.hpp). So whatever concerns the running launch must `catch_up` first. Only a launch
// that has been heard is among those that the program is in.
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
  // Takes in the board. Returns whether a launch has been heard that had not been.
  bool catch_up();
  bool take_in(const supervisor::Board& board);
  // A thread has parked. None if the user is not to see that, and it has been let go.
  std::optional<Stop> arrive();
  // Has the next statement stop. False if no debug variant is running.
  bool interrupt();
  // Says what the agent is to do next.
  repeats::Ending end(const agent::LaunchEnd& message);
  // For a program that has ended in them. `lapse` is why they are not checked, if so.
  void end_all(const std::string& lapse);
  void forget();

  // For the agent's rehearsals.
  void watch(const repeats::WatchElement& request);
  std::vector<repeats::Step> read_trace(size_t first) const;

 private:
  struct Slot {
    std::unique_ptr<DebugLaunch> announced;  // null once it has been heard
    uint64_t launches = 0;                   // of the board's tally, as far as the coverage has it
    uint64_t bad_accesses = 0;
  };

  void refuse(const agent::DebugLaunch& message, const std::string& why);

  SharedState& shared_;
  TargetLink& link_;
  std::vector<std::unique_ptr<DebugLaunch>> launches_;  // outer code first
  std::map<uint64_t, Slot> slots_;
  uint64_t heard_serial_ = 0;
  bool may_have_news_ = false;  // While a launch is heard, the only others are those that are announced.
  std::string last_refusal_;
  std::unique_ptr<Errand> pending_;  // for the repeat of a launch that was given up
  Timeline trace_;                   // of the latest rehearsal
  int watch_id_ = 0;                 // Below zero it is no number of the user's, and each is used once.
};

}  // namespace pkdb
