"""Tiny launches among many host objects. Arguments: "openmp", "cuda" or "triton", and a number of rounds.

Each round starts at a prompt, and prints the time of one launch in its fastest batch.
"""

import sys
import time

import numpy as np
import pykokkos as pk

KIND, ROUNDS = sys.argv[1], int(sys.argv[2])
SIZE, BATCHES, LAUNCHES = 64, 30, 50


@pk.workunit
def touch(i: int, v: pk.View1D[float]):
    v[i] += 1.0  # in pykokkos


class Particle:
    def __init__(self, number):
        self.number, self.place, self.label = number, [0.5 * number] * 3, f"particle {number}"


globals().update({f"cell{cell}": [Particle(each) for each in range(200)] for cell in range(50)})
neighbours = {number: number + 1 for number in range(100_000)}

if KIND == "triton":
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def touch_tile(v, SIZE: tl.constexpr):
        i = tl.program_id(0)
        lanes = v + i * SIZE + tl.arange(0, SIZE)
        x = tl.load(lanes)
        tl.store(lanes, x + 1.0)  # in triton

    values, wait = torch.zeros(SIZE, device="cuda"), torch.cuda.synchronize

    def launch():
        touch_tile[(1,)](values, SIZE=SIZE)

else:
    values, wait = np.zeros(SIZE), int
    if KIND == "cuda":
        import cupy

        pk.set_default_space(pk.ExecutionSpace.Cuda)
        values, wait = cupy.zeros(SIZE), cupy.cuda.runtime.deviceSynchronize

    def launch():
        pk.parallel_for(SIZE, touch, v=values)


def batch():
    began = time.perf_counter()
    for step in range(LAUNCHES):  # noqa: B007 (conditions read it)
        launch()
    wait()
    return (time.perf_counter() - began) / LAUNCHES


for _ in range(ROUNDS):
    breakpoint()
    print("microseconds", 1e6 * min(batch() for _ in range(BATCHES)))
breakpoint()
