// Several kernels in one cubin, each at address 0 of its own section, with every kind of function name.
#include <cuda_fp16.h>

namespace {
__device__ __forceinline__ float hidden(const float* in, int i) { return in[i] * in[i + 7]; }
}  // namespace

static __device__ __forceinline__ float internal(const float* in, int i) { return hidden(in, i) + in[0]; }

__device__ __noinline__ float apart(const float* in) { return internal(in, threadIdx.x); }

struct Scale {
  float by;
  __device__ float operator()(float x) const { return x * by; }
};

template <class T, int N>
__global__ void scaled(T* out, const float* in, Scale scale) {
  for (int i = 0; i < N; ++i) out[threadIdx.x * N + i] = scale(internal(in, i + threadIdx.x));
}
template __global__ void scaled<float, 2>(float*, const float*, Scale);
template __global__ void scaled<__half, 3>(__half*, const float*, Scale);

extern "C" __global__ void calling(float* out, const float* in) { atomicAdd(out, apart(in) + internal(in, 3)); }
