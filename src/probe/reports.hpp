// What a careful iteration does once one of its tests has failed. None of it is inlined.
#pragma once

#include "probe/checked_run.hpp"

namespace pkdb::probe {

template <int kRank>
struct Indices {
  int64_t at[kRank + 1];
};

template <class T, int kRank>
PKDB_INLINE Finding finding_of(uint8_t kind, int check, const T& value, const Indices<kRank>& index) {
  Finding finding{};
  finding.kind = kind;
  finding.check = static_cast<uint16_t>(check);
  finding.type = Element<T>::kType;
  finding.element_bytes = sizeof(T);
  finding.rank = kRank;
  __builtin_memcpy(finding.value, &value,
                   sizeof(T) < sizeof finding.value ? sizeof(T) : sizeof finding.value);
  for (int axis = 0; axis < kRank; ++axis) finding.index[axis] = index.at[axis];
  return finding;
}

// True if the user has seen it, and said to leave its access out.
PKDB_OUTLINE bool report(const FrameHead& frame, const Finding& finding) {
  volatile Control& control = *frame.iteration->control;
  if ((finding.kind & control.orders.checks.kinds) == kBounds) count_one(control.head.bad_accesses);
  return is_wanted(control.orders.checks, finding, frame.site) && attend(frame, false, &finding);
}

// --- Bounds ---

// Returns where the access is to go instead; null if it is to be made, as in the ordinary kernel.
template <int kRank>
PKDB_OUTLINE void* report_outside(const FrameHead& frame, int check, Indices<kRank> index,
                                  Indices<kRank> extent, bool writes) {
  Finding finding = finding_of(kBounds, check, int64_t{0}, index);
  for (int axis = 0; axis < kRank; ++axis) finding.extent[axis] = extent.at[axis];
  volatile Control& control = *frame.iteration->control;
  if (!report(frame, finding) && !control.orders.checks.drops) return nullptr;
  return const_cast<uint64_t*>(writes ? control.sink : control.zeros);
}

PKDB_OUTLINE bool report_part(const FrameHead& frame, int check, int axis, int64_t index, int64_t extent) {
  Finding finding = finding_of(kBounds, check, int64_t{0}, Indices<0>{});
  finding.part_axis = static_cast<uint8_t>(axis);
  finding.index[0] = index;
  finding.extent[0] = extent;
  return report(frame, finding);
}

// --- NaN and infinity ---

// A statement's use of a value.
struct Flow {
  uint16_t check;
  uint16_t key;  // of what takes the value
  Inputs inputs;
};

PKDB_INLINE Origin origin_at(const Notes& notes, uint16_t check, uint16_t site, Oddity oddity, bool loaded) {
  return {0, check, site, oddity, loaded, true, notes.stores >= notes.made};
}

// Notes a value that has come into a variable. True if this statement is the culprit.
PKDB_OUTLINE bool follow(Notes& notes, Flow flow, uint16_t site, Oddity oddity, bool loaded, bool is_news) {
  if (oddity == Oddity::kFinite) {
    notes.origins.erase(flow.key);
    return false;
  }
  Origin own = origin_at(notes, flow.check, site, oddity, loaded);
  own.is_news = is_news;
  const uint32_t latest = notes.origins.latest();
  notes.origins.set(flow.key, notes.origins.trace(flow.inputs, own));
  return notes.origins.latest() != latest && !notes.is_rehearsal && notes.culprit.serial == latest + 1 &&
         notes.culprit.check == flow.check;
}

template <int kRank>
PKDB_OUTLINE void note_load(Notes& notes, Indices<kRank> index) {
  notes.load_serial = notes.origins.latest();
  notes.load_rank = kRank;
  for (int axis = 0; axis < kRank; ++axis) notes.load_index[axis] = index.at[axis];
}

template <class T, int kRank>
PKDB_OUTLINE bool report_number(const FrameHead& frame, int check, T value, Indices<kRank> index,
                                bool loaded) {
  Finding finding = finding_of(oddity_of(value) == Oddity::kNan ? kNan : kInfinity, check, value, index);
  finding.loaded = loaded;
  return report(frame, finding);
}

PKDB_INLINE bool is_due(const volatile Control& control, const Origin& origin) {
  return origin.is_news &&
         is_wanted(control.orders.checks, origin.oddity == Oddity::kNan ? kNan : kInfinity, origin.site);
}

// For a value that has reached memory or the result: the origin that the user is to hear of, if there is one.
// Its serial is the latest if that is this statement.
PKDB_OUTLINE Origin find_culprit(const volatile Control& control, Notes& notes, Flow flow, uint16_t site,
                                 Oddity oddity) {
  const Ancestry found = notes.origins.trace(flow.inputs, origin_at(notes, flow.check, site, oddity, false));
  return is_due(control, found.infinity) ? found.infinity : is_due(control, found.nan) ? found.nan : Origin{};
}

template <class T, int kRank>
PKDB_OUTLINE bool report_stored(const FrameHead& frame, const Notes* notes, Origin origin, int check, T value,
                                Indices<kRank> index) {
  if (origin.check == check && !origin.loaded) return report_number(frame, check, value, index, false);
  const bool is_nan = origin.oddity == Oddity::kNan;
  const uint64_t bits = is_nan                               ? 0x7FF8000000000000
                        : origin.oddity == Oddity::kInfinity ? 0x7FF0000000000000
                                                             : 0xFFF0000000000000;
  Finding finding = finding_of(is_nan ? kNan : kInfinity, origin.check, bits, Indices<0>{});
  finding.type = Type::kFloat64;
  finding.blamed = origin.site + 1;
  finding.loaded = origin.loaded;
  if (origin.serial == notes->load_serial) finding.rank = notes->load_rank;
  for (int axis = 0; axis < finding.rank; ++axis) finding.index[axis] = notes->load_index[axis];
  return report(frame, finding);
}

// --- Races and unwritten memory ---

// Enters the access in shadow memory.
PKDB_OUTLINE Outcome visit_carefully(const Shadows& shadows, Notes& notes, uint64_t address, uint32_t bytes,
                                     Visitor visitor, bool reads) {
  visitor.may_have_stored = (notes.stored & stored_bit(address, bytes)) != 0;
  if (visitor.touch == Touch::kStore) notes.stored |= stored_bit(address, bytes);
  if (notes.role.team == 0) return {visit_memory(shadows, address, bytes, visitor), false, 0};
  return visit_team_memory(shadows, notes.scratch, notes.role, address, bytes, visitor, reads);
}

template <int kRank>
PKDB_OUTLINE bool report_visit(const FrameHead& frame, int check, Indices<kRank> index, Touch touch,
                               const Role* role, Outcome outcome, const Unfilled* unfilled) {
  Finding finding = finding_of(kRace, check, int64_t{0}, index);
  if (outcome.rival.touch != Touch::kNone) {
    const uint64_t iteration = role->team != 0 ? iteration_of(*role) : frame.iteration->number;
    finding.own = {iteration, frame.site, touch, outcome.rival.apart};
    finding.rival = outcome.rival;
    finding.blamed = site_to_blame(outcome.rival, frame.site) + 1;
    report(frame, finding);
  }
  if (unfilled == nullptr && !outcome.is_unwritten) return false;
  finding.kind = kInit;
  finding.blamed = 0;
  finding.rival.site = outcome.scratch_site;
  if (unfilled != nullptr) __builtin_memcpy(finding.allocated, unfilled->allocated, kPlaceBytes);
  return report(frame, finding);
}

// --- Watchpoints ---

enum class Watched : uint8_t { kNo, kYes, kLocked };

PKDB_INLINE bool may_be_watched(const volatile CheckOrders& orders, uint64_t address) {
  return address - orders.watched_low < orders.watched_bytes;
}

// Updates of watched elements take turns, so that the old and new values are those of one update. The wait is
// bounded, because the holder may be this thread, or stopped.
PKDB_OUTLINE Watched begin_write(volatile Control& control, uint64_t address, uint32_t bytes, bool updates) {
  if (!is_watched(control.orders.checks, address, bytes)) return Watched::kNo;
  for (uint32_t naps = 0; updates && naps < 200 * kNapsPerMillisecond; ++naps) {
    if (replace(control.watch_lock, 0, 1)) {
      fence();
      return Watched::kLocked;
    }
    nap();
  }
  return Watched::kYes;
}

template <class T, int kRank>
PKDB_OUTLINE bool end_write(const FrameHead& frame, int check, const T* element, Indices<kRank> index, T old,
                            Watched watched) {
  Finding finding = finding_of(kWrite, check, old, index);
  finding.address = reinterpret_cast<uint64_t>(element);
  __builtin_memcpy(finding.old_value, finding.value, sizeof finding.value);
  fence();
  const T now = read_afresh(element);
  __builtin_memcpy(finding.value, &now, sizeof now);
  fence();
  if (watched == Watched::kLocked) frame.iteration->control->watch_lock = 0;
  return report(frame, finding);
}

}  // namespace pkdb::probe
