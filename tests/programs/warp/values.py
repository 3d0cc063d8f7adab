"""Variables of each kind."""
from typing import Any

import numpy as np
import warp as wp
from place import device


@wp.struct
class Body:
    mass: float
    position: wp.vec3


@wp.struct
class World:
    bodies: wp.array[Body]
    gravity: wp.vec3


@wp.func
def scaled(value: Any, by: float):
    return value * by


def make(gain):
    @wp.kernel
    def kinds(world: World, frames: wp.array2d[wp.mat22], halves: wp.array[wp.float16], out: wp.array2d[wp.vec3]):
        i, j = wp.tid()
        body = world.bodies[i]
        force = scaled(world.gravity, body.mass)
        turn = wp.quat_identity()
        frame = frames[i, j]
        half = halves[j]
        row = frames[i]
        history = wp.zeros(3, dtype=int)
        state = wp.uint32(7)
        wp.randu(state)
        for k in range(3):  # unrolled
            if k == 1:
                continue  # skipped
            history[k] = 10 * k + j  # noted
        if i > 5:
            late = 1.0
        force[0] = gain
        out[i, j] = force + body.position + wp.vec3(frame[1, 0], float(history[2]), float(half))  # all
    return kinds


@wp.kernel
def tiles(a: wp.array2d[float], sums: wp.array[float]):
    i = wp.tid()
    block = wp.tile_load(a, shape=(2, 4), offset=(2 * i, 0))
    kept = wp.tile_load(a, shape=(2, 4), offset=(2 * i, 0), storage="shared")
    flipped = wp.tile_transpose(kept)
    wp.tile_store(sums, wp.tile_sum(block), offset=i)  # tiles


bodies = []
for number in range(2):
    bodies.append(Body())
    bodies[-1].mass, bodies[-1].position = number + 1.0, wp.vec3(number, 0.0, 0.0)
world = World()
world.bodies, world.gravity = wp.array(bodies, dtype=Body, device=device), wp.vec3(0.0, 0.0, -10.0)
frames = wp.array(np.arange(24).reshape(2, 3, 2, 2), dtype=wp.mat22, device=device)
halves = wp.array([0.5, 1.5, 2.5], dtype=wp.float16, device=device)
out = wp.zeros((2, 3), dtype=wp.vec3, device=device)
wp.launch(make(0.25), (2, 3), [world, frames, halves, out], device=device)
print("last", out.numpy()[1, 2].tolist())
a = wp.array(np.arange(16).reshape(4, 4), dtype=float, device=device)
sums = wp.zeros(2, device=device)
wp.launch_tiled(tiles, dim=2, inputs=[a, sums], block_dim=32, device=device)
print("sums", sums.numpy().tolist())
