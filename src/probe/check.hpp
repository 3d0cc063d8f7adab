// What a checked variant includes, and the checks that the instrumenter puts into it.
//
//   PKDB_ARRAY(flow, live, access, array)  stands for a view or list that is about to be indexed (guard.hpp)
//   PKDB_NUMBER(flow, live, expression)    stands for a helper's argument
//   PKDB_OPERAND(flow, live, expression)   stands for what an atomic adds or multiplies by
//   PKDB_ASSIGNED(flow, live, name);       after an assignment to a variable
//   PKDB_RESULT(flow, live, name);         after one to the launch's accumulator
//   PKDB_INHERITED(flow, live, name);      at the start of a function that is given that accumulator
//
// `flow` is `check, key, inputs`: see origins.hpp. `live` is as for PKDB_AT. checked_frame.hpp has the
// probes, checked_run.hpp what a team needs, and attempt.hpp what makes most kernels quick.
#pragma once

#include "probe/batch.hpp"

namespace pkdb::probe {

template <class H, class T>
PKDB_INLINE void assigned(H here, Flow flow, const T& value) {
  if constexpr (kIsInexact<T>) examine_variable(here, flow, value);
}

template <class H, class T>
PKDB_INLINE T&& number(H here, Flow flow, T&& value) {
  assigned(here, flow, value);
  return static_cast<T&&>(value);
}

template <class H, class T>
PKDB_INLINE T operand(H here, Flow flow, T value) {
  if constexpr (kIsInexact<T>) examine_operand(here, flow, value);
  return value;
}

}  // namespace pkdb::probe

#define PKDB_TESTED(test, check, key, inputs, live, ...) \
  ::pkdb::probe::test(PKDB_HERE(live), ::pkdb::probe::Flow{check, key, inputs}, __VA_ARGS__)
#define PKDB_ARRAY PKDB_GUARD
#define PKDB_GUARD(check, key, inputs, live, access, ...) \
  PKDB_TESTED(guard<::pkdb::probe::Access::access>, check, key, inputs, live, __VA_ARGS__)
#define PKDB_NUMBER(...) PKDB_TESTED(number, __VA_ARGS__)
#define PKDB_OPERAND(...) PKDB_TESTED(operand, __VA_ARGS__)
#define PKDB_ASSIGNED(...) PKDB_TESTED(assigned, __VA_ARGS__)
#define PKDB_RESULT(...) PKDB_TESTED(examine_result, __VA_ARGS__)
#define PKDB_INHERITED(...) PKDB_TESTED(inherit, __VA_ARGS__)

#if defined(PKDB_IS_COMPACT)
#include "probe/compact.hpp"
#endif
