"""Correct Gluon kernels for Hopper, for the tests of debug variants."""
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma

async_load = getattr(tma, "async_load", tma.async_copy_global_to_shared)


@gluon.jit
def fetch(a, b, k, ready, a_tile, b_tile):
    mbarrier.expect(ready, a.block_type.nbytes + b.block_type.nbytes)
    async_load(a, [0, k], ready, a_tile)  # announced
    async_load(b, [k, 0], ready, b_tile)  # half issued


@gluon.jit
def pipeline(c, a, b, K, TILE: gl.constexpr):
    """One tile of a matrix product, through a ring of two buffers."""
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, TILE, 16])
    a_ring = gl.allocate_shared_memory(gl.float16, [2, TILE, TILE], a.layout)
    b_ring = gl.allocate_shared_memory(gl.float16, [2, TILE, TILE], b.layout)
    ready = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
    for slot in gl.static_range(2):
        mbarrier.init(ready.index(slot), count=1)
    fetch(a, b, 0, ready.index(0), a_ring.index(0), b_ring.index(0))  # first fetch
    acc = gl.zeros((TILE, TILE), gl.float32, layout)  # fetching
    for step in range(K // TILE):
        if (step + 1) * TILE < K:
            other = (step + 1) % 2
            fetch(a, b, (step + 1) * TILE, ready.index(other), a_ring.index(other), b_ring.index(other))
        a_tile, b_tile = a_ring.index(step % 2), b_ring.index(step % 2)
        mbarrier.wait(ready.index(step % 2), step // 2 % 2)
        pending = hopper.warpgroup_mma(a_tile, b_tile, acc, is_async=True)  # landed
        acc = hopper.warpgroup_mma_wait(0, deps=(pending,))  # multiplying
    rows = gl.arange(0, TILE, gl.SliceLayout(1, layout))  # multiplied
    cols = gl.arange(0, TILE, gl.SliceLayout(0, layout))
    gl.store(c + rows[:, None] * TILE + cols[None, :], acc)


@gluon.jit
def produce(source, buffer, full, empty, rounds, SIZE: gl.constexpr):
    lanes = gl.arange(0, SIZE, gl.BlockedLayout([1], [32], [1], [0]))
    for turn in range(rounds):
        piece = gl.load(source + turn * SIZE + lanes)
        mbarrier.wait(empty, turn % 2 ^ 1)  # loaded
        buffer.store(piece)
        mbarrier.arrive(full)  # handed over


@gluon.jit
def consume(out, buffer, full, empty, rounds, SIZE: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    total = gl.zeros((SIZE,), gl.float32, layout)
    for turn in range(rounds):
        mbarrier.wait(full, turn % 2)
        total += buffer.load(layout)  # received
        mbarrier.arrive(empty)
    gl.store(out + gl.arange(0, SIZE, layout), total)  # summed


@gluon.jit
def specialised(out, source, rounds, SIZE: gl.constexpr):
    """Sums the rows of `source`. One partition loads them, and another adds."""
    buffer = gl.allocate_shared_memory(gl.float32, [SIZE], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    full = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(full, count=1)
    mbarrier.init(empty, count=1)
    gl.warp_specialize(  # split
        [(consume, (out, buffer, full, empty, rounds, SIZE)), (produce, (source, buffer, full, empty, rounds, SIZE))],
        [1],
        [24],
    )
    mbarrier.invalidate(full)  # joined


@gluon.jit
def portable(out, source, n, SIZE: gl.constexpr, LANES: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([2, 1], [4, LANES // 4], [2, 2], [0, 1])
    rows = gl.arange(0, SIZE, gl.SliceLayout(1, layout))
    cols = gl.arange(0, SIZE, gl.SliceLayout(0, layout))
    tile = gl.load(source + rows[:, None] * n + cols[None, :])
    swizzled = gl.allocate_shared_memory(gl.float32, [SIZE, SIZE], gl.SwizzledSharedLayout(2, 1, 8, [1, 0]), tile)
    turned = swizzled.permute((1, 0)).load(layout)  # swizzled
    gl.store(out + rows[:, None] * n + cols[None, :], turned)  # turned
