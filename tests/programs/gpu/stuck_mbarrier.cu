// Never ends: the barrier expects three arrivals and gets one. Build with -O3 -lineinfo -arch=sm_90.
#include <sys/prctl.h>

#include <cstdio>

namespace stages {

__device__ __forceinline__ void await_stage(unsigned ready, unsigned phase) {
  unsigned done = 0;
  while (!done) {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }" : "=r"(done) : "r"(ready), "r"(phase) : "memory");  // wait
  }
}

template <int Phase>
__device__ __forceinline__ void consume(unsigned ready) {
  await_stage(ready, Phase);  // inner call
}

}  // namespace stages

__global__ void pipeline(int* out) {
  __shared__ unsigned long long barrier;
  const auto ready = static_cast<unsigned>(__cvta_generic_to_shared(&barrier));
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 3;" ::"r"(ready) : "memory");
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(ready) : "memory");
  }
  __syncthreads();
  stages::consume<0>(ready);  // outer call
  out[threadIdx.x] = 1;
}

int main() {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  int* out = nullptr;
  cudaMalloc(&out, 128 * sizeof(int));
  pipeline<<<1, 128>>>(out);
  const cudaError_t launched = cudaGetLastError();
  std::printf("launched: %s\n", cudaGetErrorString(launched));
  std::fflush(stdout);
  return launched != cudaSuccess || cudaDeviceSynchronize() != cudaSuccess;
}
