// Kokkos' built-in reducers: where each thread's accumulator starts, and how two of them become one.
//
// The starting values are Kokkos' own, because an empty range returns them: a real Max starts at the lowest
// finite number, not at minus infinity. Fields have the names that kernels use.
#pragma once

#include "compiler/runtime/base.hpp"

namespace pkrt {

template <class T>
PKRT_ACCESSOR constexpr T highest() {
  if constexpr (kReal<T>) {
    return T(kSame<T, float> ? __FLT_MAX__ : __DBL_MAX__);
  } else if constexpr (kSame<T, bool>) {
    return true;
  } else {
    return T(~uint64(0) >> (64 - 8 * sizeof(T) + (T(-1) < T(1) ? 1 : 0)));
  }
}

template <class T>
PKRT_ACCESSOR constexpr T lowest() {
  if constexpr (kReal<T>) {
    return -highest<T>();
  } else {
    return T(-1) < T(1) ? T(-highest<T>() - 1) : T(0);
  }
}

#define PKRT_REDUCER(Name, start, joined)                                     \
  template <class T>                                                          \
  struct Name {                                                               \
    using Value = T;                                                          \
    PKRT_ACCESSOR static T identity() { return T(start); }                    \
    PKRT_ACCESSOR static T join(const T& a, const T& b) { return T(joined); } \
  }
// clang-format off
PKRT_REDUCER(Sum, 0, a + b);
PKRT_REDUCER(Prod, 1, a * b);
PKRT_REDUCER(Min, highest<T>(), least(a, b));
PKRT_REDUCER(Max, lowest<T>(), greatest(a, b));
PKRT_REDUCER(LAnd, 1, a && b);
PKRT_REDUCER(LOr, 0, a || b);
PKRT_REDUCER(BAnd, -1, a & b);
PKRT_REDUCER(BOr, 0, a | b);
// clang-format on
#undef PKRT_REDUCER

// Only a sum begins with the launch's initial value.
template <class Reducer>
constexpr bool kAdds = kSame<Reducer, Sum<typename Reducer::Value>>;

constexpr int32 kNowhere = 0x7fffffff;

// Of two places with equal values. CPU threads are joined in the order of their iterations, so the first
// stays. A GPU's are not, and there the lowest gives the same for a kernel that stores its index.
PKRT_ACCESSOR int32 tied(int32 first, int32 second) {
#ifdef PKRT_GPU
  return least(first, second);
#else
  return first == kNowhere ? second : first;
#endif
}

template <class T>
struct Located {
  T val;
  int32 loc;
};

template <class T, bool kLeast>
struct Locating {
  using Value = Located<T>;
  PKRT_ACCESSOR static Value identity() { return {kLeast ? highest<T>() : lowest<T>(), kNowhere}; }
  PKRT_ACCESSOR static Value join(const Value& a, const Value& b) {
    if (kLeast ? b.val < a.val : b.val > a.val) return b;
    return {a.val, a.val == b.val ? tied(a.loc, b.loc) : a.loc};
  }
};

template <class T>
using MinLoc = Locating<T, true>;
template <class T>
using MaxLoc = Locating<T, false>;

template <class T>
struct Extremes {
  T min_val;
  T max_val;
};

template <class T>
struct MinMax {
  using Value = Extremes<T>;
  PKRT_ACCESSOR static Value identity() { return {highest<T>(), lowest<T>()}; }
  PKRT_ACCESSOR static Value join(const Value& a, const Value& b) {
    return {least(a.min_val, b.min_val), greatest(a.max_val, b.max_val)};
  }
};

template <class T>
struct LocatedExtremes {
  T min_val;
  T max_val;
  int32 min_loc;
  int32 max_loc;
};

template <class T>
struct MinMaxLoc {
  using Value = LocatedExtremes<T>;
  PKRT_ACCESSOR static Value identity() { return {highest<T>(), lowest<T>(), kNowhere, kNowhere}; }
  PKRT_ACCESSOR static Value join(const Value& a, const Value& b) {
    const Located<T> low = MinLoc<T>::join({a.min_val, a.min_loc}, {b.min_val, b.min_loc});
    const Located<T> high = MaxLoc<T>::join({a.max_val, a.max_loc}, {b.max_val, b.max_loc});
    return {low.val, high.val, low.loc, high.loc};
  }
};

}  // namespace pkrt
