"""A value of every kind. Each element of `matrix` is its own offset."""
import dataclasses

import cutlass
import cutlass.cute as cute
from cutlass import BFloat16, Boolean, Float16, Float32, Int64, Uint8, Uint32
from cutlass.cute.runtime import from_dlpack

import torch


@dataclasses.dataclass
class Settings:
    name: str
    stages: int


class Kernels:
    def __init__(self):
        self.settings = Settings("tile", 3)

    @cute.kernel
    def show(self, matrix: cute.Tensor, out: cute.Tensor, dtype: cutlass.Constexpr):
        thread, _, _ = cute.arch.thread_idx()
        wide, wrapped, byte = Int64(thread) << 40, Uint32(0) - Uint32(thread), Uint8(thread + 200)
        half, brain, odd = Float16(thread) / 4, BFloat16(thread), thread % 2 == 1
        shape, layout = matrix.shape, cute.make_layout((thread + 1, (2, 3)))
        tiles = cute.zipped_divide(matrix, (2, 4))
        tile = cute.local_tile(matrix, (2, 4), (thread % 4, 1))
        places = cute.local_tile(cute.make_identity_tensor(shape), (2, 4), (thread % 4, 1))
        registers = cute.make_rmem_tensor(cute.make_layout((2, 4), stride=(4, 1)), Float32)
        registers.store(tile.load())
        doubled = registers.load() * 2
        narrow, large = doubled.to(dtype), doubled > 50
        flags = cute.make_rmem_tensor(2, Boolean)
        flags[0], flags[1] = odd, True
        shared = cutlass.memory.SmemAllocator()
        plain_layout = cute.make_layout((8, 8), stride=(8, 1))
        by_layout = shared.allocate_tensor(Float32, cute.make_composed_layout(cute.make_swizzle(2, 0, 3), 0, plain_layout))
        by_pointer = shared.allocate_tensor(Float32, plain_layout, 1024, swizzle=cute.make_swizzle(1, 4, 3))
        if thread < 8:
            for column in range(8):
                by_layout[thread, column] = matrix[thread, column]
                by_pointer[thread, column] = matrix[thread, column]
        cute.arch.barrier()
        out[thread] = registers[1, 2] + by_layout[3, 1] + by_pointer[5, 6]  # all assigned

    @cute.jit
    def __call__(self, matrix, out):
        self.show(matrix, out, BFloat16).launch(grid=(1, 1, 1), block=(32, 1, 1))


matrix = torch.tensor([[8.0 * row + column for column in range(8)] for row in range(8)], device="cuda")
out = torch.zeros(32, device="cuda")
Kernels()(from_dlpack(matrix).mark_layout_dynamic(), from_dlpack(out))
print("out", out.tolist()[1:3])
