"""What a kernel stop costs on a GPU, through the real prompt. Needs CuPy, PyTorch and Triton.

python benchmarks/parking.py
"""

import statistics
import tempfile
from pathlib import Path

from stops import timed
from triton_stops import KERNELS

from driver import NO_DEBUGGER, Debugger, line_of  # isort: skip

LAUNCHES = 6
KOKKOS = f"""
import cupy, pykokkos as pk

@pk.workunit
def count(i: int, v: pk.View1D[float]):
    for k in range(50):
        v[i] += 1.0  # dot

pk.set_default_space(pk.ExecutionSpace.Cuda)
v = cupy.zeros(1 << 20)
for _ in range({LAUNCHES}):
    pk.parallel_for(len(v), count, v=v)  # launch
"""
TRITON = f"""
import sys
sys.path.insert(0, {str(KERNELS.parent)!r})
import numpy as np
from device import tensor
import kernels

c, a, b = (tensor(np.ones((256, 2048), np.float16)) for _ in range(3))
for _ in range({LAUNCHES}):
    kernels.matmul[(2, 2)](c, a, b, 256, 256, 2048, TILE=128, DEPTH=32)  # launch
"""


def measure(name: str, program: Path, kernels: Path, commands: list[tuple[str, str]]) -> None:
    """The first launch builds the variant, and is left out."""
    pkdb = Debugger(program, env=NO_DEBUGGER)
    pkdb.answer()
    pkdb.send(f"break {line_of(program, 'launch')}")
    seconds: dict[str, list[float]] = {}
    for launch in range(LAUNCHES):
        pkdb.send("continue")
        pkdb.send(f"tbreak {kernels}:{line_of(kernels, 'dot')}")
        taken = [("from the launch to its prompt", timed(pkdb, "continue", "breakpoint hit")[0])]
        taken += [
            (command, timed(pkdb, command, expected)[0]) for _ in range(10) for command, expected in commands
        ]
        for what, each in taken if launch > 0 else ():
            seconds.setdefault(what, []).append(each)
    pkdb.finish()
    for what, all_taken in seconds.items():
        print(f"{name}, {what}: {1e3 * statistics.median(all_taken):.2f} ms")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        kokkos, triton = Path(folder, "in_kokkos.py"), Path(folder, "in_triton.py")
        kokkos.write_text(KOKKOS)
        triton.write_text(TRITON)
        measure("PyKokkos", kokkos, kokkos, [("next", "count()")])
        whole = [("set print_elements 16384", ""), ("print acc", "float32"), ("set print_elements 128", "")]
        measure("Triton", triton, KERNELS, [("next", "matmul()"), ("p acc", "float32"), *whole])


if __name__ == "__main__":
    main()
