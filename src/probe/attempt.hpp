// How a checked variant is quick: an iteration is first *attempted*, as the ordinary kernel plus its tests.
//
// An attempt has no frame and no probe, keeps no value alive, and cannot stop. At a test that fails it gives
// up, before the access, and the iteration runs again with care (passage.hpp). That run *replays* the stores
// that the attempt has made: it counts them and leaves them out, so none is undone or made twice, and it
// comes to the same access with all its variables. This is sound only if the iteration's own stores do not
// change its course. The instrumenter sees to that by name (python/pkdb/languages/pykokkos/effects.py), and
// PKDB_DISJOINT by address. Any other kernel always runs with care.
//
// If NaNs are looked for, a *rehearsal* comes first, in which no store is made. It finds the statement whose
// NaN is going to reach memory, so that the careful run can stop there, while it can still be mended.
//
// One text serves both ways, as a template on its caller:
//   PKDB_BODY(accumulator) PKDB_ENTER_FROM(pkdb_caller, ...); the kernel's statements; PKDB_BODY_END();
//   PKDB_ATTEMPT(are_disjoint, accumulator, final_pass, index...);
// A helper has a last parameter `pkdb_caller`, and is given PKDB_PASSED. An attempt that has given up runs on
// to the function's end with zeros for loads, so there must also be:
//   PKDB_GO_ON(result);      first in a helper, and after a round of a loop
//   PKDB_COUNT_ROUND();      before that in a `while`, which Ctrl-C must be able to stop
//   PKDB_DIVISOR(number)     since an integer division by zero would be a fault
#pragma once

#include "probe/passage.hpp"

namespace pkdb::probe {

constexpr uint32_t kMostRounds = kOnDevice ? 1 << 20 : 1 << 24;

// With `kAlert`, there are watchpoints or shadow memory to look at too.
template <bool kAlert>
struct Attempt {
  Control* control;
  uint64_t number;
  bool is_over = false;
  uint32_t rounds = 0;
  uint64_t stores = 0;
  uint64_t stored = 0;  // of stored_bit

  PKDB_INLINE void examine(Oddity oddity) {
    if ((kinds_of(oddity) & control->orders.checks.kinds) != 0) is_over = true;
  }

  template <class T>
  PKDB_INLINE void examine_stored(const T& value) {
    if (PKDB_RARELY(!is_finite(value))) examine(oddity_of(value));
  }
};

struct NoScope {
  template <class T>
  PKDB_INLINE void rebind(T& /*variable*/) const {}
};

// It is its own Here.
template <class State>
struct QuickFrame {
  static constexpr bool kQuick = true;

  PKDB_INLINE QuickFrame(int /*function*/, int /*enclosing*/, State* caller) : attempt(*caller) {}

  PKDB_INLINE State* passed() const { return &attempt; }
  PKDB_INLINE bool is_over() const { return PKDB_RARELY(attempt.is_over); }
  PKDB_INLINE void round(uint8_t& /*rounds*/) const {}
  PKDB_INLINE void count_round(uint32_t most) const {
    if (PKDB_RARELY(++attempt.rounds > most)) attempt.is_over = true;
  }
  PKDB_INLINE void leave() const {}

  State& attempt;
  uint16_t site = 0;
};

template <bool kAlert, int kSlots>
struct FrameFor<Attempt<kAlert>*, kSlots> {
  using Type = QuickFrame<Attempt<kAlert>>;
};

// clang-format off
template <class State, class Scope, class T>
PKDB_INLINE NoScope keep(QuickFrame<State>&, const Scope&, int, int, T&) { return {}; }
template <class State, class Scope>
PKDB_INLINE QuickFrame<State> here(QuickFrame<State> frame, const Scope&, uint16_t) { return frame; }
template <class State, class Scope>
PKDB_INLINE void at(QuickFrame<State>& frame, const Scope&, uint16_t, int site) { frame.site = static_cast<uint16_t>(site); }
template <class State, class T>
PKDB_INLINE void examine_variable(QuickFrame<State>, Flow, const T&) {}
template <class State, class T>
PKDB_INLINE void inherit(QuickFrame<State>, Flow, const T&) {}
template <class State, class T>
PKDB_INLINE void examine_result(QuickFrame<State> frame, Flow, const T& value) { frame.attempt.examine_stored(value); }
template <class State, class T>
PKDB_INLINE void examine_operand(QuickFrame<State> frame, Flow, const T& value) { frame.attempt.examine_stored(value); }
// clang-format on

template <bool kAlert>
PKDB_INLINE void examine_part(QuickFrame<Attempt<kAlert>> frame, int /*check*/, int /*axis*/, int64_t index,
                              int64_t extent) {
  if (is_outside(index, extent)) frame.attempt.is_over = true;
}

PKDB_OUTLINE bool is_racing(const Control& control, uint64_t address, uint32_t bytes, Visitor visitor) {
  const Rival rival = visit_memory(control.shadows, address, bytes, visitor);
  return rival.touch != Touch::kNone &&
         is_wanted(control.orders.checks, kRace, site_to_blame(rival, visitor.site));
}

PKDB_OUTLINE bool hits_watchpoint(const Control& control, uint64_t address, uint32_t bytes) {
  return is_watched(control.orders.checks, address, bytes);
}

// A store goes to a copy, and is made once its value has passed. An atomic is made at once.
template <bool kAlert, class A>
class Passage<QuickFrame<Attempt<kAlert>>, A> {
  using Item = typename A::Item;
  using Value = typename A::Value;

 public:
  PKDB_INLINE Passage(QuickFrame<Attempt<kAlert>> at, Flow its_flow) : here(at), flow(its_flow) {}

  PKDB_INLINE ~Passage() {
    if constexpr (A::kWrites && !A::kIsList) {
      if (element_ == nullptr || here.is_over()) return;
      if (is_atomic_) {
        if constexpr (kIsInexact<Value>) {
          if ((here.attempt.control->orders.checks.kinds & (kNan | kInfinity)) != 0)
            here.attempt.examine_stored(read_afresh(element_));
        }
        return;
      }
      here.attempt.examine_stored(value_);
      if (!A::kReads && !here.is_over()) visit(element_, digest_of(value_));
      if (here.is_over()) return;
      *element_ = value_;
      ++here.attempt.stores;
    }
  }

  PKDB_INLINE decltype(auto) admit(Item* element, const Indices<A::kRank>& index,
                                   const Indices<A::kRank>& extent, bool is_atomic) {
    is_atomic_ = is_atomic;
    const bool fails = here.is_over() || is_outside(index, extent) || falls_in_gap(element);
    if (PKDB_RARELY(fails)) {
      here.attempt.is_over = true;
    } else if constexpr (!A::kIsList) {
      if (A::kReads || is_atomic) visit(element, 0);
    }
    if constexpr (!A::kWrites) {
      return Value(PKDB_RARELY(fails) ? Value{} : *element);
    } else if constexpr (A::kIsList) {
      return *(PKDB_RARELY(fails) ? &value_ : element);
    } else {
      if (is_atomic) {  // A GPU has no atomics on a thread's own memory.
        if (here.is_over()) return *reinterpret_cast<Item*>(here.attempt.control->sink);
        ++here.attempt.stores;
        return *(element_ = element);
      }
      if (A::kReads && !PKDB_RARELY(fails)) value_ = *element;
      element_ = element;
      return (value_);
    }
  }

  QuickFrame<Attempt<kAlert>> here;
  Flow flow;

 private:
  PKDB_INLINE bool falls_in_gap(const Item* element) const {
    const Shadows& shadows = here.attempt.control->shadows;
    return kAlert && PKDB_RARELY(shadows.gapped_count != 0) && is_in_gap(shadows, element);
  }

  PKDB_INLINE void visit(const Item* element, uint64_t digest) const {
    if constexpr (kAlert) {
      Attempt<true>& attempt = here.attempt;
      const Control& control = *attempt.control;
      const auto address = reinterpret_cast<uint64_t>(element);
      if (A::kWrites && may_be_watched(control.orders.checks, address) &&
          hits_watchpoint(control, address, sizeof(Item))) {
        attempt.is_over = true;
      }
      if (A::kReads && PKDB_RARELY(has_mark(element)) && find_unfilled(control.shadows, address) != nullptr &&
          is_wanted(control.orders.checks, kInit, here.site)) {
        attempt.is_over = true;
      }
      if (attempt.is_over || control.shadows.number_bits == 0) return;
      if (!A::kWrites && address - control.shadows.low >= control.shadows.bytes) return;
      const bool may_have_stored = (attempt.stored & stored_bit(address, sizeof(Item))) != 0;
      if (!A::kReads) attempt.stored |= stored_bit(address, sizeof(Item));
      const Visitor visitor{attempt.number, digest, here.site, A::touch(is_atomic_), may_have_stored};
      if (is_racing(control, address, sizeof(Item), visitor)) attempt.is_over = true;
    }
  }

  Item* element_ = nullptr;
  Value value_{};
  bool is_atomic_ = false;
};

// --- Running ---

// What an iteration has to look out for as it starts. A GPU's threads would queue for these words, so most
// take them from their cache, which the fence of the few that do not brings up to date.
PKDB_INLINE uint8_t glance(const Control& control) {
  if (!kOnDevice || PKDB_RARELY(static_cast<uint32_t>(position().group) % 61 == 0)) {
    const volatile Control& afresh = control;
    const uint8_t alert = afresh.orders.checks.alert;
    if (!PKDB_RARELY((alert | afresh.stop.phase) != 0)) return 0;
    const bool is_stopping = afresh.stop.phase != kFree;
    if (kOnDevice && (is_stopping || (alert & kAlertToProbes) != 0)) fence();
    return alert | (is_stopping ? kAlertToProbes : 0);
  }
  return control.orders.checks.alert | (control.stop.phase != kFree ? kAlertToProbes : 0);
}

struct Handover {
  bool may_rehearse;
  bool was_attempted;
  uint64_t stores;
};

template <bool kAlert, class Make, class Sum>
PKDB_INLINE bool attempt_once(Attempt<kAlert> attempt, const Make& make, Sum& sum, Handover& handover) {
  Sum own = sum;
  make()(&attempt, own);
  if (PKDB_RARELY(attempt.is_over)) {
    handover = {attempt.rounds <= kMostRounds, true, attempt.stores};
    return false;
  }
  sum = own;
  return true;
}

#if defined(PKDB_HAS_DEVICE)
#define PKDB_SELDOM PKDB_TEST
#else
#define PKDB_SELDOM __attribute__((cold)) PKDB_NEVER_INLINE
#endif

// It is given copies, so that nothing of the attempt's need be in memory.
template <class Body, class Sum, class... Index>
PKDB_SELDOM Sum run_carefully(const Body body, const Sum sum, Handover handover, bool final_pass,
                              const Index... index) {
  const volatile Control* const control = launch_control();
  bool rehearses =
      handover.may_rehearse && control != nullptr && (control->orders.checks.kinds & (kNan | kInfinity)) != 0;
  for (Culprit culprit{};; rehearses = false) {
    Notes notes;
    notes.made = handover.stores;
    notes.is_rehearsal = rehearses;
    notes.culprit = culprit;
    CheckedRun run(notes, final_pass, index...);
    if (rehearses || notes.made != 0) {
      run.alert = kReplaying;
    } else if (handover.was_attempted) {
      run.catch_up();
    }
    Body own_body = body;
    Sum own = sum;
    own_body(&run, own);
    if (!rehearses) return own;
    culprit = notes.culprit;
  }
}

template <class T, class = void>
constexpr bool kIsTeam = false;
template <class T>
inline constexpr bool kIsTeam<T, Valid<decltype(some<T>().league_rank())>> = true;

// `make` gives the body, with copies of the kernel's arguments. Those for a call are made only if it is.
template <class Make, class Sum, class... Index>
PKDB_INLINE void attempt(const Make& make, bool are_disjoint, Sum& sum, bool final_pass,
                         const Index&... index) {
  Control* const control = launch_control();
  Handover handover{are_disjoint, false, 0};
  if constexpr (!(kIsTeam<Index> || ...)) {
    if (!PKDB_RARELY(control == nullptr || !are_disjoint)) {
      const uint8_t alert = glance(*control) | alert_to_shadows(*control);
      if (!PKDB_RARELY(alert != 0)) {
        if (attempt_once(Attempt<false>{control}, make, sum, handover)) return;
      } else if constexpr (PKDB_COMPACT < 2) {
        const Attempt<true> alerted{control, number_of(control->orders, index...)};
        if ((alert & kAlertToProbes) == 0 && attempt_once(alerted, make, sum, handover)) return;
      }
    }
  }
  sum = run_carefully(make(), sum, handover, final_pass, index...);
}

struct Reach {
  uint64_t low;
  uint64_t high;
};

template <class View>
PKDB_INLINE Reach reach_of(const View& view) {
  Reach reach{reinterpret_cast<uint64_t>(view.data()), reinterpret_cast<uint64_t>(view.data() + 1)};
  for (int axis = 0; axis < static_cast<int>(View::rank); ++axis) {
    const int64_t bytes = (static_cast<int64_t>(view.extent(axis)) - 1) *
                          static_cast<int64_t>(view.stride(axis) * sizeof *view.data());
    reach.low += bytes < 0 ? bytes : 0;
    reach.high += bytes > 0 ? bytes : 0;
  }
  return reach;
}

template <class T, class = void>
constexpr bool kIsView = false;
template <class T>
inline constexpr bool kIsView<T, Valid<decltype(some<T>().stride(0))>> = true;

// A name that stands for an array somewhere may be a number's here.
template <class One, class Other>
PKDB_INLINE bool are_disjoint(const One& one, const Other& other) {
  if constexpr (kIsView<One> && kIsView<Other>) {
    const Reach first = reach_of(one);
    const Reach second = reach_of(other);
    return (first.high <= second.low) | (second.high <= first.low);
  } else {
    return true;
  }
}

template <class Frame, class T>
PKDB_INLINE T divisor(const Frame& frame, T value) {
  if constexpr (kIsInexact<T>) {
    return value;
  } else {
    return frame.is_over() ? T(1) : value;
  }
}

}  // namespace pkdb::probe

#if defined(__clang__)
#define PKDB_INLINE_MUTABLE __attribute__((always_inline)) mutable
#else
#define PKDB_INLINE_MUTABLE mutable __attribute__((always_inline))
#endif
#define PKDB_BODY(...)                                          \
  const auto pkdb_make = [&]() __attribute__((always_inline)) { \
    return [=](auto pkdb_caller, auto& __VA_ARGS__) PKDB_INLINE_MUTABLE {
#define PKDB_BODY_END() \
  }                     \
  ;                     \
  }
#define PKDB_ATTEMPT(...) ::pkdb::probe::attempt(pkdb_make, __VA_ARGS__)
#define PKDB_DISJOINT(...) ::pkdb::probe::are_disjoint(__VA_ARGS__)
#define PKDB_PASSED pkdb_frame.passed()
#define PKDB_GO_ON(...) \
  if (pkdb_frame.is_over()) return __VA_ARGS__
#define PKDB_COUNT_ROUND() pkdb_frame.count_round(::pkdb::probe::kMostRounds)
#define PKDB_DIVISOR(...) ::pkdb::probe::divisor(pkdb_frame, __VA_ARGS__)
// An atomic's operand, once more and beforehand: arguments are evaluated in any order.
#define PKDB_BEFOREHAND(...) (decltype(pkdb_frame)::kQuick ? static_cast<double>(__VA_ARGS__) : 0.0)
