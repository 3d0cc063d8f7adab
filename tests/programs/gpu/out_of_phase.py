"""Never ends: the producer's first wait for an empty slot should be on phase 1. Needs a Hopper GPU."""
import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier


@gluon.jit
def acquire(barrier, phase):
    mbarrier.wait(barrier, phase)  # wait


@gluon.jit
def producer(slot, empty, full, steps):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [1], [0])
    for step in range(steps):
        acquire(empty, step & 1)  # producer
        slot.store(gl.full([128], step, gl.int32, layout))
        mbarrier.arrive(full, count=1)


@gluon.jit
def consumer(out, slot, empty, full, steps):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    total = gl.zeros([128], gl.int32, layout)
    for step in range(steps):
        acquire(full, step & 1)  # consumer
        total += slot.load(layout)
        mbarrier.arrive(empty, count=1)
    gl.store(out + gl.arange(0, 128, layout), total)


@gluon.jit
def hand_over(out, steps):
    slot = gl.allocate_shared_memory(gl.int32, [128], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    empty = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    full = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(empty, count=1)
    mbarrier.init(full, count=1)
    gl.warp_specialize([(consumer, (out, slot, empty, full, steps)), (producer, (slot, empty, full, steps))], [1], [24])  # fork
    mbarrier.invalidate(empty)
    mbarrier.invalidate(full)


out = torch.zeros(128, dtype=torch.int32, device="cuda")
hand_over[(1,)](out, 8)  # launch
torch.cuda.synchronize()
