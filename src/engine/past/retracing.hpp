// Finds the present again, in a launch that is being repeated.
//
// Nobody has counted the statements up to a breakpoint. So the iteration is stepped from its start, and each
// stop that the user has seen is known again, in turn, by its place and its variables. What the user assigned
// there is assigned again.
//
// If the iteration ends first, the repeat has come out differently: it has a race, or a variable that was
// never given a value. The stops are then matched to the moments that are most like them, and one more repeat
// goes to those by their count. The user is told what differs.
#pragma once

#include <functional>

#include "engine/past/timeline.hpp"

namespace pkdb {

class Retracing {
 public:
  // The parked iteration.
  struct Kernel {
    std::function<bool(const std::string& condition)> meets;
    // Writes an edit's leaves over the latest moment's, and records the outcome.
    std::function<Moment(const Moment& edit)> redo;
  };

  explicit Retracing(const Timeline& old);

  // Adds the repeat's next moment to its timeline. True if that is the present.
  bool take(Moment moment, Timeline& timeline, const Kernel& kernel);
  // For a repeat that has gone past the present. False if another would be of no use.
  bool aim_at_nearest(const Timeline& whole);
  // What to tell the user once it is over; empty if all was as before. `has_arrived` is from `take`.
  std::string verdict(bool has_arrived) const;
  const Moment& present() const { return wanted_.back().moment; }

 private:
  struct Wanted {
    Moment moment;
    bool is_viewed = false;
    std::optional<size_t> count;  // of the moments before it, in the second repeat
  };

  void keep(Moment moment, Timeline& timeline);

  std::vector<Wanted> wanted_;
  size_t next_ = 0;
  size_t count_ = 0;
  std::string difference_;
};

}  // namespace pkdb
