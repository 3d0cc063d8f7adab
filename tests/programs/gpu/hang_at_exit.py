"""The script ends on a launch that never does, with no synchronise. Needs a Hopper GPU."""
import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier


@gluon.jit
def await_stage(ready):
    mbarrier.wait(ready, 0)  # wait


@gluon.jit
def pipeline():
    ready = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(ready, count=3)
    mbarrier.arrive(ready, count=1)
    await_stage(ready)  # call
    mbarrier.invalidate(ready)


torch.cuda.init()
pipeline[(1,)]()  # launch
