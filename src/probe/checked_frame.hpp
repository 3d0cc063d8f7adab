// The frames of an iteration that runs with care (checked_run.hpp).
//
// Where that is how a kernel always runs, a small function that calls no other is lean: it has no frame until
// it pauses, and then makes one from copies of its variables, which can therefore live in registers. Where it
// is the exception, or the kernel is long, PKDB_COMPACT makes each test a call, which is quick to compile.
//
// The variables in scope are a chain of objects, `pkdb_scope_LIVE`. The macros of probe.hpp keep their
// meaning, except that `slots` is -1 for a lean function, and there are two more:
//   PKDB_KEEP(slot, slot + 1, name, lvalue);  in place of PKDB_BIND
//   PKDB_ROUND();                             before the probe that ends a round of a loop
#pragma once

#include "probe/checked_run.hpp"

// On a GPU, a call that is given a field of Kokkos' functor would make every thread copy the functor.
#if PKDB_COMPACT > 1 || (PKDB_COMPACT == 1 && (!defined(PKDB_ON_DEVICE) || defined(PKRT_GPU)))
#define PKDB_IS_COMPACT 1
#define PKDB_TEST PKDB_NEVER_INLINE
#else
#define PKDB_TEST PKDB_INLINE
#endif

namespace pkdb::probe {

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
template <class T>
struct Bound {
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
template <class Earlier, class T>
struct Kept {
  static constexpr int kLive = Earlier::kLive + 1;
  PKDB_INLINE void rebind(T& /*variable*/) {}

  struct Copy {
    PKDB_INLINE Copy(const Kept& scope, Slot* slots) : earlier(scope.earlier, slots), held(scope.variable) {
      fill_slot(slots[kLive - 1], scope.name, held.description);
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
  int name;
};

// --- Frames ---

// What a careful function tells those that it calls. They find their caller by themselves.
struct Careful {};

template <int kSlots>
struct CheckedFrame {
  static constexpr bool kLean = kSlots < 0;
  static constexpr bool kQuick = false;

  PKDB_INLINE CheckedFrame(int function, int enclosing, Careful /*caller*/) {
    FrameHead* const caller = innermost_frame();
    enter(function, enclosing, caller, caller != nullptr ? caller->iteration : nullptr);
  }
  PKDB_INLINE CheckedFrame(int function, int enclosing, CheckedRun* running) {
    enter(function, enclosing, nullptr, running);
  }
  CheckedFrame(const CheckedFrame&) = delete;
  CheckedFrame& operator=(const CheckedFrame&) = delete;

  PKDB_INLINE ~CheckedFrame() {
    if constexpr (!kLean) innermost_frame() = displaced;
  }

  PKDB_INLINE void enter(int function, int enclosing, FrameHead* caller, Iteration* iteration) {
    const auto depth = static_cast<uint16_t>(caller != nullptr ? caller->depth + 1 : 0);
    run = static_cast<CheckedRun*>(iteration);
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
    if (run->control == nullptr) return;
    run->control->stop.arena_used = 0;
    publish(head);
  }

  PKDB_INLINE void round(uint8_t& rounds) const {
    if (PKDB_RARELY(++rounds == 0) && run != nullptr) poll(*run);
  }

  // For attempt.hpp.
  PKDB_INLINE Careful passed() const { return {}; }
  PKDB_INLINE bool is_over() const { return run != nullptr && (run->alert & kOver) != 0; }
  PKDB_INLINE void count_round(uint32_t most) const {
    if (run != nullptr && run->notes.is_rehearsal && ++run->notes.rounds > most) run->alert |= kOver;
  }

  CheckedRun* run;  // null if the function was not called from a kernel
  FrameHead head;
  FrameHead* displaced;
  Slot slots[kLean ? 1 : kSlots + 1];
};

// Numbers are not template arguments here, or a long kernel would instantiate thousands of functions.
template <int kSlots, class Earlier, class T>
PKDB_INLINE auto keep(CheckedFrame<kSlots>& frame, const Earlier& earlier, int slot, int name, T& variable) {
  if constexpr (kSlots < 0) {
    return Kept<Earlier, T>{earlier, variable, name};
  } else {
    return Bound<T>(frame.slots[slot], name, variable);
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

// Stands for any scope of a function that has a frame.
struct Framed {};
template <class Scope>
constexpr bool kIsFramed = false;
template <>
inline constexpr bool kIsFramed<Framed> = true;

// A point in a function.
template <class Scope>
struct Here {
  static constexpr bool kLean = !kIsFramed<Scope>;

  PKDB_INLINE volatile Control* control() const { return run != nullptr ? run->control : nullptr; }
  PKDB_INLINE bool is_alert(uint8_t to) const { return run != nullptr && PKDB_RARELY(run->alert & to); }

  // Calls `function`, which may stop, with the whole frame and the arguments. There must be a control block.
  template <class Function, class... Argument>
  PKDB_INLINE auto pause(Function function, Argument... argument) const {
    *run->where = static_cast<uint16_t>(head.site + 1);
    if constexpr (kLean) {
      MadeFrame<Scope> made(head, *run, *scope);
      const auto result = function(made.head, argument...);
      made.copy.take_back(*scope);
      run->holds_outlasted = made.iteration.holds_outlasted;
      poll(*run);
      return result;
    } else {
      head.live = live;
      const auto result = function(head, argument...);
      poll(*run);
      return result;
    }
  }

  PKDB_INLINE void at(int site) const {
    head.site = static_cast<uint16_t>(site);
    head.live = live;
    if (is_alert(kAlertToProbes)) probe(site, false);
  }

  PKDB_INLINE void leave() const {
    if (is_alert(kAlertToProbes)) probe(kLeaveSite, true);
  }

  PKDB_INLINE void probe(uint32_t site, bool leaving) const {
    volatile Control& block = *run->control;
    *run->where = static_cast<uint16_t>(head.site + 1);
    if (!kOnDevice) block.members[run->position.member].iteration = run->number;
    if ((block.orders.armed[site] | block.stop.phase) != 0) pause(&attend_probe, leaving);
  }

  FrameHead& head;
  CheckedRun* run;
  const Scope* scope;
  uint16_t live;
};

template <int kSlots, class Scope>
PKDB_INLINE auto here(CheckedFrame<kSlots>& frame, const Scope& scope, uint16_t live) {
  if constexpr (kSlots < 0) {
    return Here<Scope>{frame.head, frame.run, &scope, live};
  } else {
    return Here<Framed>{frame.head, frame.run, nullptr, live};
  }
}

PKDB_TEST void framed_at(FrameHead& head, int site, uint16_t live) {
  Here<Framed>{head, static_cast<CheckedRun*>(head.iteration), nullptr, live}.at(site);
}

template <int kSlots, class Scope>
PKDB_INLINE void at(CheckedFrame<kSlots>& frame, const Scope& scope, uint16_t live, int site) {
  if constexpr (kSlots < 0) {
    here(frame, scope, live).at(site);
  } else {
    framed_at(frame.head, site, live);
  }
}

// The frame of a function that has this kind of caller.
template <class Caller, int kSlots>
struct FrameFor {
  using Type = CheckedFrame<kSlots>;
};

}  // namespace pkdb::probe

#undef PKDB_ENTER_KERNEL
#undef PKDB_ENTER
#undef PKDB_AT
#undef PKDB_LEAVE

#define PKDB_ENTER_FROM(caller, function, enclosing, slots)                                                \
  typename ::pkdb::probe::FrameFor<decltype(caller), slots>::Type pkdb_frame(function, enclosing, caller); \
  const ::pkdb::probe::NoVariables pkdb_scope_0{};                                                         \
  uint8_t pkdb_rounds = 0
#define PKDB_ENTER_KERNEL(function, slots, ...)                    \
  ::pkdb::probe::Notes pkdb_notes;                                 \
  ::pkdb::probe::CheckedRun pkdb_running(pkdb_notes, __VA_ARGS__); \
  PKDB_ENTER_FROM(&pkdb_running, function, -1, slots)
#define PKDB_ENTER(function, enclosing, slots) \
  PKDB_ENTER_FROM(::pkdb::probe::Careful{}, function, enclosing, slots)
#define PKDB_KEEP(slot, live, name, ...)                                                                \
  auto pkdb_scope_##live = ::pkdb::probe::keep(pkdb_frame, pkdb_scope_##slot, slot, name, __VA_ARGS__); \
  auto& pkdb_variable_##slot = pkdb_scope_##live
#define PKDB_REBIND(slot, ...) pkdb_variable_##slot.rebind(__VA_ARGS__)
#define PKDB_HERE(live) ::pkdb::probe::here(pkdb_frame, pkdb_scope_##live, live)
#define PKDB_AT(site, live) ::pkdb::probe::at(pkdb_frame, pkdb_scope_##live, live, site)
#define PKDB_LEAVE(live) PKDB_HERE(live).leave()
#define PKDB_ROUND() pkdb_frame.round(pkdb_rounds)
