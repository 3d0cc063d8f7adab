// DLPack's C exchange table (version 1.2 on), through which PyTorch describes a tensor without any Python
// call.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>

namespace pkdb::python {

struct ExchangedTensor {
  static constexpr int32_t kCpu = 1;
  static constexpr int32_t kPinned = 3;

  void* data;
  int32_t device_type;
  int32_t device_id;
  int32_t rank;
  uint8_t dtype_code;
  uint8_t bits;
  uint16_t lanes;
  const int64_t* shape;
  const int64_t* strides;  // in elements
  uint64_t byte_offset;
};

// Returns 0, or sets a Python error.
using DescribeTensor = int (*)(void* tensor, ExchangedTensor* out);

// Null if the type has no table that is known here.
inline DescribeTensor tensor_describer(nanobind::handle type) {
  struct Table {
    uint32_t major;
    uint32_t minor;
    const void* older;
    void* unused[3];
    DescribeTensor describe;
  };
  constexpr const char* kName = "dlpack_exchange_api";
  const nanobind::object capsule = nanobind::getattr(type, "__dlpack_c_exchange_api__", nanobind::none());
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
  const auto* table = static_cast<const Table*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  return table->major == 1 ? table->describe : nullptr;
}

}  // namespace pkdb::python
