// When to look for a GPU kernel that has passed the hang timeout.
//
// A launch returns at once and tells nothing of when its kernel starts or ends, and to find out would add to
// the cost of every launch. Only the debugger can say which kernel is running. So a kernel is a hang when two
// looks, a whole timeout apart, find the same launch of it: a long queue of short kernels is never one.
//
// A look freezes the program for about a second, so it needs a reason. The first comes when a GPU is busy
// and, for a quarter of the timeout, either Python has stood still or the newest recorded launch has had no
// successor. Each false alarm doubles that wait, up to the timeout.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/fd.hpp"

namespace pkdb {

class GpuWatch {
 public:
  struct Heartbeat {
    uint64_t beats = 0;   // grows while Python runs
    uint64_t serial = 0;  // of the newest recorded launch
    bool idle = false;    // no GPU is running a kernel
  };

  // Call often. Whether to look now.
  bool should_look(const Heartbeat& heartbeat, double timeout, Clock::time_point now);
  // Takes the launches that a look has found. Returns one that has run for the timeout, if there is one.
  std::optional<std::string> saw(const std::vector<std::string>& running, double timeout,
                                 Clock::time_point now);
  // Whether a second look is due, and the program is still waiting: then the debugger may as well stay.
  bool is_confirming() const { return !suspects_.empty() && !has_moved_; }
  // For how many seconds Python has stood still beside a busy GPU, as of the last `should_look`.
  double stalled_for(Clock::time_point now) const;
  // The program goes on after a stop, and the time there does not count.
  void restart(Clock::time_point now);

 private:
  Heartbeat last_;
  std::optional<Clock::time_point> still_since_;
  std::optional<Clock::time_point> unchecked_launch_at_;
  Clock::time_point busy_since_;
  Clock::time_point looked_at_;
  std::vector<std::string> suspects_;
  double patience_ = 0.25;  // of the timeout
  bool has_moved_ = false;  // since the last look
  bool looked_in_this_stall_ = false;
};

}  // namespace pkdb
