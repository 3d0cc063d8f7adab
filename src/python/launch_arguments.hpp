// Describes a launch's Python arguments in the launch ring, keeping no reference to them.
#pragma once

#include <nanobind/nanobind.h>

#include <string_view>
#include <utility>
#include <vector>

#include "python/dlpack_exchange.hpp"
#include "ring/launch_ring.hpp"

namespace pkdb::python {

// The string's own UTF-8, which lives as long as it does; "?" if it has none.
std::string_view utf8_of(nanobind::handle text);

class ArgumentWriter {
 public:
  // Instances of `type` wrap an array: the first of `attributes` that one has.
  void look_inside(nanobind::type_object type, nanobind::tuple attributes);

  // For an instance of `type`, `describe` returns (address, dtype, shape, strides in bytes, on the device).
  void describe_with(nanobind::type_object type, nanobind::callable describe);

  // Never fails: what it cannot describe is entered as not recorded.
  void write(LaunchEntry& entry, std::string_view name, nanobind::handle value);

  // Whether every array so far has been a contiguous one of NumPy's.
  bool all_contiguous() const { return all_contiguous_; }

  // As `tp_traverse`.
  int traverse(visitproc visit, void* arg) const;

 private:
  bool describe(LaunchEntry& entry, std::string_view name, nanobind::handle value, int depth);
  void write_numpy(LaunchEntry& entry, std::string_view name, nanobind::handle array);
  void write_cupy(LaunchEntry& entry, std::string_view name, nanobind::handle array);
  void write_torch(LaunchEntry& entry, std::string_view name, nanobind::handle tensor);
  bool write_exchanged(LaunchEntry& entry, std::string_view name, nanobind::handle tensor);
  std::string_view dtype_of(nanobind::handle array);

  static nanobind::object interned(const char* name) {
    return nanobind::steal(PyUnicode_InternFromString(name));
  }

  std::vector<std::pair<nanobind::type_object, nanobind::tuple>> wrappers_;
  std::vector<std::pair<nanobind::type_object, nanobind::callable>> describers_;
  nanobind::dict dtype_names_;  // NumPy works a dtype's name out in Python, each time it is asked
  std::string last_dtype_;      // a tensor's
  int64_t last_element_size_ = 0;
  bool all_contiguous_ = true;
  nanobind::object plain_tensor_type_;  // torch.Tensor, once one has been seen
  DescribeTensor describe_tensor_ = nullptr;
  nanobind::object data_ = interned("data"), data_ptr_ = interned("data_ptr"), dtype_ = interned("dtype"),
                   element_size_ = interned("element_size"), is_cpu_ = interned("is_cpu"),
                   ptr_ = interned("ptr"), shape_ = interned("shape"), stride_ = interned("stride"),
                   strides_ = interned("strides");
};

// A tuple or list of integers, without allocating. Throws if it is anything else, or too long.
class SmallNumbers {
 public:
  explicit SmallNumbers(nanobind::handle sequence, int64_t factor = 1);
  SmallNumbers(std::span<const int64_t> numbers, int64_t factor);
  operator std::span<const int64_t>() const { return {numbers_, size_}; }

 private:
  static constexpr size_t kMost = 16;
  int64_t numbers_[kMost];
  size_t size_ = 0;
};

}  // namespace pkdb::python
