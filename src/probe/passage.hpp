// The tests of an iteration that runs with care. Every test is always made, and only what fails one looks at
// the orders, so one build serves all checks and watchpoints.
#pragma once

#include "probe/checked_frame.hpp"
#include "probe/guard.hpp"

namespace pkdb::probe {

// --- Values ---

template <class Scope>
PKDB_INLINE bool follows_numbers(const Here<Scope>& here) {
  return here.control() != nullptr && (here.control()->orders.checks.kinds & (kNan | kInfinity)) != 0;
}

// A value that comes into a variable, or out of memory.
template <class Scope, class T, int kRank>
PKDB_INLINE void follow_number(const Here<Scope>& here, Flow flow, const T& value,
                               const Indices<kRank>& index, bool loaded, bool is_news = true) {
  if constexpr (kIsInexact<T>) {
    if (!PKDB_RARELY(!is_finite(value) || here.is_alert(kTainted)) || !follows_numbers(here)) return;
    Notes& notes = here.run->notes;
    const bool is_culprit = follow(notes, flow, here.head.site, oddity_of(value), loaded, is_news);
    here.run->note_taint();
    if (loaded && !is_finite(value)) note_load(notes, index);
    // Only an attempt is followed by a rehearsal, and its functions are not lean.
    if constexpr (!Here<Scope>::kLean) {
      if (is_culprit) here.pause(&report_number<T, kRank>, flow.check, value, index, loaded);
    }
  }
}

// A value that has reached memory or the result.
template <class Scope, class T, int kRank>
PKDB_INLINE void examine_stored(const Here<Scope>& here, Flow flow, const T& value,
                                const Indices<kRank>& index) {
  if constexpr (kIsInexact<T>) {
    if (!PKDB_RARELY(!is_finite(value)) || !follows_numbers(here)) return;
    Notes& notes = here.run->notes;
    const Origin origin = find_culprit(*here.control(), notes, flow, here.head.site, oddity_of(value));
    if (origin.serial == 0) return;
    if (!here.is_alert(kReplaying)) {
      here.pause(&report_stored<T, kRank>, &notes, origin, flow.check, value, index);
    } else if (notes.is_rehearsal && !here.is_alert(kOver)) {
      if (origin.is_ahead) notes.culprit = {origin.serial, origin.check};
      here.run->alert |= kOver;
    }
  }
}

template <class Scope, class T>
PKDB_TEST void examine_variable(Here<Scope> here, Flow flow, T value) {
  follow_number(here, flow, value, Indices<0>{}, false);
}

// What earlier iterations have left in the accumulator.
template <class Scope, class T>
PKDB_TEST void inherit(Here<Scope> here, Flow flow, T value) {
  follow_number(here, {flow.check, flow.key, u""}, value, Indices<0>{}, false, false);
}

template <class Scope, class T>
PKDB_TEST void examine_result(Here<Scope> here, Flow flow, const T& value) {
  examine_stored(here, flow, value, Indices<0>{});
  inherit(here, flow, value);
}

// A rehearsal makes no atomic update, and so judges one by its operand.
template <class Scope, class T>
PKDB_TEST void examine_operand(Here<Scope> here, Flow flow, T value) {
  if (here.is_alert(kReplaying) && here.run->notes.is_rehearsal &&
      here.run->notes.stores >= here.run->notes.made)
    examine_stored(here, flow, value, Indices<0>{});
}

// --- Accesses ---

// One index of a subview.
template <class Scope>
PKDB_TEST void examine_part(Here<Scope> here, int check, int axis, int64_t index, int64_t extent) {
  if (!is_outside(index, extent) || here.control() == nullptr) return;
  if (here.run->notes.is_rehearsal) {
    here.run->alert |= kOver;
  } else {
    here.pause(&report_part, check, axis, index, extent);
  }
}

template <class Scope, class A>
class Passage<Here<Scope>, A> {
  using Item = typename A::Item;
  using Value = typename A::Value;
  static constexpr int kRank = A::kRank;
  static constexpr bool kMayReplay = !Here<Scope>::kLean;

 public:
  PKDB_INLINE Passage(Here<Scope> at, Flow its_flow) : here(at), flow(its_flow) {}
  PKDB_INLINE ~Passage() {
    if constexpr (A::kWrites) finish();
  }

  PKDB_TEST Item& admit(Item* element, Indices<kRank> index, Indices<kRank> extent, bool is_atomic) {
    index_ = index;
    is_atomic_ = is_atomic;
    const bool outside =
        is_outside(index, extent) || (here.is_alert(kAlertToShadows | kReplaying) &&
                                      shadows().gapped_count != 0 && is_in_gap(shadows(), element));
    if (kMayReplay && here.is_alert(kReplaying)) return *replay(element, outside);
    if (outside && here.control() != nullptr) {
      void* const instead = here.pause(&report_outside<kRank>, flow.check, index, extent, bool{A::kWrites});
      if (instead != nullptr) return *static_cast<Item*>(instead);
    }
    if constexpr (A::kReads) {
      const bool is_unwritten = !A::kIsList && here.is_alert(kAlertToShadows) && visit(element);
      follow_load(*element, !is_unwritten);
    }
    if constexpr (A::kWrites) {
      written_ = element;
      if (!A::kIsList && here.is_alert(kAlertToWatches)) watch(element);
    }
    return *element;
  }

  Here<Scope> here;
  Flow flow;

 private:
  PKDB_INLINE void follow_load(const Value& value, bool is_news) {
    if constexpr (A::kAccess == Access::kLastLoad && kIsInexact<Value>) {
      if (PKDB_RARELY(!is_finite(value)) && is_news && here.control() != nullptr)
        here.pause(&report_number<Value, kRank>, flow.check, value, index_, true);
    } else if constexpr (!A::kIsList) {
      follow_number(here, {flow.check, key_of_load(flow.check), u""}, value, index_, true, is_news);
    }
  }

  PKDB_TEST void finish() {
    if (PKDB_RARELY(written_ == nullptr)) return;
    if constexpr (A::kIsList) {  // It is a variable, of which other elements may still be odd.
      if (!is_finite(*written_)) follow_number(here, flow, *written_, index_, false);
    } else {
      if (PKDB_RARELY(watched_ != Watched::kNo))
        here.pause(&end_write<Value, kRank>, flow.check, written_, index_, old_, watched_);
      if (!A::kReads && here.is_alert(kAlertToShadows)) visit(written_);
      if constexpr (kIsInexact<Value>)
        examine_stored(here, flow, is_atomic_ ? read_afresh(written_) : *written_, index_);
    }
  }

  // The access of an iteration that is catching up with an attempt, or rehearsing (attempt.hpp).
  PKDB_INLINE Item* replay(Item* element, bool outside) {
    CheckedRun& run = *here.run;
    if (outside && run.notes.is_rehearsal) run.alert |= kOver;
    auto* const nowhere = const_cast<uint64_t*>(A::kWrites ? run.control->sink : run.control->zeros);
    if (outside || here.is_alert(kOver)) return reinterpret_cast<Item*>(nowhere);
    if constexpr (A::kReads) follow_load(*element, !is_unfilled(element));
    if constexpr (A::kWrites && !A::kIsList) {
      run.notes.stored |= stored_bit(reinterpret_cast<uint64_t>(element), sizeof(Item));
      // An attempt sees only afterwards what an atomic update has made.
      if (run.pass_store() && is_atomic_ && !run.notes.is_rehearsal) written_ = element;
      if (is_atomic_) return reinterpret_cast<Item*>(nowhere);
      if (run.notes.stores > run.notes.made) written_ = &old_;
      old_ = *element;
      return &old_;
    } else {
      if constexpr (A::kWrites) written_ = element;
      return element;
    }
  }

  PKDB_INLINE const Shadows& shadows() const { return const_cast<const Control*>(here.control())->shadows; }

  PKDB_INLINE const Unfilled* is_unfilled(const Item* element) const {
    return has_mark(element) ? find_unfilled(shadows(), reinterpret_cast<uint64_t>(element)) : nullptr;
  }

  // The race and init checks. True if the element has never been written.
  PKDB_INLINE bool visit(const Item* element) {
    const Unfilled* const unfilled = A::kReads ? is_unfilled(element) : nullptr;
    const Touch touch = A::touch(is_atomic_);
    const Outcome outcome = visit_carefully(
        shadows(), here.run->notes, reinterpret_cast<uint64_t>(element), sizeof(Item),
        {here.run->number, A::kReads ? 0 : digest_of(*element), here.head.site, touch}, A::kReads);
    const bool is_unwritten = unfilled != nullptr || outcome.is_unwritten;
    if (!PKDB_RARELY(is_unwritten || outcome.rival.touch != Touch::kNone)) return false;
    here.pause(&report_visit<kRank>, flow.check, index_, touch, &here.run->notes.role, outcome, unfilled);
    return is_unwritten;
  }

  PKDB_INLINE void watch(Item* element) {
    volatile Control& control = *here.control();
    const auto address = reinterpret_cast<uint64_t>(element);
    if (!may_be_watched(control.orders.checks, address)) return;
    watched_ = begin_write(control, address, sizeof(Item), A::kAccess == Access::kUpdate);
    if (watched_ != Watched::kNo) old_ = read_afresh<Value>(element);
  }

  Indices<kRank> index_;
  Item* written_ = nullptr;
  Value old_;  // for a watchpoint; or what stands in for an element that a replay does not store
  Watched watched_ = Watched::kNo;
  bool is_atomic_;
};

}  // namespace pkdb::probe
