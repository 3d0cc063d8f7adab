// The checks of lowered.hpp's variants on one element or number.
//
// The variant calls these if its own test has failed, or if its thread is alert. Each looks at the orders and
// makes the whole test again.
#pragma once

#include "probe/lowered.hpp"
#include "probe/shadow.hpp"

namespace pkdb::probe::lowered {

enum class Role : uint8_t {
  kLoad,
  kStore,
  kPick,       // one index of those that take a part of an array
  kAssigned,   // to a variable
  kParameter,  // likewise, from the caller's statement
  kReturned,
  kResult,  // a number that outlasts its iteration, such as a reduction's
};

struct alignas(8) Test {
  uint16_t check;
  uint16_t key;  // of the variable
  Role role;
  Type type;
  uint8_t bytes;
  uint8_t rank;        // or the axis of kPick
  bool is_deliberate;  // a NaN or an infinity would be one that the statement spells out
};

// One call from the variant. `words` are its own: an element's address, indices and extents; or a number.
struct Occasion {
  Thread& thread;
  Frame& frame;
  const Test& test;
  const int64_t* words;

  PKDB_INLINE const volatile CheckOrders& orders() const { return thread.control->orders.checks; }
  PKDB_INLINE uint16_t site() const { return place_in(thread, frame).site; }
  PKDB_INLINE bool wants(uint8_t kind) const { return is_wanted(orders(), kind, site()); }

  PKDB_FUNCTION Finding finding(uint8_t kind, const int64_t* index, uint8_t rank) const {
    Finding found{};
    found.check = test.check;
    found.kind = kind;
    found.type = test.type;
    found.element_bytes = test.bytes;
    found.rank = rank;
    for (uint32_t axis = 0; axis < rank; ++axis) found.index[axis] = index[axis];
    return found;
  }

  // True if the user has said to leave the access out.
  PKDB_INLINE bool report(const Finding& found) const { return pause(thread, frame, false, &found); }
};

// Another thread may be changing it.
PKDB_INLINE void read_element(uint64_t address, uint32_t bytes, uint64_t* value) {
  value[0] = value[1] = 0;
  const auto* const from = reinterpret_cast<const volatile uint8_t*>(address);
  for (uint32_t i = 0; i < bytes && i < 16; ++i) reinterpret_cast<uint8_t*>(value)[i] = from[i];
}

// --- NaN and infinity ---

template <class T>
PKDB_INLINE Oddity oddity_of_parts(const void* value, bool is_complex) {
  T parts[2] = {};
  __builtin_memcpy(parts, value, sizeof(T));
  if (is_complex) __builtin_memcpy(parts + 1, static_cast<const char*>(value) + sizeof(T), sizeof(T));
  const Oddity imaginary = oddity_of(parts[1]);
  return imaginary == Oddity::kNan || is_finite(parts[0]) ? imaginary : oddity_of(parts[0]);
}

PKDB_INLINE Oddity oddity_in(Type type, const void* value) {
  if (type < Type::kFloat32) return Oddity::kFinite;
  const bool is_complex = type >= Type::kComplex64;
  return type == Type::kFloat32 || type == Type::kComplex64 ? oddity_of_parts<float>(value, is_complex)
                                                            : oddity_of_parts<double>(value, is_complex);
}

PKDB_INLINE Inputs inputs_of(const Thread& thread, const Frame& frame) {
  return reinterpret_cast<Inputs>(&place_in(thread, frame) + 1);
}

PKDB_INLINE Origin own_origin(const Occasion& now, Oddity oddity) {
  return {0,    now.test.check, now.site(), oddity, now.test.role == Role::kLoad, !now.test.is_deliberate,
          false};
}

// For a value that has reached memory or the result.
PKDB_FUNCTION void report_origin(const Occasion& now, Oddity oddity, const void* value, const int64_t* index,
                                 uint8_t rank) {
  Thread& thread = now.thread;
  const Ancestry found = thread.origins.trace(inputs_of(thread, now.frame), own_origin(now, oddity));
  const auto is_due = [&](const Origin& each, uint8_t kind) {
    return each.is_news && is_wanted(now.orders(), kind, each.site);
  };
  const bool is_infinity = is_due(found.infinity, kInfinity);
  if (!is_infinity && !is_due(found.nan, kNan)) return;
  const Origin& origin = is_infinity ? found.infinity : found.nan;
  Finding finding = now.finding(is_infinity ? kInfinity : kNan, index, rank);
  read_element(reinterpret_cast<uint64_t>(value), now.test.bytes, finding.value);
  if (origin.check != now.test.check) {
    const Load& load = thread.loads[origin.serial % kLoadsKept];
    finding = now.finding(finding.kind, load.index, load.serial == origin.serial ? load.rank : 0);
    finding.check = origin.check;
    finding.type = Type::kFloat64;
    finding.value[0] = !is_infinity                         ? 0x7FF8000000000000
                       : origin.oddity == Oddity::kInfinity ? 0x7FF0000000000000
                                                            : 0xFFF0000000000000;
    finding.blamed = origin.site + 1;
    finding.loaded = origin.loaded;
  }
  now.report(finding);
}

PKDB_INLINE bool follows_numbers(const Occasion& now) {
  return (now.orders().kinds & (kNan | kInfinity)) != 0;
}

// After a load.
PKDB_FUNCTION void loaded(const Occasion& now) {
  Thread& thread = now.thread;
  const Oddity oddity = oddity_in(now.test.type, reinterpret_cast<const void*>(now.words[0]));
  if (oddity == Oddity::kFinite || !follows_numbers(now)) return;
  const char16_t key[] = {pending_key(place_in(thread, now.frame)), 0};
  const uint32_t latest = thread.origins.latest();
  Origin own = own_origin(now, oddity);
  // The init check speaks for an element that nothing has written. Every float's mark begins alike.
  const auto half = static_cast<uint32_t>(kUnwritten<8>);
  own.is_news = (now.orders().kinds & kInit) == 0 || *reinterpret_cast<const uint32_t*>(now.words[0]) != half;
  thread.origins.set(key[0], thread.origins.trace(key, own));
  thread.alert = kAlertToAll;
  if (thread.origins.latest() == latest) return;
  Load& load = thread.loads[thread.origins.latest() % kLoadsKept];
  load.serial = thread.origins.latest();
  load.rank = now.test.rank;
  for (uint32_t axis = 0; axis < now.test.rank; ++axis) load.index[axis] = now.words[1 + axis];
}

// For a number that is not an element.
PKDB_FUNCTION void number(const Occasion& now) {
  Thread& thread = now.thread;
  const Role role = now.test.role;
  const Frame* const caller = now.frame.caller;
  const Oddity oddity = follows_numbers(now) ? oddity_in(now.test.type, now.words) : Oddity::kFinite;
  if (oddity == Oddity::kFinite) return thread.origins.erase(now.test.key);
  if (role == Role::kResult || (role == Role::kReturned && caller == nullptr))
    return report_origin(now, oddity, now.words, nullptr, 0);
  const Frame& source = role == Role::kParameter && caller != nullptr ? *caller : now.frame;
  const uint16_t key = role == Role::kReturned ? pending_key(place_in(thread, *caller)) : now.test.key;
  thread.origins.set(key, thread.origins.trace(inputs_of(thread, source), own_origin(now, oddity)));
  thread.alert = kAlertToAll;
}

// --- Bounds ---

// A negative index that counts from the end has been made positive. True if the access is to be left out.
PKDB_FUNCTION bool is_left_out(const Occasion& now) {
  const bool is_pick = now.test.role == Role::kPick;
  const uint8_t rank = is_pick ? 1 : now.test.rank;
  const int64_t* const index = now.words + 1;
  bool is_inside = true;
  for (uint32_t axis = 0; axis < rank; ++axis)
    is_inside = is_inside && static_cast<uint64_t>(index[axis]) < static_cast<uint64_t>(index[rank + axis]);
  if (is_inside) return false;
  if ((now.orders().kinds & kBounds) != 0) count_one(now.thread.control->head.bad_accesses);
  Finding finding = now.finding(kBounds, index, rank);
  for (uint32_t axis = 0; axis < rank; ++axis) finding.extent[axis] = index[rank + axis];
  if (is_pick) {
    finding.rank = 0;
    finding.part_axis = now.test.rank;
  }
  return (now.wants(kBounds) && now.report(finding)) || now.orders().drops;
}

// --- Watchpoints ---

PKDB_FUNCTION void report_write(const Occasion& now, uint64_t address, const int64_t* index,
                                const uint64_t* old_value) {
  Finding finding = now.finding(kWrite, index, now.test.rank);
  finding.address = address;
  finding.old_value[0] = old_value[0];
  finding.old_value[1] = old_value[1];
  read_element(address, now.test.bytes, finding.value);
  now.report(finding);
}

// Before an access that is to be made.
PKDB_FUNCTION void note_old_value(const Occasion& now) {
  Thread& thread = now.thread;
  const auto address = static_cast<uint64_t>(now.words[0]);
  const bool writes = now.test.role == Role::kStore;
  thread.is_watching = writes && is_watched(now.orders(), address, now.test.bytes);
  if (thread.is_watching) read_element(address, now.test.bytes, thread.old_value);
}

// After a store.
PKDB_FUNCTION void stored(const Occasion& now) {
  Thread& thread = now.thread;
  const auto address = static_cast<uint64_t>(now.words[0]);
  if (thread.is_watching) report_write(now, address, now.words + 1, thread.old_value);
  thread.is_watching = false;
  uint64_t value[2];
  read_element(address, now.test.bytes, value);
  if (const Oddity oddity = oddity_in(now.test.type, value); oddity != Oddity::kFinite)
    report_origin(now, oddity, value, now.words + 1, now.test.rank);
}

}  // namespace pkdb::probe::lowered
