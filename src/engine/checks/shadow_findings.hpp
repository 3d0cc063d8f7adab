// The wording of `race` and `init` findings, for every language.
#pragma once

#include "engine/kernel_stop.hpp"
#include "probe/layout.hpp"

namespace pkdb {

// One of the two accesses of a race.
struct RaceAccess {
  probe::Touch touch;
  std::string who;  // "iteration 72", "program 216" or "thread 3"
  Frame place;      // Only its file and line are used.
};

// A race is put down to its read, or else to the later of its writes, whichever came second in this run.
// `standing` is the access at which the kernel has stopped.
Finding describe_race(const std::string& element, const RaceAccess& standing, const RaceAccess& earlier,
                      probe::Apart apart);
// `allocated` is a short place, such as "unwritten.py:26"; or empty.
Finding describe_unwritten(const std::string& element, const Frame& place, const std::string& allocated);

}  // namespace pkdb
