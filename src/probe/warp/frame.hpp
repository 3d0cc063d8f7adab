// What a variant of a Warp kernel includes. stack.hpp has the idea, and the instrumenter
// (python/pkdb/languages/warp/statements.py) calls these methods on `pkdb_frame`.
#pragma once

#include "probe/warp/stack.hpp"

#define PKDB_UNLIKELY(...) __builtin_expect(static_cast<bool>(__VA_ARGS__), 0)

namespace pkdb::probe::warp {

template <class T>
PKDB_INLINE wp::array_t<T> as_array(const wp::array_t<T>& array) {
  return array;
}

template <class T, class Shape, class Layout>
PKDB_INLINE wp::array_t<T> tile_as_array(const T* data) {
  wp::array_t<T> array;
  array.data = const_cast<T*>(data);
  for (int axis = 0; axis < Shape::N; ++axis) {
    array.shape.dims[axis] = Shape::dim(axis);
    array.strides[axis] = Layout::Stride::dim(axis) * static_cast<int>(sizeof(T));
  }
  return array;
}

template <class T, class L>
PKDB_INLINE wp::array_t<T> as_array(const wp::tile_register_t<T, L>& tile) {
  using Shape = typename L::Shape;
  if constexpr (kOnDevice || WP_TILE_BLOCK_DIM > 1) {
    return {};
  } else {
    return tile_as_array<T, Shape, wp::tile_layout_strided_t<Shape>>(tile.data);
  }
}

template <class T, class L, bool kOwner>
PKDB_INLINE wp::array_t<T> as_array(const wp::tile_shared_t<T, L, kOwner>& tile) {
  return tile_as_array<T, typename L::Shape, L>(tile.data.ptr);
}

PKDB_OUTLINE Link& stand_at(Link& link, Link* caller, Thread* thread, const Layout* layout, int site) {
  return link = {caller, thread, layout, static_cast<uint16_t>(site)};
}

// A function that calls no other is entered in the stack only when it may stop. With `kAlert`, every probe is
// looked at; otherwise they rest until the thread has seen a reason.
template <bool kCalls, bool kAlert>
class Frame {
 public:
  // A helper's has no `thread`.
  PKDB_INLINE Frame(Link& link, const Layout* layout, int states, Thread* thread = nullptr)
      : link_(link),
        layout_(layout),
        caller_(thread != nullptr ? nullptr : innermost_link()),
        thread_(thread != nullptr ? thread : caller_->thread) {
    for (int i = 0; i < states; ++i) buffer_of(link)[i] = kUnset;
    if constexpr (kCalls) {
      link = {caller_, thread_, layout, kLeaveSite};
      innermost_link() = &link;
    }
  }
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  PKDB_INLINE ~Frame() {
    if (kCalls && caller_ != nullptr) innermost_link() = caller_;
  }

  // Before a statement at which nothing stops.
  PKDB_INLINE void pass(int site) {
    site_ = site;
    if constexpr (kCalls) link_.site = static_cast<uint16_t>(site);
  }

  PKDB_INLINE void at(int site) {
    pass(site);
    if (kAlert || is_alert(kAlertToProbes)) probe_at(here(), false);
  }

  PKDB_INLINE void leave() {
    if (kAlert || is_alert(kAlertToProbes)) probe_at(here(), true);
  }

  // In each round of a loop, so that Ctrl-C is noticed.
  PKDB_INLINE void round() {
    if (!kAlert && PKDB_UNLIKELY(++rounds_ == 0)) thread_->poll();
  }

  template <class T>
  PKDB_INLINE void keep(int state, int becomes, int offset, const T& value) {
    __builtin_memcpy(buffer_of(link_) + offset, &value, sizeof value);
    mark(state, becomes);
  }

  PKDB_INLINE void mark(int state, int becomes) { buffer_of(link_)[state] = static_cast<char>(becomes); }

  // Whether a variable that Warp has moved to another of its own is to be kept again.
  PKDB_INLINE bool follows(int state) const {
    const int now = buffer_of(link_)[state] % kVersion;
    return now == kConstant || now == kAssigned;
  }

  template <class T>
  PKDB_INLINE void restore(int state, int edited, int offset, T& value) {
    if (PKDB_UNLIKELY(buffer_of(link_)[state] == edited))
      __builtin_memcpy(&value, buffer_of(link_) + offset, sizeof value);
  }

  PKDB_INLINE bool is_alert(uint8_t to) const { return PKDB_UNLIKELY(thread_->alert & to); }
  PKDB_INLINE Thread& thread() const { return *thread_; }

  // For whatever may stop.
  PKDB_INLINE Link& here() const {
    if constexpr (kCalls) {
      return link_;
    } else {
      return stand_at(link_, caller_, thread_, layout_, site_);
    }
  }

 private:
  Link& link_;
  const Layout* layout_;
  Link* caller_;
  Thread* thread_;
  int site_ = kLeaveSite;
  uint8_t rounds_ = 0;
};

}  // namespace pkdb::probe::warp
