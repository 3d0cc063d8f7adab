"""Never ends: the barrier expects 8192 bytes and the TMA load brings 4096. Needs a Hopper GPU."""
import torch
import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma


@gluon.jit
def load_tile(source, tile, loaded):
    mbarrier.expect(loaded, 8192)
    tma.async_copy_global_to_shared(source, [0, 0], loaded, tile)
    mbarrier.wait(loaded, 0)  # wait


@gluon.jit
def copy_tile(out, inp):
    shared: gl.constexpr = gl.NVMMASharedLayout(swizzle_byte_width=128, element_bitwidth=32, rank=2)
    blocked: gl.constexpr = gl.BlockedLayout([1, 1], [1, 32], [4, 1], [1, 0])
    source = tma.make_tensor_descriptor(inp, [32, 32], [32, 1], [32, 32], shared)
    tile = gl.allocate_shared_memory(gl.float32, [32, 32], shared)
    loaded = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(loaded, count=1)
    load_tile(source, tile, loaded)  # call
    mbarrier.invalidate(loaded)
    rows = gl.arange(0, 32, gl.SliceLayout(1, blocked))
    cols = gl.arange(0, 32, gl.SliceLayout(0, blocked))
    gl.store(out + rows[:, None] * 32 + cols[None, :], tile.load(blocked))


triton.set_allocator(lambda size, align, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
inp = torch.ones(32, 32, device="cuda")
out = torch.empty_like(inp)
copy_tile[(1,)](out, inp)  # launch
torch.cuda.synchronize()
