// One iteration of a checked variant, run with care: it can stop anywhere.
//
// A debug variant looks at the orders before each statement. Here an iteration looks when it starts and every
// so many rounds of a loop, and probes rest until it has seen a reason to be alert.
#pragma once

#include "probe/origins.hpp"
#include "probe/probe.hpp"
#include "probe/team_shadow.hpp"

// g++ takes a plain "unlikely" for one time in ten, and would give the registers to the code that stops.
#if defined(__GNUC__) && !defined(PKDB_HAS_DEVICE)
#define PKDB_RARELY(...) __builtin_expect_with_probability(static_cast<bool>(__VA_ARGS__), 0, 0.9999)
#else
#define PKDB_RARELY(...) __builtin_expect(static_cast<bool>(__VA_ARGS__), 0)
#endif

namespace pkdb::probe {

// Bits of Iteration::alert, beside those that the orders give.
constexpr uint8_t kAlertToShadows = 4;  // the launch has shadow memory
constexpr uint8_t kTainted = 8;         // its Origins are not empty
constexpr uint8_t kReplaying = 16;      // it leaves out its stores, and stops nowhere (attempt.hpp)
constexpr uint8_t kOver = 32;           // a rehearsal has found what it can

// The statement that makes a NaN or an infinity which is going to be stored.
struct Culprit {
  uint32_t serial;
  uint16_t check;
};

// What an iteration needs only now and then. It lies apart, so that the rest can live in registers.
struct Notes {
  PKDB_INLINE Notes() {}  // NOLINT(modernize-use-equals-default): it is not to be zeroed

  uint64_t stores = 0;  // counted while it replays
  uint64_t made = 0;    // how many of them an attempt has made
  uint64_t stored = 0;  // of stored_bit
  uint32_t rounds = 0;
  uint32_t vector_ranges = 0;
  bool is_rehearsal = false;
  Culprit culprit{};
  Role role{};
  Origins origins;
  ScratchViews scratch;
  // The latest load that was an origin:
  uint32_t load_serial = 0;
  uint8_t load_rank;
  int64_t load_index[kMaxRank];
};

PKDB_INLINE uint8_t alert_to_shadows(const volatile Control& control) {
  return const_cast<const Control&>(control).shadows.lapses != 0 ? kAlertToShadows : 0;
}

PKDB_INLINE void poll(Iteration& iteration) {
  const volatile Control* const control = iteration.control;
  if (PKDB_RARELY(control == nullptr || (iteration.alert & kReplaying) != 0)) return;
  iteration.alert |= control->orders.checks.alert | (control->stop.phase != kFree ? kAlertToProbes : 0);
}

PKDB_INLINE bool is_tracked(const Control& block, const Position& position) {
  return kOnDevice ? position.thread < block.orders.tracked_threads : position.member < kMaxMembers;
}

// Where a thread says how far it has come. Nobody reads that of a GPU thread which is not tracked.
PKDB_INLINE volatile uint16_t* place_of(Control& block, const Position& position) {
  return kOnDevice && is_tracked(block, position) ? where_table(block) + position.thread
                                                  : &block.members[position.member].where;
}

// Not volatile: the range is fixed.
template <class... Index>
PKDB_INLINE uint64_t number_of(const Orders& orders, const Index&... index) {
  uint64_t number = 0;
  int axis = 0;
  ((number = number * orders.extent[axis] +
             static_cast<uint64_t>(static_cast<int64_t>(index) - orders.begin[axis]),
    ++axis),
   ...);
  return number;
}

// As Running, but an iteration is noted as finished only if it has been alert.
class CheckedRun : public Iteration {
 public:
  template <class Team, class = decltype(some<Team>().league_rank())>
  PKDB_INLINE CheckedRun(Notes& own_notes, bool final_pass, const Team& team) : notes(own_notes) {
    start(launch_control(), final_pass);
    team_size = static_cast<uint32_t>(team.team_size());
    number = uint64_t{team_size} * team.league_rank() + team.team_rank();
    notes.role.team = static_cast<uint32_t>(team.league_rank()) + 1;
    notes.role.thread = static_cast<uint16_t>(team.team_rank());
  }

  template <class... Index, class = Valid<decltype(static_cast<int64_t>(some<Index>()))...>>
  PKDB_INLINE CheckedRun(Notes& own_notes, bool final_pass, const Index&... index) : notes(own_notes) {
    const Control* const block = start(launch_control(), final_pass);
    if (block != nullptr) number = number_of(block->orders, index...);
  }

  PKDB_INLINE CheckedRun(Notes& own_notes, Outer /*tag*/) : notes(own_notes) {
#if defined(PKDB_ON_DEVICE)
    start(nullptr, true);
#else
    if (start(outer_control, true) != nullptr) alert = kAlertToProbes;
#endif
  }

  CheckedRun(const CheckedRun&) = delete;
  CheckedRun& operator=(const CheckedRun&) = delete;

  PKDB_INLINE ~CheckedRun() {
    if (control == nullptr) return;
    if (PKDB_RARELY(alert & kAlertToProbes)) finish(*this);
    if (is_tracked(*const_cast<Control*>(control), position)) *where = kIdle;
  }

  // It has come as far as an attempt did. Probes wake at the next poll, which a loop that never ends makes.
  PKDB_INLINE void catch_up() {
    alert =
        (alert & kTainted) | (control->orders.checks.alert & ~kAlertToProbes) | alert_to_shadows(*control);
  }

  // Counts a store while it replays. True for the last that the attempt has made.
  PKDB_INLINE bool pass_store() {
    const bool is_last = ++notes.stores == notes.made;
    if (is_last && !notes.is_rehearsal) catch_up();
    return is_last;
  }

  PKDB_INLINE void note_taint() {
    alert = notes.origins.empty() ? alert & ~kTainted : alert | kTainted;
  }

  Notes& notes;

 private:
  PKDB_INLINE Control* start(Control* block, bool final_pass) {
    position = probe::position();
    if (PKDB_RARELY(position.member >= kMaxMembers)) block = nullptr;
    control = block;
    number = 0;
    team_size = 0;
    early = !final_pass;
    holds_outlasted = 0;
    alert = 0;
    where = nullptr;
    if (PKDB_RARELY(block == nullptr)) return nullptr;
    where = place_of(*block, position);
    alert = alert_to_shadows(*block);
    poll(*this);
    return block;
  }

  PKDB_INLINE static void finish(const Iteration& iteration) {
    volatile Control& block = *iteration.control;
    if (!iteration.early && iteration.number < block.orders.tracked_iterations) {
      set_bits(finished_table(block)[iteration.number / 32], 1U << iteration.number % 32);
    }
    if (block.stop.phase == kHolding && (iteration.holds_outlasted != 0 || is_focus(iteration))) {
      replace(block.stop.phase, kHolding, kFree);
    }
  }
};

// While it lives, the thread acts as one index of a nested range, or as the one thread that runs a block.
template <bool kOfLanes>
class Acting {
 public:
  template <class... Index>
  PKDB_INLINE explicit Acting(CheckedRun* run, Index... index) {
    if (run == nullptr || !PKDB_RARELY(run->alert & kAlertToShadows)) return;
    role_ = &run->notes.role;
    uint64_t number = 0;
    ((number = number * 251 + static_cast<uint64_t>(index)), ...);
    if constexpr (kOfLanes) {
      role_->vector_range = run->notes.vector_ranges;
      role_->lane = static_cast<uint16_t>(number);
    } else {
      strand_ = role_->strand;
      const bool is_index = sizeof...(Index) != 0;
      if (strand_ == kEveryThread) role_->strand = is_index ? 2 + number % 0xFFFD : kOneThread;
    }
  }
  Acting(const Acting&) = delete;
  Acting& operator=(const Acting&) = delete;

  PKDB_INLINE ~Acting() {
    if (!PKDB_RARELY(role_ != nullptr)) return;
    if constexpr (kOfLanes) {
      role_->vector_range = 0;
    } else {
      role_->strand = strand_;
    }
  }

 private:
  Role* role_ = nullptr;
  uint16_t strand_ = 0;
};

template <class View>
PKDB_INLINE void note_scratch(CheckedRun* run, uint16_t site, bool is_private, const View& view) {
  if (run == nullptr || !PKDB_RARELY(run->alert & kAlertToShadows)) return;
  const Shadows& shadows = const_cast<const Control*>(run->control)->shadows;
  uint64_t bytes = sizeof *view.data();
  for (int axis = 0; axis < static_cast<int>(View::rank); ++axis) bytes *= view.extent(axis);
  run->notes.scratch.add(shadows, run->notes.role, run->team_size,
                         {reinterpret_cast<uint64_t>(view.data()), bytes, nullptr, site, is_private},
                         sizeof *view.data());
}

}  // namespace pkdb::probe

// For the race check: what orders a team's accesses, and who makes them.
#define PKDB_BARRIER() \
  if (pkdb_frame.run != nullptr) ++pkdb_frame.run->notes.role.barriers
#define PKDB_VECTOR_RANGE() \
  if (pkdb_frame.run != nullptr) ++pkdb_frame.run->notes.vector_ranges
#define PKDB_AS_THREAD(...)                        \
  const ::pkdb::probe::Acting<false> pkdb_acting { \
    pkdb_frame.run, __VA_ARGS__                    \
  }
#define PKDB_AS_LANE(...)                         \
  const ::pkdb::probe::Acting<true> pkdb_acting { \
    pkdb_frame.run, __VA_ARGS__                   \
  }
#define PKDB_SCRATCH(is_private, ...) \
  ::pkdb::probe::note_scratch(pkdb_frame.run, pkdb_frame.head.site, is_private, __VA_ARGS__)
