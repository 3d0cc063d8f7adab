// Never ends: warps 0 to 2 wait at a block barrier, and warp 3 polls for a flag that they set after it.
// Build with -O3 -lineinfo -arch=sm_90.
#include <sys/prctl.h>

#include <cstdio>

__device__ __forceinline__ void meet() {
  __syncthreads();  // wait
}

__device__ __forceinline__ void publish(volatile int* flag) {
  meet();  // inner call
  *flag = 1;
}

__device__ __forceinline__ void poll(volatile int* flag) {
  while (*flag == 0) continue;  // spin
}

__global__ void exchange(int* flag) {
  if (threadIdx.x < 96) {
    publish(flag);  // outer call
  } else {
    poll(flag);  // poll
  }
}

int main() {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  int* flag = nullptr;
  cudaMalloc(&flag, sizeof(int));
  cudaMemset(flag, 0, sizeof(int));
  exchange<<<1, 128>>>(flag);
  const cudaError_t launched = cudaGetLastError();
  std::printf("launched: %s\n", cudaGetErrorString(launched));
  std::fflush(stdout);
  return launched != cudaSuccess || cudaDeviceSynchronize() != cudaSuccess;
}
