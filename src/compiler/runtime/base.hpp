// Numbers, and what differs between the CPU and a GPU in straight-line code.
//
// No standard header is included, here or anywhere in this folder: parsing them would take longer than
// compiling the kernel. Library functions are reached through builtins, or declared under names of our own so
// that they cannot clash with a header that a debug variant includes.
#pragma once

#if defined(__HIPCC__)
#include <hip/hip_runtime.h>
#define PKRT_HIP 1
#endif

#if defined(__HIPCC__) || defined(__CUDACC__)
#define PKRT_GPU 1
#define PKRT_KERNEL_CODE __device__
#define PKRT_ACCESSOR __host__ __device__ __forceinline__
#define PKRT_MATH(name) ::name
#else
#define PKRT_KERNEL_CODE
#define PKRT_ACCESSOR __attribute__((always_inline)) inline
#define PKRT_MATH(name) __builtin_##name
#endif

namespace pkrt {

using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned;
using uint64 = unsigned long;
using float32 = float;
using float64 = double;

constexpr double kInfinity = __builtin_huge_val();
constexpr double kNan = __builtin_nan("");

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;
template <class T>
constexpr bool kReal = kSame<T, float> || kSame<T, double>;

template <class To, class From>
PKRT_ACCESSOR To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  union {
    From from;
    To to;
  } both{from};
  return both.to;
}

template <class T>
PKRT_ACCESSOR T least(T a, T b) {
  return b < a ? b : a;
}

template <class T>
PKRT_ACCESSOR T greatest(T a, T b) {
  return a < b ? b : a;
}

template <class T>
PKRT_ACCESSOR T magnitude(T x) {
  return x < 0 ? -x : x;
}

// A GPU's pow is not exact even for squares.
template <class T>
PKRT_ACCESSOR T squared(T x) {
  return x * x;
}

// The test of a loop whose step has no known sign.
template <class Index, class End, class Step>
PKRT_ACCESSOR bool before(Index index, End end, Step step) {
  return step < 0 ? index > end : index < end;
}

struct Span {
  int64 begin;
  int64 end;
};

// One of `parts` contiguous pieces, as OpenMP's static schedule cuts them.
PKRT_ACCESSOR Span piece(Span whole, int part, int parts) {
  const int64 count = greatest<int64>(whole.end - whole.begin, 0);
  const int64 each = count / parts;
  const int64 extra = count % parts;
  const int64 begin = whole.begin + each * part + least<int64>(part, extra);
  return {begin, begin + each + (part < extra ? 1 : 0)};
}

#ifdef PKRT_GPU
template <class... Values>
__device__ void print(const char* format, Values... values) {
  printf(format, values...);
}
#else
int flush_stream(void* stream) __asm__("fflush");

// Flushed at once, so that the text is out before a stop or a crash.
template <class... Values>
void print(const char* format, Values... values) {
  __builtin_printf(format, values...);
  flush_stream(nullptr);
}
#endif

}  // namespace pkrt
