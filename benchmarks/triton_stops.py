"""What a step, a printed tile and a check cost in a Triton kernel. Needs a Hopper GPU and PyTorch.

    python benchmarks/triton_stops.py [ROWS]

A launch's time is less that of a launch of one program, which leaves out the talk with the debugger.
"""

import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from stops import timed

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from driver import PROGRAMS, Debugger, line_of, run

KERNELS = PROGRAMS / "triton/kernels.py"
PROGRAM = """
import sys, time
sys.path.insert(0, {folder!r})
import numpy as np
from device import host, tensor
import kernels

def seconds(rows):
    best = 1e9
    for _ in range(5):
        began = time.perf_counter()
        kernels.softmax[(rows,)](out, source, 1000, BLOCK=1024)
        host(out[0])
        best = min(best, time.perf_counter() - began)
    return best

if sys.argv[1] == "softmax":
    source, out = (tensor(np.ones(({rows}, 1000), np.float32)) for _ in range(2))
    print("milliseconds", 1e3 * (seconds({rows}) - seconds(1)))
else:
    c, a, b = (tensor(np.ones((256, 256), np.float16)) for _ in range(3))
    kernels.matmul[(2, 2)](c, a, b, 256, 256, 256, TILE=128, DEPTH=32)
"""


def at_a_stop(program: Path) -> None:
    pkdb = Debugger(program, "matmul")
    pkdb.answer()
    pkdb.send(f"tbreak {KERNELS}:{line_of(KERNELS, 'dot')}")
    print(f"to the first stop, with any build: {timed(pkdb, 'continue', 'breakpoint hit')[0]:.2f} s")
    pkdb.send("set print_elements 16384")
    steps, prints = [], []
    for _ in range(12):
        steps.append(timed(pkdb, "next", "matmul()")[0])
        prints.append(timed(pkdb, "print acc", "dtype=float32")[0])
    print(f"next: {statistics.median(steps):.3f} s")
    print(f"print all of a 128 x 128 tile: {statistics.median(prints):.3f} s")
    pkdb.finish()


def report(name: str, output: str) -> None:
    found = re.search(r"milliseconds (\S+)", output)
    assert found, output
    print(f"softmax, {name}: {float(found[1]):.2f} ms")


def main() -> None:
    rows = int(sys.argv[1]) if sys.argv[1:] else 1 << 18
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "timed.py")
        program.write_text(PROGRAM.format(folder=str(KERNELS.parent), rows=rows))
        at_a_stop(program)
        report("unchecked", run("--batch", program, "softmax").output)
        for checks in ("bounds", "nan", "bounds,nan,inf"):
            report(f"--check {checks}", run("--batch", "--check", checks, program, "softmax").output)
        if shutil.which("compute-sanitizer"):
            command = ["compute-sanitizer", sys.executable, str(program), "softmax"]
            report("compute-sanitizer", subprocess.run(command, capture_output=True, text=True).stdout)


if __name__ == "__main__":
    main()
