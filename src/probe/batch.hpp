// Lets the simplest checked kernels vectorise, on the embedded runtime's CPU loop.
//
// An attempt branches at every test, which no compiler vectorises. If iterations cannot see each other's
// stores, and every index moves evenly with the iteration's (python/pkdb/languages/pykokkos/batching.py), a
// batch of them has no race, and needs only the bounds of its first and its last. For `nan`, `inf` and `init`
// it is then surveyed: it runs with no stores, and gathers whether any value is odd. After that it runs as
// the ordinary kernel, on data that is by then in the cache. If anything is amiss, each iteration is
// attempted.
//
// The kernel has a parameter `pkdb_caller` as a helper does, and in place of PKDB_ATTEMPT:
//   PKDB_BATCHED(is_safe, are_disjoint, accumulator, final_pass, index...);
// `is_safe` has a PKDB_INSIDE for every access, whether or not the iteration would come to it. The last
// index of the range stands in subscripts as PKDB_WIDE(index).
#pragma once

#include "probe/attempt.hpp"

namespace pkdb::probe {

template <bool kSurveys>
struct Batch {
  static constexpr bool is_over = false;  // NOLINT(readability-identifier-naming): as an Attempt's
  uint32_t failures;

  template <class T>
  PKDB_INLINE void examine_stored(const T& value) {
    if constexpr (kSurveys) failures |= !is_finite(value);
  }
};

template <bool kSurveys, int kSlots>
struct FrameFor<Batch<kSurveys>*, kSlots> {
  using Type = QuickFrame<Batch<kSurveys>>;
};

template <bool kSurveys, class A>
class Passage<QuickFrame<Batch<kSurveys>>, A> {
 public:
  PKDB_INLINE Passage(QuickFrame<Batch<kSurveys>> here, Flow /*flow*/) : batch_(here.attempt) {}
  PKDB_INLINE ~Passage() {
    if constexpr (A::kWrites) batch_.examine_stored(value_);
  }

  template <class Item, class Index>
  PKDB_INLINE Item& admit(Item* element, const Index& /*index*/, const Index& /*extent*/,
                          bool /*is_atomic*/) {
    if constexpr (kSurveys && A::kReads && kIsInexact<Item>) {
      // The mark is a NaN, and a test of its bits would not vectorise.
      batch_.failures |= *element != *element;  // NOLINT(misc-redundant-expression)
    } else if constexpr (kSurveys && A::kReads) {
      batch_.failures |= has_mark(element);
    }
    if constexpr (kSurveys && A::kWrites) {
      if constexpr (A::kReads) value_ = *element;
      return value_;
    } else {
      return *element;
    }
  }

 private:
  Batch<kSurveys>& batch_;
  typename A::Value value_{};
};

template <class Make, class... Rest>
PKDB_INLINE void batched(Careful /*caller*/, const Make& make, bool /*is_safe*/, Rest&&... rest) {
  attempt(make, rest...);
}

template <bool kSurveys, class Make, class Sum, class... Rest>
PKDB_INLINE void batched(Batch<kSurveys>* batch, const Make& make, bool /*is_safe*/, bool /*are_disjoint*/,
                         Sum& sum, const Rest&... /*iteration*/) {
  make()(batch, sum);
}

// It only asks.
template <class Make, class... Rest>
PKDB_INLINE void batched(bool* all_are_safe, const Make& /*make*/, bool is_safe, const Rest&... /*rest*/) {
  *all_are_safe &= is_safe;
}

// A batch reads its arrays in bursts, and often under a mask, which a processor does not foresee.
struct Prefetching {};

template <class... Rest>
PKDB_INLINE void batched(Prefetching /*caller*/, const Rest&... /*rest*/) {}

// Inside such an extent, an index is the same in 32 bits and in 64.
template <class Caller, class View, class... Index>
PKDB_INLINE bool is_inside(Caller /*caller*/, const View& view, Index... index) {
  int axis = 0;
  return ((++axis, view.extent(axis - 1) <= INT32_MAX && !is_outside(index, view.extent(axis - 1))) && ...);
}

template <class View, class... Index>
PKDB_INLINE bool is_inside(Prefetching /*caller*/, const View& view, Index... index) {
  if constexpr (sizeof...(Index) == View::rank) __builtin_prefetch(&view(index...));
  return true;
}

// An index that may wrap makes a compiler gather its elements one by one.
template <class Caller, class T>
PKDB_INLINE T widened(Caller /*caller*/, T index) {
  return index;
}
template <bool kSurveys>
PKDB_INLINE int64_t widened(Batch<kSurveys>* /*caller*/, int index) {
  return index;
}

// Whether no two indices are one element, as they are in an array that has been broadcast.
template <class View>
PKDB_INLINE bool has_distinct_elements(const View& view) {
  bool are_distinct = true;
  for (int axis = 0; axis < View::rank; ++axis)
    are_distinct &= view.stride(axis) != 0 || view.extent(axis) == 1;
  return are_distinct;
}

// For pkrt::run_piece. `run(index, caller)` is one iteration.
struct Batches {
  static constexpr int kSize = 128;

  template <class Index, class Run>
  PKDB_INLINE static void run_row(Index first, const Index row_end, const Run& run) {
    const Control* const control = launch_control();
    while (first < row_end) {
      const Index end = int64_t{row_end} - first > kSize ? first + kSize : row_end;
      bool is_safe = control != nullptr && glance(*control) == 0;
      run(first, &is_safe);
      run(end - 1, &is_safe);
      const int64_t ahead = int64_t{row_end} - end < kSize ? row_end : end + kSize;
      for (int64_t index = end; index < ahead; index += 8) run(Index(index), Prefetching{});
      uint32_t failures = 0;
      if (is_safe && (control->orders.checks.kinds & (kNan | kInfinity | kInit)) != 0) {
        for (Index index = first; index < end; ++index) {
          Batch<true> survey{};
          run(index, &survey);
          failures |= survey.failures;
        }
      }
      if (is_safe && failures == 0) {
        Batch<false> passed{};
#pragma GCC ivdep
        for (Index index = first; index < end; ++index) run(index, &passed);
      } else {
        for (Index index = first; index < end; ++index) run(index, Careful{});
      }
      first = end;
    }
  }
};

}  // namespace pkdb::probe

#define PKDB_BATCHED(...) ::pkdb::probe::batched(pkdb_caller, pkdb_make, __VA_ARGS__)
#define PKDB_INSIDE(...) ::pkdb::probe::is_inside(pkdb_caller, __VA_ARGS__)
#define PKDB_WIDE(...) ::pkdb::probe::widened(pkdb_caller, __VA_ARGS__)
#define PKDB_DISTINCT(...) ::pkdb::probe::has_distinct_elements(__VA_ARGS__)
