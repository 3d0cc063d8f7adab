// What the user may ask of a launch that has stopped, other than to go on.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace pkdb {

enum class Motion { kContinue, kSkip, kStep, kNext, kUntil, kReturn, kFinish, kDetach };

struct Travel {
  enum class Kind {
    kBack,
    kForward,  // from a moment in the past, by `motion` and `line`
    kResume,   // by `motion` and `line`, in a repeat that has the probes which this run lacks
    kHistory,  // of the expression in `text`
    kRewind,   // to the iteration at `index`; if that is empty, the followed one
    kCommand,  // `text` is for the agent, which needs the launch's inputs for it
  };

  Kind kind = Kind::kBack;
  Motion motion = Motion::kNext;
  int line = 0;
  std::string text;
  std::vector<int64_t> index;
  size_t frame = 0;  // the selected one, which the stop fills in
};

}  // namespace pkdb
