// What a debug variant of a kernel includes (with pkdb/include on the include path), and the statements that
// an instrumenter puts into it. Functions, sites and names are numbered by the instrumenter, which gives the
// engine its tables (python/pkdb/protocol/probes.py). There may be kMaxSites - 1 sites.
//
// First in each function, one of:
//   PKDB_ENTER_KERNEL(function, slots, final_pass, index...);  the indices, or the team member; `final_pass`
//                                                              is a scan's flag, else `true`
//   PKDB_ENTER(function, enclosing, slots);   a helper; `enclosing` is the function round a nested one, or -1
//   PKDB_ENTER_OUTER(function, slots);        host code that launches kernels itself
// On a GPU, whatever calls a PKDB_ENTER function must have entered too.
//
// Then:
//   PKDB_BIND(slot, name, lvalue);  after a variable gets its storage, in the same C++ block. Slots are used
//                                   as a stack: the variables in scope are always slots 0 to live - 1.
//   PKDB_AT(site, live);            before each statement
//   PKDB_LEAVE(live);               before each return and at the function's end, while its variables exist
//   PKDB_LAUNCHING();               in outer code, before each launch, so that its frame shows in the stack
//
// host.hpp has the function that the agent calls round a launch.
#pragma once

#include "probe/attend.hpp"
#include "probe/describe.hpp"
#include "probe/host.hpp"

namespace pkdb::probe {

template <int kSlots>
class Frame {
 public:
  // A helper.
  PKDB_INLINE Frame(int function, int enclosing) {
    FrameHead* const caller = innermost_frame();
    enter(function, enclosing, caller, caller != nullptr ? caller->iteration : nullptr);
  }
  // The outermost frame of an iteration.
  PKDB_INLINE Frame(int function, Iteration& iteration) { enter(function, -1, nullptr, &iteration); }
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  PKDB_INLINE ~Frame() {
    innermost_frame() = displaced_;
    if (control_ != nullptr && head_.caller != nullptr) *head_.iteration->where = head_.caller->site + 1;
  }

  template <class D>
  PKDB_INLINE void bind(int slot, int name, D& description) {
    Slot bound = description.slot();
    bound.variable.name = static_cast<uint16_t>(name);
    slots_[slot] = bound;
  }

  PKDB_INLINE void at(int site, int live) {
    if (control_ == nullptr) return;
    head_.site = static_cast<uint16_t>(site);
    head_.live = static_cast<uint16_t>(live);
    *head_.iteration->where = static_cast<uint16_t>(site + 1);
    if (wanted(site)) attend(head_, false);
  }

  PKDB_INLINE void leave(int live) {
    head_.live = static_cast<uint16_t>(live);
    if (control_ != nullptr && wanted(kLeaveSite)) attend(head_, true);
  }

  PKDB_INLINE void launching() {
    if (control_ == nullptr) return;
    control_->stop.arena_used = 0;
    publish(head_);
  }

 private:
  PKDB_INLINE void enter(int function, int enclosing, FrameHead* caller, Iteration* iteration) {
    const auto depth = static_cast<uint16_t>(caller != nullptr ? caller->depth + 1 : 0);
    head_ = FrameHead{
        caller, iteration,  slots_, static_cast<uint16_t>(function), static_cast<uint16_t>(enclosing),
        depth,  kLeaveSite, 0};
    control_ = iteration != nullptr ? iteration->control : nullptr;
    displaced_ = innermost_frame();
    innermost_frame() = &head_;
  }

  PKDB_INLINE bool wanted(uint32_t site) const {
    return __builtin_expect((control_->orders.armed[site] | control_->stop.phase) != 0, 0) != 0;
  }

  FrameHead head_;
  volatile Control* control_;
  FrameHead* displaced_;
  Slot slots_[kSlots + 1];
};

struct Outer {};

// For a variant that is handed its control block, and numbers its iterations itself.
struct Given {
  Control* control;
  uint64_t number;
};

// Notes that an iteration runs, and then that it has finished.
class Running : public Iteration {
 public:
  template <class Team, class = decltype(some<Team>().league_rank())>
  PKDB_INLINE Running(bool final_pass, const Team& team) {
    const auto size = static_cast<uint32_t>(team.team_size());
    start(launch_control(), final_pass, uint64_t{size} * team.league_rank() + team.team_rank());
    team_size = size;
  }

  template <class... Index, class = Valid<decltype(static_cast<int64_t>(some<Index>()))...>>
  PKDB_INLINE explicit Running(bool final_pass, const Index&... index) {
    Control* const block = launch_control();
    const int64_t indices[] = {static_cast<int64_t>(index)...};
    uint64_t linear = 0;
    for (uint32_t axis = 0; block != nullptr && axis < sizeof...(Index); ++axis) {
      linear = linear * block->orders.extent[axis] +
               static_cast<uint64_t>(indices[axis] - block->orders.begin[axis]);
    }
    start(block, final_pass, linear);
  }

  PKDB_INLINE explicit Running(Outer /*tag*/) {
#if defined(PKDB_ON_DEVICE)
    start(nullptr, true, 0);
#else
    start(outer_control, true, 0);
#endif
  }

  PKDB_INLINE explicit Running(Given given) {
    start(given.control, true, given.number);
  }

  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;

  PKDB_INLINE ~Running() {
    if (control == nullptr) return;
    if (!early && number < control->orders.tracked_iterations) {
      set_bits(finished_table(*control)[number / 32], 1U << number % 32);
    }
    *where = kIdle;
    // A hold lasts no longer than the iteration that it serves, or than one of those that it holds back.
    if (control->stop.phase == kHolding && (holds_outlasted != 0 || is_focus(*this))) {
      replace(control->stop.phase, kHolding, kFree);
    }
  }

 private:
  PKDB_INLINE void start(Control* block, bool final_pass, uint64_t linear) {
    position = probe::position();
    control = position.member < kMaxMembers ? block : nullptr;
    number = linear;
    team_size = 0;
    early = !final_pass;
    holds_outlasted = 0;
    where = &untracked_where;
    if (control == nullptr) return;
    if (!kOnDevice) {
      control->members[position.member].iteration = number;
      where = &control->members[position.member].where;
    } else if (position.thread < control->orders.tracked_threads) {
      where = where_table(*control) + position.thread;
    }
  }
};

}  // namespace pkdb::probe

#define PKDB_ENTER_KERNEL(function, slots, ...)     \
  ::pkdb::probe::Running pkdb_running(__VA_ARGS__); \
  ::pkdb::probe::Frame<slots> pkdb_frame(function, pkdb_running)
#define PKDB_ENTER_OUTER(function, slots) PKDB_ENTER_KERNEL(function, slots, ::pkdb::probe::Outer{})
#define PKDB_ENTER(function, enclosing, slots) ::pkdb::probe::Frame<slots> pkdb_frame(function, enclosing)
#define PKDB_BIND(slot, name, ...)                                  \
  auto pkdb_variable_##slot = ::pkdb::probe::describe(__VA_ARGS__); \
  pkdb_frame.bind(slot, name, pkdb_variable_##slot)
#define PKDB_AT(site, live) pkdb_frame.at(site, live)
#define PKDB_LEAVE(live) pkdb_frame.leave(live)
#define PKDB_LAUNCHING() pkdb_frame.launching()
