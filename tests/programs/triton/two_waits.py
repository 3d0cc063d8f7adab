"""Waits twice through one helper, so `pkdb inline` has to mend the line table. Needs a Hopper GPU."""
import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier


@gluon.jit
def meet(barrier, phase):
    mbarrier.arrive(barrier, count=1)
    mbarrier.wait(barrier, phase)


@gluon.jit
def twice(out):
    barrier = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(barrier, count=1)
    meet(barrier, 0)
    meet(barrier, 1)
    gl.store(out, 224)


out = torch.zeros(1, dtype=torch.int32, device="cuda")
twice[(1,)](out, num_warps=1)
print(out.item())
