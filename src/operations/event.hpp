// One operation, as it is kept until its results have been tested. It keeps no tensor alive.
#pragma once

#include <c10/core/TensorImpl.h>

#include <array>
#include <vector>

#include "operations/interface.hpp"
#include "operations/operators.hpp"

namespace pkdb::operations {

enum Kind { kNan, kInfinity };
using Kinds = std::array<bool, 2>;

// A tensor's bytes, from its first element to its last.
struct Span {
  c10::weak_intrusive_ptr<c10::StorageImpl> storage;
  uint64_t begin = 0;
  uint64_t end = 0;
  caffe2::TypeMeta dtype;
  bool is_dense = false;
  bool on_gpu = false;
  int position = -1;  // in its list, for an operator that `is_foreach`

  Span(const c10::TensorImpl& tensor, int place_in_list)
      : storage(tensor.storage().getWeakStorageImpl()),
        dtype(tensor.dtype()),
        is_dense(tensor.is_non_overlapping_and_dense()),
        on_gpu(tensor.is_cuda()),
        position(place_in_list) {
    uint64_t last = 0;
    for (int64_t axis = 0; axis < tensor.dim(); ++axis)
      last += (tensor.sizes()[axis] - 1) * tensor.strides()[axis];
    begin = tensor.storage_offset() * dtype.itemsize();
    end = begin + (last + 1) * dtype.itemsize();
  }

  // The weak reference keeps any other storage from taking this address.
  const void* owner() const { return storage._unsafe_get_target(); }
  bool overlaps(const Span& other) const {
    return owner() == other.owner() && begin < other.end && other.begin < end;
  }
  bool covers(const Span& other) const {
    return is_dense ? begin <= other.begin && other.end <= end
                    : !other.is_dense && begin == other.begin && end == other.end;
  }
};

// Where a test leaves a tensor's least and greatest element.
struct Slot {
  int device = 0;  // 0 is the CPU, and 1 the first GPU
  int64_t index = 0;
  c10::ScalarType type = c10::kFloat;
};

struct Result {
  Span span;
  bool is_parameter = false;
  bool is_auxiliary = false;  // such as a statistic for the backward pass, which nothing need ever use
  Slot slot;
  Kinds holds{};
};

struct Event {
  const Operator* what = nullptr;
  Step step;
  std::vector<Span> inputs;
  std::vector<Result> results;  // For a read: the tensor that is read.
  bool makes_integers = false;  // It converts its input to them.
  Kinds names{};                // One of its arguments is that very number.
};

}  // namespace pkdb::operations
