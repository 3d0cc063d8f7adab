"""A CuPy RawKernel, which belongs to no adapter, reads far outside its table. Needs a GPU."""
import cupy

SOURCE = r"""
__device__ __forceinline__ float look_up(const float* table, long long index) {
  return table[index];
}

extern "C" __global__ void raw_gather(float* out, const float* table, const long long* ids) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = look_up(table, ids[i]);
}
"""

raw_gather = cupy.RawKernel(SOURCE, "raw_gather", options=("-lineinfo",))
ids = cupy.arange(4096, dtype=cupy.int64)
ids[3000] = 1 << 40
table = cupy.ones(4096, dtype=cupy.float32)
out = cupy.empty_like(table)
raw_gather((16,), (256,), (out, table, ids))  # launch
print(out.sum().item())
