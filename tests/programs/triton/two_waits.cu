// One wait helper, inlined twice. ptxas moves both loops to the kernel's end, where their line is the same.
__device__ __forceinline__ void wait(unsigned barrier, unsigned phase) {
  asm volatile("{\n.reg .pred p;\nAGAIN:\nmbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;\n@!p bra.uni AGAIN;\n}" ::"r"(barrier), "r"(phase) : "memory");
}

__global__ void two_waits(int* out, unsigned phase) {
  __shared__ unsigned long long barriers[8];
  const auto base = static_cast<unsigned>(__cvta_generic_to_shared(barriers));
  wait(base + 0x10, phase);  // 0x10
  out[threadIdx.x] = 1;
  wait(base + 0x20, phase);  // 0x20
  out[threadIdx.x] = 2;
}
