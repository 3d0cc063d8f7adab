// An array that someone else owns. Its public names are Kokkos's, so that the probe reads both alike.
#pragma once

#include "compiler/runtime/base.hpp"

// A function that is called from the prompt has its indices checked.
#ifndef PKRT_INDEX
#define PKRT_INDEX(index, extent) (index)
#endif

namespace pkrt {

// `Unit` is the dimension known to have a stride of one, or -1. Knowing it lets loops vectorise.
template <class T, int Rank, int Unit = -1>
struct View {
  using value_type = T;
  static constexpr int rank = Rank;

  T* start;
  int64 extents[Rank];
  int64 strides[Rank];

  PKRT_ACCESSOR T* data() const { return start; }
  PKRT_ACCESSOR int64 extent(int64 axis) const { return axis >= 0 && axis < Rank ? extents[axis] : 1; }
  PKRT_ACCESSOR int64 stride(int axis) const { return axis == Unit ? 1 : strides[axis]; }

  template <class... Indices>
  PKRT_ACCESSOR T& operator()(Indices... indices) const {
    int64 offset = 0;
    int axis = 0;
    ((offset += PKRT_INDEX(int64(indices), extents[axis]) * stride(axis), ++axis), ...);
    return start[offset];
  }

  // The subview with one dimension fixed.
  PKRT_ACCESSOR View<T, Rank - 1> pick(int axis, int64 index) const {
    View<T, Rank - 1> part;
    part.start = start + PKRT_INDEX(index, extents[axis]) * stride(axis);
    for (int to = 0; to < Rank - 1; ++to) {
      const int from = to < axis ? to : to + 1;
      part.extents[to] = extents[from];
      part.strides[to] = stride(from);
    }
    return part;
  }

  // The subview with one dimension cut to [begin, end). As in Python, neither goes beyond the extent.
  PKRT_ACCESSOR View slice(int axis, int64 begin, int64 end = ~uint64(0) >> 1) const {
    View part = *this;
    part.start += begin * stride(axis);
    part.extents[axis] = greatest<int64>(least(end, extents[axis]) - begin, 0);
    return part;
  }
};

}  // namespace pkrt
