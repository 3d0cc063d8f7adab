// Which memory a launch may write. It is asked before every debug launch, which is why it is in C++.
#include <nanobind/nanobind.h>

#include <algorithm>
#include <string_view>
#include <vector>

#include "python/dlpack_exchange.hpp"

namespace pkdb::python {
namespace nb = nanobind;
namespace {

constexpr int kUsedToRead = 1;  // as in pkdb/common/accesses.py
constexpr int kUsedToWrite = 2;

struct UsedSpan {
  bool on_device = false;
  uint64_t low = 0;
  uint64_t high = 0;
  int use = 0;
  nb::handle name;

  // False if the array is empty.
  bool stretch(const int64_t* shape, const int64_t* strides, int rank, int64_t unit) {
    for (int axis = 0; axis < rank; ++axis) {
      if (shape[axis] == 0) return false;
      (strides[axis] < 0 ? low : high) += (shape[axis] - 1) * strides[axis] * unit;
    }
    return true;
  }
};

// NumPy's and PyTorch's own arrays need no Python.
bool add_plain_span(nb::handle value, UsedSpan span, std::vector<UsedSpan>& spans) {
  const std::string_view type = Py_TYPE(value.ptr())->tp_name;
  if (Py_buffer view; type == "numpy.ndarray") {
    if (PyObject_GetBuffer(value.ptr(), &view, PyBUF_STRIDES) != 0) return PyErr_Clear(), false;
    span.low = reinterpret_cast<uint64_t>(view.buf);
    span.high = span.low + view.itemsize;
    if (view.readonly != 0) span.use &= ~kUsedToWrite;
    if (span.stretch(view.shape, view.strides, view.ndim, 1)) spans.push_back(span);
    PyBuffer_Release(&view);
    return true;
  }
  const DescribeTensor describe =
      type == "Tensor" || type == "Parameter" ? tensor_describer(value.type()) : nullptr;
  ExchangedTensor tensor{};
  if (describe == nullptr || describe(value.ptr(), &tensor) != 0) return PyErr_Clear(), false;
  if (tensor.bits % 8 != 0 || tensor.lanes != 1 || tensor.strides == nullptr) return false;
  span.on_device =
      tensor.device_type != ExchangedTensor::kCpu && tensor.device_type != ExchangedTensor::kPinned;
  span.low = reinterpret_cast<uint64_t>(tensor.data) + tensor.byte_offset;
  span.high = span.low + tensor.bits / 8;
  if (span.stretch(tensor.shape, tensor.strides, tensor.rank, tensor.bits / 8)) spans.push_back(span);
  return true;
}

nb::list written_memory(const nb::dict& arguments, const nb::dict& uses, const nb::callable& spans_of) {
  std::vector<UsedSpan> spans;
  for (const auto [name, use] : uses) {
    const nb::handle value = PyDict_GetItem(arguments.ptr(), name.ptr());
    if (!value || value.is_none() || PyLong_Check(value.ptr()) || PyFloat_Check(value.ptr())) continue;
    const UsedSpan span{.use = nb::cast<int>(use), .name = name};
    if (add_plain_span(value, span, spans)) continue;
    for (const nb::handle each : spans_of(value))
      spans.push_back({nb::cast<bool>(each[0]), nb::cast<uint64_t>(each[1]), nb::cast<uint64_t>(each[2]),
                       span.use, name});
  }
  std::ranges::sort(spans, {}, [](const UsedSpan& each) { return std::pair(each.on_device, each.low); });
  const auto overlap = [](const UsedSpan& one, const UsedSpan& other) {
    return one.on_device == other.on_device && one.low < other.high && other.low < one.high;
  };
  std::vector<UsedSpan> written;
  for (const UsedSpan& span : spans) {
    if ((span.use & kUsedToWrite) == 0 || span.low == span.high) continue;
    if (written.empty() || !overlap(written.back(), span)) written.push_back(span);
    written.back().high = std::max(written.back().high, span.high);
  }
  nb::list found;
  for (const UsedSpan& span : written) {
    const bool is_read = std::ranges::any_of(
        spans, [&](const UsedSpan& each) { return (each.use & kUsedToRead) != 0 && overlap(each, span); });
    found.append(nb::make_tuple(span.name, span.low, span.high - span.low, span.on_device, is_read));
  }
  return found;
}

}  // namespace

void bind_written_memory(nb::module_& module) {
  module.def("written_memory", &written_memory);
}

}  // namespace pkdb::python
