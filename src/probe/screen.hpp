// The quick way through a checked variant of the embedded runtime.
//
// Nearly every iteration passes every check, and being ready to stop costs more than the tests themselves. So
// the kernel's text is compiled a second time, with the macros of screen_macros.hpp. That copy, the screen,
// has no frames and cannot stop: it only notes whether anything is in doubt. An iteration runs there first.
// From its first doubt it stores nothing more, its earlier stores are undone, and it runs again in the
// checked copy, which alone decides what is a finding. The screen must therefore doubt whatever check.hpp
// would report, and may doubt more.
//
// An iteration goes straight to the checked copy while there is a breakpoint, a step or an open stop. Kernels
// that do what cannot be undone have no screen: see Translator::has_screen.
#pragma once

#include "probe/check.hpp"

namespace pkdb::probe {

// An iteration with more stores, or more rounds of its loops, runs in the checked copy, where Ctrl-C reaches
// it.
constexpr uint32_t kScreenStores = kOnDevice ? 16 : 2048;
constexpr uint32_t kScreenRounds = 1U << 20;

// What the orders say to an iteration that is about to start.
struct Outlook {
  uint64_t watched_low;
  uint64_t watched_bytes;
  bool calm;
};

PKDB_INLINE Outlook outlook_of(const volatile Control& control) {
  const uint32_t alert = control.orders.checks.alert;
  const uint32_t phase = control.stop.phase;
  if (!PKDB_RARELY((alert | phase) != 0)) return {0, 0, true};
  return {control.orders.checks.watched_low, control.orders.checks.watched_bytes,
          phase == kFree && (alert & kAlertToProbes) == 0};
}

struct Overwritten {
  void* address;
  uint64_t bits[2];
  uint32_t bytes;
};

// One iteration's way through the screen.
class Screen {
 public:
  PKDB_INLINE Screen(const volatile Control& control, const Outlook& outlook, Overwritten* journal)
      : control_(control), outlook_(outlook), journal_(journal) {}

  PKDB_INLINE void doubt() { doubted_ = true; }

  // Zero times a number is zero unless that is a NaN or infinite, so one test serves many numbers.
  template <class T>
  PKDB_INLINE T note(T value) {
    constexpr Type kType = Element<T>::kType;
    if constexpr (kType == Type::kComplex64 || kType == Type::kComplex128) {
      note(value.real());
      note(value.imag());
    } else if constexpr (kType == Type::kFloat32) {
      singles_ = fold(singles_, value);
    } else if constexpr (kType == Type::kFloat64) {
      doubles_ = fold(doubles_, value);
    }
    return value;
  }

  PKDB_INLINE bool in_doubt() {
    if (PKDB_RARELY(is_nan(singles_) || is_nan(doubles_)) &&
        (control_.orders.checks.kinds & (kNan | kInfinity)) != 0) {
      doubt();
    }
    singles_ = 0;
    doubles_ = 0;
    return PKDB_RARELY(doubted_);
  }

  PKDB_INLINE bool ends_loop() {
    if (PKDB_RARELY(--rounds_left_ == 0)) doubt();
    return in_doubt();
  }

  PKDB_INLINE bool is_inside(int64_t index, int64_t extent) {
    if (!PKDB_RARELY(static_cast<uint64_t>(index) >= static_cast<uint64_t>(extent))) return true;
    doubt();
    return false;
  }

  // The screen must not trap, least of all on a value that it has made up after a doubt.
  template <class T>
  PKDB_INLINE T divisor(T value) {
    if (!PKDB_RARELY(value == 0 || value == static_cast<T>(-1))) return value;
    doubt();
    return 1;
  }

  // `element` may be null after a doubt. The latest entry of the journal is kept apart, in registers, so that
  // a kernel with one store writes no journal.
  template <class T>
  PKDB_INLINE void store(T* element, T value) {
    const uint64_t offset = reinterpret_cast<uint64_t>(element) - outlook_.watched_low;
    if (PKDB_RARELY(offset < outlook_.watched_bytes || stores_ == kScreenStores)) doubt();
    if (in_doubt()) return;
    if (stores_ != 0) journal_[stores_ - 1] = latest_;
    ++stores_;
    const T old = *element;
    latest_ = {element, {}, sizeof(T)};
    __builtin_memcpy(latest_.bits, &old, sizeof old);
    // A GPU store that overtakes the load of its address holds up the other warps until that load is back.
    // This test, which hardly ever holds, makes only this warp wait.
    if (kOnDevice && PKDB_RARELY(latest_.bits[0] == reinterpret_cast<uint64_t>(&control_))) return doubt();
    *element = value;
  }

  PKDB_INLINE void undo() {
    if (stores_ != 0) journal_[stores_ - 1] = latest_;
    while (stores_ != 0) {
      const Overwritten& entry = journal_[--stores_];
      for (uint32_t i = 0; i < entry.bytes; ++i)
        static_cast<uint8_t*>(entry.address)[i] = reinterpret_cast<const uint8_t*>(entry.bits)[i];
    }
  }

 private:
  template <class T>
  PKDB_INLINE static T fold(T so_far, T value) {
#if defined(__FMA__) || defined(PKDB_ON_DEVICE)
    if constexpr (sizeof(T) == 4) {
      return __builtin_fmaf(value, 0, so_far);
    } else {
      return __builtin_fma(value, 0, so_far);
    }
#else
    return so_far + value * 0;
#endif
  }

  const volatile Control& control_;
  const Outlook outlook_;
  Overwritten* const journal_;
  Overwritten latest_{};
  uint32_t stores_ = 0;
  uint32_t rounds_left_ = kScreenRounds;
  float singles_ = 0;
  double doubles_ = 0;
  bool doubted_ = false;
};

// Stands for a view or list that is about to be indexed. The statement works on a copy of the element, which
// is stored when that statement ends.
template <Access kAccess, class Array>
class Sieve {
  using Plain = typename Bare<Array>::Type;
  using Item = typename ItemOf<Plain>::Type;
  using Value = typename Bare<Item>::Type;
  static constexpr bool kWrites = kAccess == Access::kStore || kAccess == Access::kUpdate;
  static constexpr int kListRank = ListShape<Plain>::kRank;

 public:
  PKDB_INLINE Sieve(Screen& screen, Array& array) : screen_(screen), array_(array) {}
  Sieve(const Sieve&) = delete;
  Sieve& operator=(const Sieve&) = delete;

  PKDB_INLINE ~Sieve() {
    if constexpr (kWrites) {
      screen_.note(value_);
      if constexpr (kListRank == 0) {
        screen_.store(element_, value_);
      } else if (element_ != nullptr) {
        *element_ = value_;
      }
    }
  }

  template <class... Index>
  PKDB_INLINE Value& operator()(Index... index) {
    int axis = 0;
    if ((screen_.is_inside(static_cast<int64_t>(index), array_.extent(axis++)) && ...))
      take(array_(index...));
    return value_;
  }

  // `List` is what is left of a list after the indices so far.
  template <class List>
  struct Row {
    PKDB_INLINE decltype(auto) operator[](int64_t index) const {
      const bool found = sieve.screen_.is_inside(index, sizeof list / sizeof list[0]) && inside;
      auto& item = list[found ? index : 0];
      if constexpr (ListShape<List>::kRank > 1) {
        return Row<typename Bare<decltype(item)>::Type>{sieve, item, found};
      } else {
        if (found) sieve.take(item);
        return (sieve.value_);
      }
    }
    Sieve& sieve;
    List& list;
    bool inside;
  };
  PKDB_INLINE decltype(auto) operator[](int64_t index) { return Row<Array>{*this, array_, true}[index]; }

  // A subview in doubt is empty, so that nothing is read through it.
  template <class View>
  struct Cut : View {
    PKDB_INLINE auto pick(int axis, int64_t index) const {
      using Less = decltype(View::pick(axis, index));
      const bool inside = screen.is_inside(index, this->extent(axis));
      return Cut<Less>{inside ? View::pick(axis, index) : Less{}, screen};
    }
    template <class... End>
    PKDB_INLINE Cut slice(int axis, int64_t begin, End... end) const {
      return {screen.is_inside(begin, INT64_MAX) ? View::slice(axis, begin, end...) : View{}, screen};
    }
    Screen& screen;
  };
  PKDB_INLINE auto pick(int axis, int64_t index) const {
    return Cut<Plain>{array_, screen_}.pick(axis, index);
  }
  template <class... Limit>
  PKDB_INLINE auto slice(int axis, Limit... limit) const {
    return Cut<Plain>{array_, screen_}.slice(axis, limit...);
  }

 private:
  PKDB_INLINE void take(Item& element) {
    element_ = &element;
    if constexpr (kAccess != Access::kStore) value_ = element;
    if constexpr (kAccess == Access::kLoad || kAccess == Access::kUpdate) screen_.note(value_);
  }

  Screen& screen_;
  Array& array_;
  Item* element_ = nullptr;
  Value value_{};
};

template <Access kAccess, class Array>
PKDB_INLINE Sieve<kAccess, Array> sieve(Screen& screen, Array& array) {
  return {screen, array};
}
template <Access kAccess, class Array>
PKDB_INLINE Sieve<kAccess, const Array> sieve(Screen& screen, const Array& array) {
  return {screen, array};
}

template <class T>
PKDB_INLINE void note_variable(Screen& screen, const T& variable) {
  if constexpr (Element<T>::kType >= Type::kFloat32) screen.note(variable);
}

}  // namespace pkdb::probe
