// What a repeated run of a launch is for, and how far it has got.
//
// A kernel cannot be taken back, so the launch is given up: it runs to its end with nothing armed, the agent
// restores the arrays that it has changed in place, and it starts again. Only the last run counts, for the
// checks' coverage as for the program.
//
// In that run one iteration stops at every statement, unseen and without waiting for the other threads, until
// it is where the user is to find it. The others hold their own stops back meanwhile.
#pragma once

#include "engine/past/retracing.hpp"
#include "probe/layout.hpp"

namespace pkdb {

struct Focus {
  uint64_t iteration = probe::kAny;
  uint64_t thread = probe::kAny;
  probe::Pass pass = probe::Pass::kEither;

  bool operator==(const Focus&) const = default;
};

// A stop that the user is to see.
struct Arrival {
  uint32_t member = 0;
  std::vector<int> breakpoints;
  std::vector<std::string> errors;  // of conditions
  std::vector<uint32_t> together;   // other members that share the stop
  std::optional<Finding> finding;

  // At the end of an errand.
  bool is_recorded = false;  // in the timeline
  bool is_revisit = false;   // The user has seen it before the repeat.
  std::optional<Travel> travel;
  std::optional<repeats::Difference> difference;
};

struct Errand {
  bool is_rehearsal() const {
    return order.task == repeats::Task::kPass || order.task == repeats::Task::kTrace;
  }

  repeats::Errand order;
  Focus focus;
  Arrival arrival;                     // what it is to end in
  std::optional<Retracing> retracing;  // if it is to find the present again
  bool keeps_hits = false;             // of the other iterations' breakpoints, for afterwards

  std::map<std::pair<std::string, int>, uint64_t> visits;
  std::optional<Moment> marked;  // the statement that is to run before the stop
};

}  // namespace pkdb
