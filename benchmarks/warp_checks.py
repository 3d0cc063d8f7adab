"""What pkdb costs a Warp kernel: idle and under `--check bounds`, beside Warp's own debug mode.

    python benchmarks/warp_checks.py [cuda] [cpu-time]

Each figure is the best of several launches, with all that pkdb does round one. `empty` is a launch of one
iteration. On a busy machine, `cpu-time` counts the program's processor time in place of the time that passes.
"""

import json
import subprocess
import sys
import time

import warp as wp

wp.config.log_level = wp.LOG_WARNING
wp.config.enable_backward = False
wp.config.mode = "debug" if "debug" in sys.argv else "release"


@wp.kernel
def axpy(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = 0.5 * x[i] + 0.5 * y[i]


@wp.kernel
def stencil(u: wp.array2d[float], out: wp.array2d[float]):
    i, j = wp.tid()
    out[i + 1, j + 1] = 0.25 * (u[i, j + 1] + u[i + 2, j + 1] + u[i + 1, j] + u[i + 1, j + 2])


@wp.func
def pull(offset: wp.vec3) -> wp.vec3:
    distance = wp.sqrt(wp.length_sq(offset) + 0.01)
    return offset / (distance * distance * distance)


@wp.kernel
def pair_force(positions: wp.array[wp.vec3], forces: wp.array[wp.vec3]):
    i = wp.tid()
    total = wp.vec3()
    for j in range(i - 32, i):
        total += pull(positions[j] - positions[i])
    forces[i] = total


@wp.kernel
def deposit(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    wp.atomic_add(y, (i * 7) % 4096, x[i])


def measure():
    wp.set_device("cuda:0" if "cuda" in sys.argv else "cpu")
    side = 8192 if "cuda" in sys.argv else 2048
    x, y = wp.ones(side * side), wp.zeros(side * side)
    points = [wp.ones(x.size // 32, dtype=wp.vec3) for _ in range(2)]
    launches = {
        "empty": (axpy, 1, [x, y]),
        "axpy": (axpy, x.size, [x, y]),
        "stencil": (stencil, (side - 2, side - 2), [x.reshape((side, side)), y.reshape((side, side))]),
        "pair force": (pair_force, points[0].size, points),
        "atomic add": (deposit, x.size, [x, y]),
    }
    clock, seconds = time.process_time if "cpu-time" in sys.argv else time.perf_counter, {}
    for name, launch in launches.items():
        times = []
        for _ in range(200 if name == "empty" else 3 if "debug" in sys.argv else 8):  # The first compiles.
            start = clock()
            wp.launch(*launch)
            wp.synchronize_device()
            times.append(clock() - start)
        seconds[name] = min(times)
    print(json.dumps(seconds))


def times(*before, after=()):
    command = [sys.executable, *before, __file__, "measure", *sys.argv[1:], *after]
    return json.loads(
        subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1]
    )


def main():
    plain = times()
    others = {
        "idle": times("-m", "pkdb", "--batch"),
        "bounds": times("-m", "pkdb", "--batch", "--check", "bounds"),
        "bounds,nan": times("-m", "pkdb", "--batch", "--check", "bounds,nan"),
        "debug mode": times(after=["debug"]),
    }
    print(f"{'kernel':12}{'plain':>12}" + "".join(f"{title:>12}" for title in others))
    for name, seconds in plain.items():
        print(
            f"{name:12}{1e3 * seconds:9.3f} ms"
            + "".join(f"{each[name] / seconds:12.2f}" for each in others.values())
        )


if __name__ == "__main__":
    measure() if "measure" in sys.argv else main()
