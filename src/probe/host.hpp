// The function through which the agent gives a kernel's library its control block.
#pragma once

#include "probe/platform.hpp"

namespace pkdb::probe {

enum Placement : int { kOnHost, kOnGpu, kOuter };

static inline bool point_device_at([[maybe_unused]] Control* control) {
#if defined(__HIPCC__)
  return hipDeviceSynchronize() == 0 &&
         hipMemcpyToSymbol(HIP_SYMBOL(device_control), &control, sizeof(void*)) == 0 &&
         hipDeviceSynchronize() == 0;
#elif defined(__CUDACC__)
  return cudaDeviceSynchronize() == 0 && cudaMemcpyToSymbol(device_control, &control, sizeof(void*)) == 0 &&
         cudaDeviceSynchronize() == 0;
#else
  return false;
#endif
}

}  // namespace pkdb::probe

// `placement` is a Placement: a CPU kernel, a GPU kernel, or PKDB_ENTER_OUTER code. With a null block the
// probes do nothing. For a GPU kernel it waits for the device, and returns false if that has failed.
extern "C" __attribute__((visibility("default"), used)) inline bool pkdb_probe_use(int placement,
                                                                                   void* block) {
  using namespace pkdb::probe;
  if (placement == kOnGpu) return point_device_at(static_cast<Control*>(block));
  (placement == kOuter ? outer_control : host_control) = static_cast<Control*>(block);
  return true;
}
