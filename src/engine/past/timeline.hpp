// The moments of the followed iteration, oldest first. The last is the present.
//
// Every stop that the user sees is recorded, so a step can be taken back at once. What ran between stops is
// not. A move that needs some of that says so, and the launch is then repeated (retracing.hpp), which fills
// every gap.
//
// `back` undoes a step, whichever kind it was. Elsewhere it is `next` in reverse: it goes to the previous
// statement of the same function or of a caller.
#pragma once

#include <deque>

#include "engine/past/moment.hpp"
#include "protocol/repeats.hpp"

namespace pkdb {

class Timeline {
 public:
  const std::deque<Moment>& moments() const { return moments_; }
  const Moment* latest() const { return moments_.empty() ? nullptr : &moments_.back(); }
  Moment& present() { return moments_.back(); }
  // The oldest moments lose their variables when they all take too much memory.
  void add(Moment moment);
  bool has_edits() const;

  // The moment that is shown.
  size_t viewed() const { return past_.value_or(moments_.size() - 1); }
  bool is_in_past() const { return viewed() + 1 < moments_.size(); }
  void view(std::optional<size_t> moment) { past_ = moment; }

  // These give where a move from the viewed moment ends; none if the launch must be repeated first. They
  // throw Error if there is no such place. `depth` is that of the selected frame.
  std::optional<size_t> back() const;
  std::optional<size_t> forward(Motion motion, int line, size_t depth) const;
  // Whether every statement up to the viewed moment is known, but for those of calls that were stepped over.
  bool reaches_start() const;
  size_t forgotten() const { return forgotten_; }

  // For the agent, from `first` on.
  std::vector<repeats::Step> steps(size_t first) const;

 private:
  std::optional<size_t> showable(size_t moment) const;
  std::optional<size_t> last_at_level(size_t moment) const;

  std::deque<Moment> moments_;
  std::deque<size_t> weights_;  // of those that are not forgotten
  size_t weight_ = 0;
  size_t forgotten_ = 0;
  std::optional<size_t> past_;
};

}  // namespace pkdb
