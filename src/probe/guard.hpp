// What stands for a view or a list while one access is made to it.
//
// It works out the element, and leaves the rest to a Passage: an attempt's (attempt.hpp) or a careful one
// (passage.hpp). The user's expression stays where it was and is evaluated once, so guards and side effects
// are as in the ordinary kernel. The passage dies at the end of the statement, when a store's value is known.
#pragma once

#include "probe/reports.hpp"

namespace pkdb::probe {

enum class Access : uint8_t {
  kLoad,
  kLastLoad,  // whose value cannot be followed any further
  kStore,
  kUpdate,  // an augmented assignment or an atomic
};

// clang-format off
template <class T> struct Bare { using Type = T; static constexpr bool kReference = false; };
template <class T> struct Bare<const T> : Bare<T> {};
template <class T> struct Bare<T&> { using Type = typename Bare<T>::Type; static constexpr bool kReference = true; };
template <class T, class = void> struct ItemOf { using Type = typename ListShape<T>::Item; };
template <class T> struct ItemOf<T, Valid<typename T::value_type>> { using Type = typename T::value_type; };
// clang-format on

template <Access kHow, class Array>
struct Accessing {
  using Item = typename ItemOf<typename Bare<Array>::Type>::Type;
  using Value = typename Bare<Item>::Type;
  static constexpr Access kAccess = kHow;
  static constexpr bool kReads = kHow != Access::kStore;
  static constexpr bool kWrites = kHow == Access::kStore || kHow == Access::kUpdate;
  static constexpr bool kIsList = ListShape<typename Bare<Array>::Type>::kRank != 0;
  static constexpr int kRank = [] {
    if constexpr (kIsList) {
      return ListShape<typename Bare<Array>::Type>::kRank;
    } else {
      return static_cast<int>(Bare<Array>::Type::rank);
    }
  }();

  PKDB_INLINE static Touch touch(bool is_atomic) {
    return !kWrites ? Touch::kRead : is_atomic ? Touch::kAtomic : kReads ? Touch::kUpdate : Touch::kStore;
  }
};

PKDB_INLINE bool is_outside(int64_t index, int64_t extent) {
  return PKDB_RARELY(static_cast<uint64_t>(index) >= static_cast<uint64_t>(extent));
}

template <int kRank>
PKDB_INLINE bool is_outside(const Indices<kRank>& index, const Indices<kRank>& extent) {
  for (int axis = 0; axis < kRank; ++axis) {
    if (is_outside(index.at[axis], extent.at[axis])) return true;
  }
  return false;
}

// An element of a Kokkos view with the atomic trait is a proxy, which is made in one of two ways.
template <class Proxy, class T>
PKDB_INLINE auto proxy_for(T* element, int /*preferred*/) -> decltype(Proxy(element, {})) {
  return Proxy(element, {});
}
template <class Proxy, class T>
PKDB_INLINE Proxy proxy_for(T* element, long /*otherwise*/) {
  return Proxy(*element);
}

// A subview of the embedded runtime's that is still being cut. `picked` dimensions have gone.
template <class H, class View>
struct Part : View {
  PKDB_INLINE auto pick(int axis, int64_t index) const {
    examine_part(here, check, axis + picked, index, static_cast<int64_t>(this->extent(axis)));
    return Part<H, decltype(View::pick(axis, index))>{View::pick(axis, index), here, check, picked + 1};
  }
  template <class... Limit>
  PKDB_INLINE Part slice(int axis, Limit... limit) const {
    return {View::slice(axis, limit...), here, check, picked};
  }

  H here;
  int check;
  int picked;
};

// `H` is a point in a function, and `A` an Accessing.
template <class H, class A>
class Passage;

template <Access kAccess, class H, class Array>
class Guard {
  using A = Accessing<kAccess, Array>;
  using Item = typename A::Item;
  static constexpr int kRank = A::kRank;

 public:
  PKDB_INLINE Guard(H here, Flow flow, Array& array) : passage_(here, flow), array_(array) {}
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;

  PKDB_INLINE Guard& atomic() {
    is_atomic_ = true;
    return *this;
  }

  // A view's element.
  template <class... Index>
  PKDB_INLINE decltype(auto) operator()(Index... index) {
    const Indices<kRank> at{{static_cast<int64_t>(index)...}};
    Indices<kRank> extent{};
    for (int axis = 0; axis < kRank; ++axis) extent.at[axis] = static_cast<int64_t>(array_.extent(axis));
    using Result = decltype(array_(index...));
    if constexpr (Bare<Result>::kReference) {
      return passage_.admit(&array_(index...), at, extent, is_atomic_);
    } else {
      Item* element = array_.data();
      for (int axis = 0; axis < kRank; ++axis) element += at.at[axis] * array_.stride(axis);
      auto&& admitted = passage_.admit(element, at, extent, true);
      if constexpr (A::kWrites) {
        return proxy_for<Result>(&admitted, 0);
      } else {
        return read_afresh(&admitted);
      }
    }
  }

  // A list's element, one index at a time.
  template <int kAxis>
  struct Row {
    PKDB_INLINE decltype(auto) operator[](int64_t index) const {
      Indices<kRank> next = at;
      next.at[kAxis] = index;
      if constexpr (kAxis + 1 < kRank) {
        return Row<kAxis + 1>{guard, next};
      } else {
        return guard.list_element(next);
      }
    }
    Guard& guard;
    Indices<kRank> at;
  };
  PKDB_INLINE decltype(auto) operator[](int64_t index) { return Row<0>{*this, {}}[index]; }

  // Subviews: the embedded runtime's two steps, and the test of one index of Kokkos'.
  template <class Index>
  PKDB_INLINE auto pick(int axis, Index index) const {
    return whole().pick(axis, index);
  }
  template <class... Limit>
  PKDB_INLINE auto slice(int axis, Limit... limit) const {
    return whole().slice(axis, limit...);
  }
  PKDB_INLINE void part(int axis, int64_t index) const {
    examine_part(passage_.here, passage_.flow.check, axis, index, static_cast<int64_t>(array_.extent(axis)));
  }

 private:
  PKDB_INLINE auto whole() const {
    return Part<H, typename Bare<Array>::Type>{array_, passage_.here, passage_.flow.check, 0};
  }

  PKDB_INLINE decltype(auto) list_element(const Indices<kRank>& at) {
    Indices<kRank> extent{};
    Indices<kRank> stride{};
    ListShape<typename Bare<Array>::Type>::fill(extent.at, stride.at);
    auto* element = reinterpret_cast<Item*>(&array_);
    for (int axis = 0; axis < kRank; ++axis) element += at.at[axis] * stride.at[axis];
    return passage_.admit(element, at, extent, false);
  }

  Passage<H, A> passage_;
  Array& array_;
  bool is_atomic_ = false;
};

template <Access kAccess, class H, class Array>
PKDB_INLINE Guard<kAccess, H, Array> guard(H here, Flow flow, Array& array) {
  return {here, flow, array};
}
template <Access kAccess, class H, class Array>
PKDB_INLINE Guard<kAccess, H, const Array> guard(H here, Flow flow, const Array& array) {
  return {here, flow, array};
}

}  // namespace pkdb::probe
