// Tests tensors for NaN and infinity where they lie, with no wait for a GPU until the answers are fetched.
//
// A test is one `aminmax`, on the stream of the operation before it. Unlike a sum, that cannot overflow or
// turn two infinities into a NaN.
#pragma once

#include <ATen/core/TensorBody.h>
#include <ATen/ops/aminmax_ops.h>
#include <ATen/ops/empty_ops.h>
#include <ATen/ops/to_ops.h>
#include <c10/core/InferenceMode.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <cmath>
#include <map>

#include "operations/event.hpp"

namespace pkdb::operations {

// For its lifetime, this thread's operations go past autograd, autocast, functorch and every mode.
class Undisturbed {
  c10::InferenceMode inference_;
  c10::impl::ForceDispatchKeyGuard keys_{
      c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
      c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::default_excluded_set};
};

class Tester {
 public:
  static constexpr int64_t kSlots = 4096;

  // Whether a result may be tested as it is, or in a wider type.
  static bool knows(c10::ScalarType type) {
    return c10::isComplexType(type) || c10::isFloat8Type(type) ||
           (c10::isFloatingType(type) && c10::elementSize(type) > 1);
  }

  Slot start(const c10::TensorImpl& tensor) {
    if (tensor.is_non_overlapping_and_dense())
      return start(tensor.storage(), tensor.dtype(), tensor.storage_offset(), {tensor.numel()}, {1});
    return start(tensor.storage(), tensor.dtype(), tensor.storage_offset(), tensor.sizes().vec(),
                 tensor.strides().vec());
  }

  // What these bytes of the host's hold now, if they are still there, and are all one tensor's.
  std::optional<Kinds> test_now(const Span& span) {
    const c10::Storage storage(span.storage.lock());
    if (span.on_gpu || !span.is_dense || !storage || storage.nbytes() < span.end) return std::nullopt;
    const auto size = static_cast<int64_t>(span.dtype.itemsize());
    const auto count = static_cast<int64_t>(span.end - span.begin) / size;
    return answer(start(storage, span.dtype, static_cast<int64_t>(span.begin) / size, {count}, {1}));
  }

  bool is_waiting() const { return !streams_.empty(); }
  bool is_full() const { return started_ >= kSlots; }

  // Waits for the GPUs' answers. They last until the next test.
  void fetch() {
    const Undisturbed undisturbed;
    for (const c10::Stream& stream : std::exchange(streams_, {})) stream.synchronize();
    for (auto& [device, sheet] : sheets_) {
      if (device != 0 && sheet.used != 0) sheet.fetched = converted(sheet.bytes, c10::kCPU, c10::kByte);
      sheet.used = 0;
    }
    started_ = 0;
  }

  // The CPU's needs no `fetch`.
  Kinds answer(const Slot& slot) const {
    const Sheet& sheet = sheets_.at(slot.device);
    const at::Tensor& bytes = slot.device == 0 ? sheet.bytes : sheet.fetched;
    const char* const pair = static_cast<const char*>(bytes.const_data_ptr()) + slot.index * kSlotBytes;
    const double least = number(pair, slot.type);
    const double greatest = number(pair + kSlotBytes / 2, slot.type);
    return {std::isnan(least) || std::isnan(greatest), std::isinf(least) || std::isinf(greatest)};
  }

 private:
  static constexpr int64_t kSlotBytes = 16;

  struct Sheet {
    at::Tensor bytes;
    at::Tensor fetched;
    int64_t used = 0;
  };

  static double number(const void* at, c10::ScalarType type) {
    if (type == c10::kDouble) return *static_cast<const double*>(at);
    if (type == c10::kFloat) return *static_cast<const float*>(at);
    return type == c10::kHalf ? float{*static_cast<const c10::Half*>(at)}
                              : float{*static_cast<const c10::BFloat16*>(at)};
  }

  // It has none of the original's names, lazy conjugation or history.
  static at::Tensor alias(const c10::Storage& storage, c10::ScalarType type, int64_t offset,
                          c10::IntArrayRef sizes, c10::IntArrayRef strides) {
    const auto key = storage.device().is_cuda() ? c10::DispatchKey::CUDA : c10::DispatchKey::CPU;
    auto made = c10::make_intrusive<c10::TensorImpl>(c10::Storage(storage), c10::DispatchKeySet(key),
                                                     c10::scalarTypeToTypeMeta(type));
    made->set_sizes_and_strides(sizes, strides, offset);
    return at::Tensor(std::move(made));
  }

  static at::Tensor converted(const at::Tensor& tensor, c10::Device device, c10::ScalarType type) {
    return at::_ops::to_device::call(tensor, device, type, false, false, std::nullopt);
  }

  Slot start(const c10::Storage& storage, caffe2::TypeMeta dtype, int64_t offset, std::vector<int64_t> sizes,
             std::vector<int64_t> strides) {
    const Undisturbed undisturbed;
    const c10::Device device = storage.device();
    c10::ScalarType type = dtype.toScalarType();
    if (c10::isComplexType(type)) {
      type = c10::toRealValueType(type);
      offset *= 2;
      for (int64_t& stride : strides) stride *= 2;
      sizes.push_back(2);
      strides.push_back(1);
    }
    at::Tensor values = alias(storage, type, offset, sizes, strides);
    if (c10::isFloat8Type(type)) values = converted(values, device, type = c10::kBFloat16);

    const Slot slot = next_slot(device, type);
    const auto size = static_cast<int64_t>(c10::elementSize(type));
    const c10::Storage& sheet = sheets_[slot.device].bytes.storage();
    at::Tensor least = alias(sheet, type, slot.index * kSlotBytes / size, {}, {});
    at::Tensor greatest = alias(sheet, type, (slot.index * kSlotBytes + kSlotBytes / 2) / size, {}, {});
    at::_ops::aminmax_out::call(values, std::nullopt, false, least, greatest);
    return slot;
  }

  // On the CPU there is one, as its answer is read at once. On a GPU there must be room.
  Slot next_slot(c10::Device device, c10::ScalarType type) {
    const int number = device.is_cuda() ? device.index() + 1 : 0;
    Sheet& sheet = sheets_[number];
    if (!sheet.bytes.defined()) {
      const c10::SymInt size(kSlots * kSlotBytes);
      sheet.bytes =
          at::_ops::empty_memory_format::call(size, c10::kByte, c10::kStrided, device, false, std::nullopt);
      // The allocator may have handed out a block that earlier work on this stream still uses.
      if (number != 0) current_stream(device).synchronize();
    }
    if (number == 0) return {0, 0, type};
    const c10::Stream stream = current_stream(device);
    if (std::ranges::find(streams_, stream) == streams_.end()) streams_.push_back(stream);
    ++started_;
    return {number, sheet.used++, type};
  }

  static c10::Stream current_stream(c10::Device device) {
    return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
  }

  std::map<int, Sheet> sheets_;
  std::vector<c10::Stream> streams_;  // that have tests since the last fetch
  int64_t started_ = 0;
};

}  // namespace pkdb::operations
