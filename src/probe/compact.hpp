// Some of a checked variant's macros again, in the form that PKDB_COMPACT asks for.
//
// A compiler's work on a function grows faster than the number of objects that it inlines into it. So here a
// careful statement is a few calls, whose arguments are numbers, and an attempt has no trace of them. No
// function is lean.
#pragma once

#include "probe/attempt.hpp"

namespace pkdb::probe {

// Room for a variable's description, which a scalar does not need.
template <class T, bool kIsNeeded>
struct Room {};
template <class T>
struct Room<T, true> {
  alignas(Description<T>) char bytes[sizeof(Description<T>)];
};
template <class Frame, class T, class Plain = typename Bare<T>::Type>
using RoomFor = Room<Plain, !Frame::kQuick && Element<Plain>::kType == Type::kOpaque>;

template <class T, class R>
PKDB_NEVER_INLINE void describe_in(R* room, Slot* slot, int name, T& variable) {
  Description<T> description(variable);
  fill_slot(*slot, name, description);
  if (sizeof(R) == sizeof description && slot->address == &description) {
    __builtin_memcpy(room, &description, sizeof(R));
    slot->address = room;
  }
}

PKDB_INLINE Here<Framed> point_in(FrameHead* head, uint16_t live, uint16_t /*site*/) {
  return {*head, static_cast<CheckedRun*>(head->iteration), nullptr, live};
}
template <class State>
PKDB_INLINE QuickFrame<State> point_in(State* attempt, uint16_t /*live*/, uint16_t site) {
  QuickFrame<State> frame(0, 0, attempt);
  frame.site = site;
  return frame;
}

template <class T>
PKDB_NEVER_INLINE void assigned_in(FrameHead* head, uint16_t check, uint16_t key, Inputs inputs,
                                   uint16_t live, const T& value) {
  if constexpr (kIsInexact<T>) examine_variable(point_in(head, live, 0), {check, key, inputs}, value);
}

template <class Array, class... Index>
PKDB_NEVER_INLINE decltype(auto) load(FrameHead* head, uint16_t check, uint16_t live, uint16_t /*site*/,
                                      Array* array, Index... index) {
  return guard<Access::kLoad>(point_in(head, live, 0), {check, 0, u""}, *array)(index...);
}
template <class State, class Array, class... Index>
PKDB_INLINE auto load(State* attempt, uint16_t /*check*/, uint16_t /*live*/, uint16_t site, Array* array,
                      Index... index) {
  return guard<Access::kLoad>(point_in(attempt, 0, site), {}, *array)(index...);
}

// Stands for a view that is about to be read. It makes a Guard only inside `load`, which is small.
template <class Caller, class Array>
struct Loading {
  template <class... Index>
  PKDB_INLINE decltype(auto) operator()(Index... index) const {
    return load(caller, check, live, site, array, index...);
  }
  PKDB_INLINE const Loading& atomic() const { return *this; }

  PKDB_INLINE auto guarded() const {
    return guard<Access::kLoad>(point_in(caller, live, site), {check, 0, u""}, *array);
  }
  template <class Index>
  PKDB_INLINE auto pick(int axis, Index index) const {
    return guarded().pick(axis, index);
  }
  template <class... Limit>
  PKDB_INLINE auto slice(int axis, Limit... limit) const {
    return guarded().slice(axis, limit...);
  }
  PKDB_INLINE void part(int axis, int64_t index) const { guarded().part(axis, index); }

  Caller* caller;
  Array* array;
  uint16_t check;
  uint16_t live;
  uint16_t site;
};

template <class Frame, class Array>
PKDB_INLINE auto loading(Frame& frame, uint16_t check, uint16_t live, const Array& array) {
  if constexpr (ListShape<Array>::kRank != 0) {
    return guard<Access::kLoad>(here(frame, NoVariables{}, live), {check, 0, u""}, const_cast<Array&>(array));
  } else if constexpr (Frame::kQuick) {
    using State = typename Bare<decltype(frame.attempt)>::Type;
    return Loading<State, const Array>{&frame.attempt, &array, check, live, frame.site};
  } else {
    return Loading<FrameHead, const Array>{&frame.head, &array, check, live, 0};
  }
}

}  // namespace pkdb::probe

#undef PKDB_KEEP
#undef PKDB_REBIND
#undef PKDB_HERE
#undef PKDB_AT
#undef PKDB_ASSIGNED
#undef PKDB_ARRAY

#define PKDB_IF_CAREFUL(...) \
  if constexpr (!decltype(pkdb_frame)::kQuick) __VA_ARGS__
#define PKDB_KEEP(slot, live, name, ...)                                                      \
  ::pkdb::probe::RoomFor<decltype(pkdb_frame), decltype((__VA_ARGS__))> pkdb_variable_##slot; \
  PKDB_IF_CAREFUL(                                                                            \
      ::pkdb::probe::describe_in(&pkdb_variable_##slot, pkdb_frame.slots + slot, name, __VA_ARGS__))
#define PKDB_REBIND(slot, ...)                                                               \
  PKDB_IF_CAREFUL(::pkdb::probe::describe_in(&pkdb_variable_##slot, pkdb_frame.slots + slot, \
                                             pkdb_frame.slots[slot].variable.name, __VA_ARGS__))
#define PKDB_HERE(live) ::pkdb::probe::here(pkdb_frame, pkdb_scope_0, live)
#define PKDB_AT(site, live) ::pkdb::probe::at(pkdb_frame, pkdb_scope_0, live, site)
#define PKDB_ASSIGNED(...) PKDB_IF_CAREFUL(::pkdb::probe::assigned_in(&pkdb_frame.head, __VA_ARGS__))
#define PKDB_ARRAY(check, key, inputs, live, access, ...) \
  PKDB_##access(check, key, inputs, live, access, __VA_ARGS__)
#define PKDB_kLoad(check, key, inputs, live, access, ...) \
  ::pkdb::probe::loading(pkdb_frame, check, live, __VA_ARGS__)
#define PKDB_kLastLoad PKDB_GUARD
#define PKDB_kStore PKDB_GUARD
#define PKDB_kUpdate PKDB_GUARD
