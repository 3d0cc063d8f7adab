#include "engine/diagnosis/gpu_watch.hpp"

#include <algorithm>

namespace pkdb {
namespace {

double seconds_between(Clock::time_point then, Clock::time_point now) {
  return std::chrono::duration<double>(now - then).count();
}

}  // namespace

bool GpuWatch::should_look(const Heartbeat& heartbeat, double timeout, Clock::time_point now) {
  if (heartbeat.serial != last_.serial) unchecked_launch_at_ = now;
  if (!still_since_ || heartbeat.serial != last_.serial || heartbeat.beats != last_.beats) {
    still_since_ = now;
    has_moved_ = true;
    looked_in_this_stall_ = false;
  }
  if (heartbeat.idle) busy_since_ = now;
  last_ = heartbeat;
  if (!suspects_.empty()) return seconds_between(looked_at_, now) >= timeout;

  const auto has_lasted = [&](Clock::time_point since) {
    return seconds_between(std::max({since, busy_since_, looked_at_}), now) >= patience_ * timeout;
  };
  // A virtual GPU may always claim to be idle, so a stall of the whole timeout gets one look regardless.
  return has_lasted(*still_since_) || (unchecked_launch_at_ && has_lasted(*unchecked_launch_at_)) ||
         (!looked_in_this_stall_ && seconds_between(*still_since_, now) >= timeout);
}

std::optional<std::string> GpuWatch::saw(const std::vector<std::string>& running, double timeout,
                                         Clock::time_point now) {
  const auto again = std::find_first_of(running.begin(), running.end(), suspects_.begin(), suspects_.end());
  if (again != running.end() && seconds_between(looked_at_, now) >= timeout) return *again;
  if (running.empty() || !suspects_.empty()) {
    patience_ = std::min(2 * patience_, 1.0);
    unchecked_launch_at_.reset();
  }
  // After a false alarm in a program that is getting on, the next look needs a reason of its own.
  suspects_ = suspects_.empty() || !has_moved_ ? running : std::vector<std::string>();
  looked_at_ = now;
  has_moved_ = false;
  looked_in_this_stall_ = true;
  return std::nullopt;
}

double GpuWatch::stalled_for(Clock::time_point now) const {
  return still_since_ ? seconds_between(std::max(*still_since_, busy_since_), now) : 0;
}

void GpuWatch::restart(Clock::time_point now) {
  looked_at_ = now;
  still_since_.reset();
}

}  // namespace pkdb
