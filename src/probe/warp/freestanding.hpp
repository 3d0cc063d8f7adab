// What the probes need of the C library. Warp's Clang and NVRTC have no system headers, so the adapter pastes
// pkdb's headers into the source without them (python/pkdb/languages/warp/building.py).
#pragma once

#define INT64_MIN LLONG_MIN
#define INT64_MAX LLONG_MAX

#if defined(__CUDACC__)

#define __builtin_memcpy memcpy
#define __builtin_fabsf fabsf
#define __builtin_fabs fabs
#define __FLT_MAX__ FLT_MAX

#else

struct timespec {
  long tv_sec;
  long tv_nsec;
};
extern "C" int nanosleep(const timespec*, timespec*);
extern "C" long syscall(long, ...);
extern "C" int fflush(void*);

namespace pkdb::probe {
inline double copysign(double size, double sign) {
  return __builtin_copysign(size, sign);
}
}  // namespace pkdb::probe

#define stdout nullptr
#if defined(__aarch64__)
#define SYS_gettid 178
#else
#define SYS_gettid 186
#endif
   // Warp's linker has no thread-local storage. Its kernels run on one thread, and variants one at a time.
#define __thread

#endif
