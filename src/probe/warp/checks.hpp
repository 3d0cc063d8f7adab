// What a checked variant of a Warp kernel includes: the tests that the instrumenter
// (python/pkdb/languages/warp/accesses.py) puts round Warp's own calls. findings.hpp does the rest.
//
// Bounds and watchpoints are always looked at. PKDB_NUMBERS adds NaN and infinity, and PKDB_SHADOWS adds
// races and unwritten elements.
#pragma once

#include "probe/warp/findings.hpp"

namespace pkdb::probe::warp {

struct CheckedThread : Thread {
  PKDB_INLINE explicit CheckedThread(uint64_t its_number) : Thread(its_number) {
    notes = &notebook;
    if (PKDB_SHADOWS) notebook.stored = 0;
  }

  Notebook notebook;
};

template <class... I>
PKDB_INLINE Index index_of(I... index) {
  return {sizeof...(I), {static_cast<int64_t>(index)...}};
}

// --- Bounds ---

// Of a vector, a matrix or a tile.
struct Extents {
  int shape[4];
};

// False if the access is to be left out. A negative index counts from the end.
template <class F, class A, class... I>
PKDB_INLINE bool admits(const F& frame, int check, const A& array, I... index) {
  int axis = 0;
  if (!PKDB_UNLIKELY((!is_inside(static_cast<int64_t>(index), array.shape[axis++]) || ...))) return true;
  const Index extents = index_of(array.shape[0], array.shape[1], array.shape[2], array.shape[3]);
  return tell_outside(frame.here(), check, index_of(index...), extents, -1);
}

// One index of a view.
template <class F, class A>
PKDB_INLINE void admit_part(const F& frame, int check, const A& array, int axis, int64_t index) {
  if (PKDB_UNLIKELY(!is_inside(index, array.shape[axis])))
    tell_outside(frame.here(), check, index_of(index), index_of(array.shape[axis]), axis);
}

// Where a backward kernel finds an array's gradient. It has no data if there is none.
template <class T>
PKDB_INLINE wp::array_t<T> gradient_of(wp::array_t<T> array, const wp::array_t<T>& adjoint) {
  array.data = array.grad;
  return adjoint.data != nullptr ? adjoint : array;
}

// --- Numbers ---

PKDB_INLINE Oddity worse(Oddity one, Oddity other) {
  return one == Oddity::kFinite || other == Oddity::kNan ? other : one;
}

template <class T>
PKDB_INLINE Oddity odd(const T& value) {
  return PKDB_UNLIKELY(!is_finite(value)) ? oddity_of(value) : Oddity::kFinite;
}

PKDB_INLINE Oddity odd_half(uint32_t bits, uint32_t exponent) {
  if (!PKDB_UNLIKELY((bits & exponent) == exponent)) return Oddity::kFinite;
  return (bits & 0x7FFF) != exponent ? Oddity::kNan
         : bits == exponent          ? Oddity::kInfinity
                                     : Oddity::kMinusInfinity;
}

PKDB_INLINE Oddity odd(const wp::half& value) {
  return odd_half(value.u, 0x7C00);
}

#if !defined(WP_NO_BFLOAT16)
PKDB_INLINE Oddity odd(const wp::bfloat16& value) {
  return odd_half(value.u, 0x7F80);
}
#endif

template <class T, class Whole>
PKDB_INLINE Oddity odd_of_parts(const Whole& whole) {
  Oddity worst = Oddity::kFinite;
  for (size_t i = 0; i < sizeof whole / sizeof(T); ++i)
    worst = worse(worst, odd(reinterpret_cast<const T*>(&whole)[i]));
  return worst;
}

// clang-format off
template <unsigned kLength, class T>
PKDB_INLINE Oddity odd(const wp::vec_t<kLength, T>& value) { return odd_of_parts<T>(value); }
template <unsigned kRows, unsigned kColumns, class T>
PKDB_INLINE Oddity odd(const wp::mat_t<kRows, kColumns, T>& value) { return odd_of_parts<T>(value); }
template <class T>
PKDB_INLINE Oddity odd(const wp::quat_t<T>& value) { return odd_of_parts<T>(value); }
template <class T>
PKDB_INLINE Oddity odd(const wp::transform_t<T>& value) { return odd_of_parts<T>(value); }
// clang-format on

// Calls `visit(coordinates, value)` for this thread's share of a tile. A shared one holds its gradient too.
template <bool kGradient, class T, class L, class Visit>
PKDB_INLINE void for_share(const wp::tile_register_t<T, L>& tile, Visit visit) {
  for (int i = 0; i < L::NumRegs && L::valid(L::linear_from_register(i)); ++i)
    visit(L::coord_from_linear(L::linear_from_register(i)), tile.data[i]);
}

template <bool kGradient, class T, class L, bool kOwner, class Visit>
PKDB_INLINE void for_share(const wp::tile_shared_t<T, L, kOwner>& tile, Visit visit) {
  const auto& numbers = kGradient ? tile.grad : tile.data;
  for (int i = WP_TILE_THREAD_IDX; numbers.ptr != nullptr && i < L::Size; i += WP_TILE_BLOCK_DIM)
    visit(L::coord_from_linear(i), numbers(i));
}

template <bool kGradient, class Tile>
PKDB_INLINE Oddity odd_tile(const Tile& tile) {
  Oddity worst = Oddity::kFinite;
  for_share<kGradient>(tile,
                       [&](const auto& /*at*/, const auto& value) { worst = worse(worst, odd(value)); });
  return worst;
}

// A variable, an argument or a result has taken a value.
template <class F>
PKDB_INLINE void flows(const F& frame, int site, int check, int key, Inputs inputs, Oddity oddity) {
  if (PKDB_UNLIKELY(oddity != Oddity::kFinite || frame.thread().has_notes))
    note_value(frame.thread(), site, check, key, inputs, oddity);
}

// --- Accesses ---

template <class F, class T>
PKDB_INLINE void loads(const F& frame, const Access& access, const T* element, Oddity oddity, Index index) {
  const auto* const bytes = reinterpret_cast<const char*>(element);
  if (PKDB_SHADOWS) look_for_marks(frame.here(), access, bytes, index);
  if (PKDB_SHADOWS && access.touch == Touch::kRead) visit_element(frame.here(), access, bytes, index, bytes);
  if (PKDB_NUMBERS && PKDB_UNLIKELY(oddity != Oddity::kFinite || frame.thread().has_notes))
    note_loaded(frame.here(), access, bytes, index);
}

template <class F, class T>
PKDB_INLINE void will_store(const F& frame, const Access& access, const T* element) {
  if (frame.is_alert(kAlertToWatches))
    begin_watched(frame.thread(), access, reinterpret_cast<const char*>(element));
}

template <class F, class T>
PKDB_INLINE void has_stored(const F& frame, const Access& access, const T* element, Oddity oddity,
                            Index index, const T& value) {
  const auto* const bytes = reinterpret_cast<const char*>(element);
  if (frame.is_alert(kAlertToWatches) && frame.thread().is_writing)
    end_watched(frame.here(), access, bytes, index);
  if (PKDB_SHADOWS) visit_element(frame.here(), access, bytes, index, reinterpret_cast<const char*>(&value));
  if (PKDB_UNLIKELY(oddity != Oddity::kFinite)) tell_stored(frame.here(), access, bytes, index);
}

// For the numbers that go between a tile and an array, where the two overlap.
template <bool kGradient, class F, class T, class Tile, class... I>
PKDB_INLINE void moves_tile(const F& frame, const Access& access, const wp::array_t<T>& array,
                            const Tile& tile, I... offset) {
  bool is_first = true;
  for_share<kGradient>(tile, [&](const auto& at, const auto& value) {
    if (!PKDB_UNLIKELY(odd(value) != Oddity::kFinite) || !is_first || array.data == nullptr) return;
    Index index = index_of(offset...);
    for (int axis = 0; axis < index.rank; ++axis) {
      index.at[axis] += at[axis];
      if (index.at[axis] < 0 || index.at[axis] >= array.shape[axis]) return;
    }
    is_first = false;
    const auto copy = value;
    const auto* const bytes = reinterpret_cast<const char*>(&copy);
    access.touch == Touch::kRead ? note_loaded(frame.here(), access, bytes, index)
                                 : tell_stored(frame.here(), access, bytes, index);
  });
  if (is_first && access.touch == Touch::kRead) flows(frame, 0, 0, access.key, nullptr, Oddity::kFinite);
}

}  // namespace pkdb::probe::warp
