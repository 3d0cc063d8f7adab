// The frames of a checked variant, which must cost little, since most checked launches never stop.
//
// A debug variant keeps every variable in memory and looks at the orders before each statement. Here an
// iteration looks when it starts and every so many rounds of a loop, and probes rest until it has seen a
// reason to be alert. A small function that calls no other is lean: it has no frame until it pauses, and then
// makes one from copies of its variables, which can therefore live in registers.
//
// The variables in scope are a chain of objects, `pkdb_scope_LIVE`. The macros of probe.hpp keep their
// meaning, except that `slots` is -1 for a lean function, and there are two more:
//   PKDB_KEEP(slot, slot + 1, name, lvalue);  in place of PKDB_BIND
//   PKDB_ROUND();                             before the probe that ends a round of a loop
#pragma once

#include "probe/probe.hpp"

// g++ takes a plain "unlikely" for one time in ten, and would give the registers to the code that stops.
#if defined(__GNUC__) && !defined(PKDB_HAS_DEVICE)
#define PKDB_RARELY(...) __builtin_expect_with_probability(static_cast<bool>(__VA_ARGS__), 0, 0.9999)
#else
#define PKDB_RARELY(...) __builtin_expect(static_cast<bool>(__VA_ARGS__), 0)
#endif

namespace pkdb::probe {

PKDB_INLINE void poll(Iteration& iteration) {
  const volatile Control* const control = iteration.control;
  if (PKDB_RARELY(control == nullptr)) return;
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

// As Running, but an iteration is noted as finished only if it has been alert.
class CheckedRun : public Iteration {
 public:
  template <class Team, class = decltype(some<Team>().league_rank())>
  PKDB_INLINE CheckedRun(bool final_pass, const Team& team) {
    start(launch_control(), final_pass);
    team_size = static_cast<uint32_t>(team.team_size());
    number = uint64_t{team_size} * team.league_rank() + team.team_rank();
  }

  template <class... Index, class = Valid<decltype(static_cast<int64_t>(some<Index>()))...>>
  PKDB_INLINE explicit CheckedRun(bool final_pass, const Index&... index) {
    const Control* const block = start(launch_control(), final_pass);  // Not volatile: the range is fixed.
    if (PKDB_RARELY(block == nullptr)) return;
    int axis = 0;
    ((number = number * block->orders.extent[axis] +
               static_cast<uint64_t>(static_cast<int64_t>(index) - block->orders.begin[axis]),
      ++axis),
     ...);
  }

  PKDB_INLINE explicit CheckedRun(Outer /*tag*/) {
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

// --- Scopes ---

struct NoVariables {
  static constexpr int kLive = 0;
  struct Copy {
    PKDB_INLINE Copy(const NoVariables& /*scope*/, Slot* /*slots*/) {}
    PKDB_INLINE void take_back(const NoVariables& /*scope*/) {}
  };
};

template <class T>
PKDB_INLINE void fill_slot(Slot& slot, int name, Description<T>& description) {
  slot = description.slot();
  slot.variable.name = static_cast<uint16_t>(name);
}

// A variable of a function that has a frame. The slot may point into this object, which therefore cannot be
// copied: a compiler may return what can be copied by way of a temporary, and nvcc does.
template <int kCount, class T>
struct Bound {
  static constexpr int kLive = kCount;
  PKDB_INLINE Bound(Slot& slot, int name, T& variable) : description(variable) {
    fill_slot(slot, name, description);
  }
  Bound(const Bound&) = delete;
  Bound& operator=(const Bound&) = delete;

  PKDB_INLINE void rebind(T& variable) { description = Description<T>(variable); }

  Description<T> description;
};

template <class T, bool kScalar = Element<T>::kType != Type::kOpaque>
struct Held {
  PKDB_INLINE explicit Held(T& variable) : description(variable) {}
  PKDB_INLINE void take_back(T& /*variable*/) {}
  Description<T> description;
};

template <class T>
struct Held<T, true> {
  PKDB_INLINE explicit Held(T& variable) : value(variable), description(value) {}
  PKDB_INLINE void take_back(T& variable) {
    if constexpr (Element<T>::kWritable) variable = value;
  }
  T value;
  Description<T> description;
};

// A variable of a lean function, and those declared before it.
template <class Earlier, int kName, class T>
struct Kept {
  static constexpr int kLive = Earlier::kLive + 1;
  PKDB_INLINE void rebind(T& /*variable*/) {}

  struct Copy {
    PKDB_INLINE Copy(const Kept& scope, Slot* slots) : earlier(scope.earlier, slots), held(scope.variable) {
      fill_slot(slots[kLive - 1], kName, held.description);
    }
    PKDB_INLINE void take_back(const Kept& scope) {
      earlier.take_back(scope.earlier);
      held.take_back(scope.variable);
    }
    typename Earlier::Copy earlier;
    Held<T> held;
  };

  const Earlier& earlier;
  T& variable;
};

// --- Frames ---

template <int kSlots>
struct CheckedFrame {
  static constexpr bool kLean = kSlots < 0;

  PKDB_INLINE CheckedFrame(int function, int enclosing) {
    FrameHead* const caller = innermost_frame();
    enter(function, enclosing, caller, caller != nullptr ? caller->iteration : nullptr);
  }
  PKDB_INLINE CheckedFrame(int function, Iteration& iteration) { enter(function, -1, nullptr, &iteration); }
  CheckedFrame(const CheckedFrame&) = delete;
  CheckedFrame& operator=(const CheckedFrame&) = delete;

  PKDB_INLINE ~CheckedFrame() {
    if constexpr (!kLean) innermost_frame() = displaced;
  }

  PKDB_INLINE void enter(int function, int enclosing, FrameHead* caller, Iteration* iteration) {
    const auto depth = static_cast<uint16_t>(caller != nullptr ? caller->depth + 1 : 0);
    head = FrameHead{
        caller, iteration,  nullptr, static_cast<uint16_t>(function), static_cast<uint16_t>(enclosing),
        depth,  kLeaveSite, 0};
    if constexpr (!kLean) {
      head.slots = slots;
      displaced = innermost_frame();
      innermost_frame() = &head;
    }
  }

  PKDB_INLINE void launching() {
    if (head.iteration->control == nullptr) return;
    head.iteration->control->stop.arena_used = 0;
    publish(head);
  }

  FrameHead head;
  FrameHead* displaced;
  Slot slots[kLean ? 1 : kSlots + 1];
};

template <int kName, class F, class Earlier, class T>
PKDB_INLINE auto keep(F& frame, const Earlier& earlier, T& variable) {
  if constexpr (F::kLean) {
    return Kept<Earlier, kName, T>{earlier, variable};
  } else {
    return Bound<Earlier::kLive + 1, T>(frame.slots[Earlier::kLive], kName, variable);
  }
}

// A frame of a lean function. It holds no address of the function's, for that would put them all in memory.
template <class Scope>
struct MadeFrame {
  PKDB_INLINE MadeFrame(const FrameHead& frame, const Iteration& running, const Scope& scope)
      : iteration(running),
        head{frame.caller,    &iteration,  slots,      frame.function,
             frame.enclosing, frame.depth, frame.site, Scope::kLive},
        copy(scope, slots) {}

  Iteration iteration;
  FrameHead head;
  Slot slots[Scope::kLive + 1];
  typename Scope::Copy copy;
};

PKDB_OUTLINE bool attend_probe(const FrameHead& frame, bool leaving) {
  attend(frame, leaving);
  return true;
}

// A point in a function. `iteration` is null if the function was not called from a kernel.
template <class F, class Scope>
struct Here {
  PKDB_INLINE volatile Control* control() const {
    return iteration != nullptr ? iteration->control : nullptr;
  }
  PKDB_INLINE bool is_alert(uint8_t to) const {
    return iteration != nullptr && PKDB_RARELY(iteration->alert & to);
  }

  // Calls `function`, which may stop, with the whole frame and the arguments. There must be a control block.
  template <class Function, class... Argument>
  PKDB_INLINE auto pause(Function function, Argument... argument) const {
    *iteration->where = static_cast<uint16_t>(frame.head.site + 1);
    if constexpr (F::kLean) {
      MadeFrame<Scope> made(frame.head, *iteration, scope);
      const auto result = function(made.head, argument...);
      made.copy.take_back(scope);
      iteration->holds_outlasted = made.iteration.holds_outlasted;
      poll(*iteration);
      return result;
    } else {
      frame.head.live = Scope::kLive;
      const auto result = function(frame.head, argument...);
      poll(*iteration);
      return result;
    }
  }

  PKDB_INLINE void at(int site) const {
    frame.head.site = static_cast<uint16_t>(site);
    frame.head.live = Scope::kLive;
    if (is_alert(kAlertToProbes)) probe(site, false);
  }

  PKDB_INLINE void leave() const {
    if (is_alert(kAlertToProbes)) probe(kLeaveSite, true);
  }

  PKDB_INLINE void probe(uint32_t site, bool leaving) const {
    volatile Control& block = *iteration->control;
    *iteration->where = static_cast<uint16_t>(frame.head.site + 1);
    if (!kOnDevice) block.members[iteration->position.member].iteration = iteration->number;
    if ((block.orders.armed[site] | block.stop.phase) != 0) pause(&attend_probe, leaving);
  }

  F& frame;
  Iteration* iteration;
  const Scope& scope;
};

template <class F, class Scope>
PKDB_INLINE Here<F, Scope> here(F& frame, Iteration* iteration, const Scope& scope) {
  return {frame, iteration, scope};
}

}  // namespace pkdb::probe

#undef PKDB_ENTER_KERNEL
#undef PKDB_ENTER
#undef PKDB_AT
#undef PKDB_LEAVE

#define PKDB_ENTERED()                                                        \
  ::pkdb::probe::Iteration* const pkdb_iteration = pkdb_frame.head.iteration; \
  const ::pkdb::probe::NoVariables pkdb_scope_0{};                            \
  uint8_t pkdb_rounds = 0
#define PKDB_ENTER_KERNEL(function, slots, ...)                          \
  ::pkdb::probe::CheckedRun pkdb_running(__VA_ARGS__);                   \
  ::pkdb::probe::CheckedFrame<slots> pkdb_frame(function, pkdb_running); \
  PKDB_ENTERED()
#define PKDB_ENTER(function, enclosing, slots)                        \
  ::pkdb::probe::CheckedFrame<slots> pkdb_frame(function, enclosing); \
  PKDB_ENTERED()
#define PKDB_KEEP(slot, live, name, ...)                                                          \
  auto pkdb_scope_##live = ::pkdb::probe::keep<name>(pkdb_frame, pkdb_scope_##slot, __VA_ARGS__); \
  auto& pkdb_variable_##slot = pkdb_scope_##live
#define PKDB_REBIND(slot, ...) pkdb_variable_##slot.rebind(__VA_ARGS__)
#define PKDB_HERE(live) ::pkdb::probe::here(pkdb_frame, pkdb_iteration, pkdb_scope_##live)
#define PKDB_AT(site, live) PKDB_HERE(live).at(site)
#define PKDB_LEAVE(live) PKDB_HERE(live).leave()
#define PKDB_ROUND() \
  if (PKDB_RARELY(++pkdb_rounds == 0) && pkdb_iteration != nullptr) ::pkdb::probe::poll(*pkdb_iteration)
