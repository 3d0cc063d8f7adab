"""Times a kernel that scales rows of 1,024 floats: into another tensor, in place, and on a single row."""

import sys
import time

import cutlass.cute as cute
import torch
from cutlass.cute.runtime import from_dlpack


@cute.kernel
def scale(source: cute.Tensor, target: cute.Tensor):
    thread, _, _ = cute.arch.thread_idx()
    row, _, _ = cute.arch.block_idx()
    given, result = (cute.local_tile(each, (1, 8), (row, thread)) for each in (source, target))
    result.store(given.load() * 0.5 + 1.0)


@cute.jit
def launch(source: cute.Tensor, target: cute.Tensor):
    scale(source, target).launch(grid=(source.shape[0], 1, 1), block=(128, 1, 1))


source, target = (torch.zeros(int(sys.argv[1]), 1024, device="cuda") for _ in range(2))
cases = {"apart": (source, target), "in place": (source, source), "one row": (source[:1], target[:1])}
for name, tensors in cases.items():
    given = [from_dlpack(each, 16) for each in tensors]
    compiled, times = cute.compile(launch, *given), []
    for _ in range(6):
        began = time.perf_counter()
        compiled(*given)
        if hasattr(torch, "cuda"):  # not on the simulator
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    print(f"{name}: {1e3 * min(times):.3f} ms")
