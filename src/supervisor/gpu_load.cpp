#include "supervisor/gpu_load.hpp"

#include <dlfcn.h>

namespace pkdb {
namespace {

// NVML's functions return 0 for success.
template <class... Arguments>
bool call_nvml(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  void* const function = library != nullptr ? dlsym(library, name) : nullptr;
  return function != nullptr && reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
}

}  // namespace

bool gpus_known_idle() {
  static const bool started = call_nvml("nvmlInit_v2");
  unsigned count = 0;
  if (!started || !call_nvml("nvmlDeviceGetCount_v2", &count)) return false;
  for (unsigned index = 0; index < count; ++index) {
    void* device = nullptr;
    struct {
      unsigned kernels;
      unsigned memory;
    } percent{};
    if (!call_nvml("nvmlDeviceGetHandleByIndex_v2", index, &device) ||
        !call_nvml("nvmlDeviceGetUtilizationRates", device, &percent) || percent.kernels != 0) {
      return false;
    }
  }
  return count > 0;
}

}  // namespace pkdb
