"""What pkdb costs a Numba program, idle and with checks, beside Numba's own `boundscheck`.

python benchmarks/numba_calls.py
"""

import json
import os
import subprocess
import sys
import time
import timeit


def measure():
    import numpy as np
    from numba import njit, prange

    @njit
    def tiny(a, b):
        return a + b

    @njit
    def multiply(a, b, out):
        for i in range(len(a)):
            for j in range(b.shape[1]):
                total = 0.0
                for k in range(len(b)):
                    total += a[i, k] * b[k, j]
                out[i, j] = total

    @njit(parallel=True)
    def smooth(grid, out):
        for i in prange(1, len(grid) - 1):
            for j in range(1, grid.shape[1] - 1):
                out[i, j] = 0.25 * (grid[i - 1, j] + grid[i + 1, j] + grid[i, j - 1] + grid[i, j + 1])

    @njit(parallel=True)
    def gather(table, picks, out):
        for i in prange(len(picks)):
            out[i] = table[picks[i]]

    random = np.random.default_rng(0)
    square, grid, picks = random.random((256, 256)), random.random((2048, 2048)), random.permutation(1 << 22)
    product, out = np.zeros_like(square), np.zeros_like(grid)
    cases = {
        "a tiny call": (lambda: tiny(1, 2), 2_000 if sys.argv[2:] else 1_000_000),
        "matrix product": (lambda: multiply(square, square, product), 3),
        "stencil": (lambda: smooth(grid, out), 5),
        "gather": (lambda: gather(grid.ravel(), picks, out.ravel()), 3),
    }
    timer = time.process_time if os.environ.get("CPU_TIME") else time.perf_counter
    best = {
        name: min(timeit.repeat(call, number=count, repeat=6, timer=timer)) / count
        for name, (call, count) in cases.items()
    }
    print("seconds", json.dumps(best))


def main():
    pkdb = ["-m", "pkdb", "--batch"]
    ways = {
        "plain": ([__file__, "measure"], {}),
        "boundscheck": ([__file__, "measure"], {"NUMBA_BOUNDSCHECK": "1"}),
        "pkdb, idle": ([*pkdb, __file__, "measure"], {}),
        "--check bounds": ([*pkdb, "--check", "bounds", __file__, "measure", "few"], {}),
        "--check bounds,nan": ([*pkdb, "--check", "bounds,nan", __file__, "measure", "few"], {}),
    }
    plain = None
    for way, (arguments, environment) in ways.items():
        output = subprocess.check_output(
            [sys.executable, *arguments], env=os.environ | environment, text=True
        )
        seconds = json.loads(output.partition("seconds ")[2].splitlines()[0])
        plain = plain or seconds
        cells = (f"{name} {1e6 * each:.3f} us ({each / plain[name]:.2f}x)" for name, each in seconds.items())
        print(f"{way:20}", ", ".join(cells), flush=True)


if __name__ == "__main__":
    measure() if sys.argv[1:2] == ["measure"] else main()
