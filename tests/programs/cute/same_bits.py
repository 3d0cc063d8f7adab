"""A chaotic map, whose products reach their sums through a register tensor and round a loop."""
import cutlass
import cutlass.cute as cute
from cutlass import Float32
from cutlass.cute.runtime import from_dlpack

import torch


@cute.kernel
def logistic(states: cute.Tensor, history: cute.Tensor):
    thread, _, _ = cute.arch.thread_idx()
    kept = cute.make_rmem_tensor(1, Float32)
    state = states[thread]
    for step in cutlass.range_constexpr(2):
        kept[0] = state * state
        history[thread, step] = state  # noted
        state = 3.9 * (state - kept[0])  # mapped
    states[thread] = state


@cute.jit
def launch(states: cute.Tensor, history: cute.Tensor):
    logistic(states, history).launch(grid=(1, 1, 1), block=(4, 1, 1))


states = torch.tensor([0.1, 0.2, 0.3, 0.4], device="cuda")
history = torch.zeros(4, 2, device="cuda")
compiled = cute.compile(launch, from_dlpack(states), from_dlpack(history))
for _ in range(30):  # compiled
    compiled(from_dlpack(states), from_dlpack(history))
print("states", states.tolist())
