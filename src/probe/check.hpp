// The checks of a checked variant. The instrumenter numbers them; `live` is as for PKDB_AT.
//
//   PKDB_ARRAY(check, live, access, array)  stands for a view or list that is about to be indexed
//   PKDB_NUMBER(check, live, expression)    stands for a value that is not stored anywhere
//   PKDB_ASSIGNED(check, live, name);       after an assignment to a variable
//
// The user's expression stays where it was and is evaluated once, so guards and side effects are as in the
// ordinary kernel. Every test is always made, and only what fails one looks at the orders: one build serves
// all checks and watchpoints. A store is examined when its guard dies, at the end of its statement.
#pragma once

#include "probe/checked_frame.hpp"

namespace pkdb::probe {

enum class Access : uint8_t {
  kLoad,
  kPeek,  // a load that expects NaNs, as in isnan(x[i])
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

// --- NaN and infinity ---

template <class T>
PKDB_INLINE bool is_finite(const T& value) {
  constexpr Type kType = Element<T>::kType;
  if constexpr (kType == Type::kComplex64 || kType == Type::kComplex128) {
    return is_finite(value.real()) && is_finite(value.imag());
  } else if constexpr (kType == Type::kFloat32) {
    return __builtin_fabsf(value) <= __FLT_MAX__;
  } else if constexpr (kType == Type::kFloat64) {
    return __builtin_fabs(value) <= 1.7976931348623157e308;
  } else {
    return true;
  }
}

template <class T>
PKDB_INLINE bool is_nan(const T& value) {
  if constexpr (Element<T>::kType == Type::kComplex64 || Element<T>::kType == Type::kComplex128) {
    return is_nan(value.real()) || is_nan(value.imag());
  } else {
    return value != value;  // NOLINT(misc-redundant-expression)
  }
}

// --- Reporting ---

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

template <class T, int kRank>
PKDB_OUTLINE bool report_number(const FrameHead& frame, int check, T value, Indices<kRank> index,
                                bool loaded) {
  Finding finding = finding_of(is_nan(value) ? kNan : kInfinity, check, value, index);
  finding.loaded = loaded;
  return report(frame, finding);
}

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

// One index of a subview.
template <class H>
PKDB_INLINE void examine_part(const H& here, int check, int axis, int64_t index, int64_t extent) {
  if (PKDB_RARELY(static_cast<uint64_t>(index) >= static_cast<uint64_t>(extent)) &&
      here.control() != nullptr) {
    here.pause(&report_part, check, axis, index, extent);
  }
}

template <class H, class T, int kRank>
PKDB_INLINE void examine_number(const H& here, int check, const T& value, const Indices<kRank>& index,
                                bool loaded) {
  if constexpr (Element<T>::kType >= Type::kFloat32) {
    if (PKDB_RARELY(!is_finite(value)) && here.control() != nullptr &&
        (here.control()->orders.checks.kinds & (is_nan(value) ? kNan : kInfinity)) != 0) {
      here.pause(&report_number<T, kRank>, check, value, index, loaded);
    }
  }
}

// --- Watchpoints ---

enum class Watched : uint8_t { kNo, kYes, kLocked };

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

// Past the caches, since an atomic may have changed it.
template <class T>
PKDB_INLINE void read_afresh(const T* element, void* into) {
  const auto* const from = reinterpret_cast<const volatile uint8_t*>(element);
  for (uint32_t i = 0; i < sizeof(T); ++i) static_cast<uint8_t*>(into)[i] = from[i];
}

template <class T>
PKDB_OUTLINE T old_value_of(const T* element) {
  T value;
  read_afresh(element, &value);
  return value;
}

template <class T, int kRank>
PKDB_OUTLINE bool end_write(const FrameHead& frame, int check, const T* element, Indices<kRank> index, T old,
                            Watched watched) {
  Finding finding = finding_of(kWrite, check, old, index);
  finding.address = reinterpret_cast<uint64_t>(element);
  __builtin_memcpy(finding.old_value, finding.value, sizeof finding.value);
  fence();
  read_afresh(element, finding.value);
  fence();
  if (watched == Watched::kLocked) frame.iteration->control->watch_lock = 0;
  return report(frame, finding);
}

// --- Arrays ---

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

template <Access kAccess, class H, class Array>
class Guard {
  using Item = typename ItemOf<typename Bare<Array>::Type>::Type;
  using Value = typename Bare<Item>::Type;
  static constexpr bool kWrites = kAccess == Access::kStore || kAccess == Access::kUpdate;
  static constexpr int kListRank = ListShape<typename Bare<Array>::Type>::kRank;
  static constexpr int kRank = [] {
    if constexpr (kListRank != 0) {
      return kListRank;
    } else {
      return static_cast<int>(Bare<Array>::Type::rank);
    }
  }();

 public:
  PKDB_INLINE Guard(H here, int check, Array& array) : here_(here), array_(array), check_(check) {}
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;

  PKDB_INLINE ~Guard() {
    if constexpr (kWrites) {
      if (PKDB_RARELY(written_ == nullptr)) return;
      if (PKDB_RARELY(watched_ != Watched::kNo))
        here_.pause(&end_write<Value, kRank>, check_, written_, index_, old_, watched_);
      examine_number(here_, check_, static_cast<const Value&>(*written_), index_, false);
    }
  }

  // A view's element.
  template <class... Index>
  PKDB_INLINE decltype(auto) operator()(Index... index) {
    index_ = {{static_cast<int64_t>(index)...}};
    Indices<kRank> extent{};
    for (int axis = 0; axis < kRank; ++axis) extent.at[axis] = static_cast<int64_t>(array_.extent(axis));
    using Result = decltype(array_(index...));
    if constexpr (Bare<Result>::kReference) {
      return *admit(&array_(index...), extent);
    } else {
      Item* element = array_.data();
      for (int axis = 0; axis < kRank; ++axis) element += index_.at[axis] * array_.stride(axis);
      return proxy_for<Result>(admit(element, extent), 0);
    }
  }

  // A list's element, one index at a time.
  template <int kAxis>
  struct Row {
    PKDB_INLINE decltype(auto) operator[](int64_t index) const {
      guard.index_.at[kAxis] = index;
      if constexpr (kAxis + 1 < kRank) {
        return Row<kAxis + 1>{guard};
      } else {
        return *guard.list_element();
      }
    }
    Guard& guard;
  };
  PKDB_INLINE decltype(auto) operator[](int64_t index) { return Row<0>{*this}[index]; }

  // Subviews: the embedded runtime's two steps, and the test of one index of Kokkos'.
  template <class Index>
  PKDB_INLINE auto pick(int axis, Index index) const {
    return Part<H, typename Bare<Array>::Type>{array_, here_, check_, 0}.pick(axis, index);
  }
  template <class... Limit>
  PKDB_INLINE auto slice(int axis, Limit... limit) const {
    return Part<H, typename Bare<Array>::Type>{array_, here_, check_, 0}.slice(axis, limit...);
  }
  PKDB_INLINE void part(int axis, int64_t index) const {
    examine_part(here_, check_, axis, index, static_cast<int64_t>(array_.extent(axis)));
  }

 private:
  PKDB_INLINE Item* list_element() {
    Indices<kRank> extent{};
    Indices<kRank> stride{};
    ListShape<typename Bare<Array>::Type>::fill(extent.at, stride.at);
    auto* element = reinterpret_cast<Item*>(&array_);
    for (int axis = 0; axis < kRank; ++axis) element += index_.at[axis] * stride.at[axis];
    return admit(element, extent);
  }

  PKDB_INLINE Item* admit(Item* element, const Indices<kRank>& extent) {
    bool inside = true;
    for (int axis = 0; axis < kRank; ++axis) {
      if (PKDB_RARELY(static_cast<uint64_t>(index_.at[axis]) >= static_cast<uint64_t>(extent.at[axis])))
        inside = false;
    }
    if (PKDB_RARELY(!inside) && here_.control() != nullptr) {
      void* const instead = here_.pause(&report_outside<kRank>, check_, index_, extent, bool{kWrites});
      if (instead != nullptr) return static_cast<Item*>(instead);
    }
    if constexpr (kAccess == Access::kLoad || kAccess == Access::kUpdate) {
      examine_number(here_, check_, static_cast<const Value&>(*element), index_, true);
    }
    if constexpr (kWrites) {
      written_ = element;
      if (kListRank == 0 && here_.is_alert(kAlertToWatches)) watch(element);
    }
    return element;
  }

  PKDB_INLINE void watch(Item* element) {
    volatile Control& control = *here_.control();
    const auto address = reinterpret_cast<uint64_t>(element);
    if (address - control.orders.checks.watched_low >= control.orders.checks.watched_bytes) return;
    watched_ = begin_write(control, address, sizeof(Item), kAccess == Access::kUpdate);
    if (watched_ != Watched::kNo) old_ = old_value_of<Value>(element);
  }

  H here_;
  Array& array_;
  int check_;
  Indices<kRank> index_{};
  Item* written_ = nullptr;
  Value old_{};
  Watched watched_ = Watched::kNo;
};

template <Access kAccess, class H, class Array>
PKDB_INLINE Guard<kAccess, H, Array> guard(H here, int check, Array& array) {
  return {here, check, array};
}
template <Access kAccess, class H, class Array>
PKDB_INLINE Guard<kAccess, H, const Array> guard(H here, int check, const Array& array) {
  return {here, check, array};
}

template <class H, class T>
PKDB_INLINE T number(H here, int check, T value) {
  examine_number(here, check, value, Indices<0>{}, false);
  return value;
}

}  // namespace pkdb::probe

#define PKDB_ARRAY(check, live, access, ...) \
  ::pkdb::probe::guard<::pkdb::probe::Access::access>(PKDB_HERE(live), check, __VA_ARGS__)
#define PKDB_NUMBER(check, live, ...) ::pkdb::probe::number(PKDB_HERE(live), check, __VA_ARGS__)
#define PKDB_ASSIGNED(check, live, ...) \
  ::pkdb::probe::examine_number(PKDB_HERE(live), check, __VA_ARGS__, ::pkdb::probe::Indices<0>{}, false)
