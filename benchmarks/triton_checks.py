"""What a check costs in a Triton kernel. Needs a Hopper GPU and PyTorch.

    python benchmarks/triton_stops.py [ROWS]

A launch's time is less that of a launch of one program, which leaves out what pkdb does round it.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from driver import PROGRAMS, run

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

source, out = (tensor(np.ones(({rows}, 1000), np.float32)) for _ in range(2))
print("milliseconds", 1e3 * (seconds({rows}) - seconds(1)))
"""


def report(name: str, output: str) -> None:
    found = re.search(r"milliseconds (\S+)", output)
    assert found, output
    print(f"softmax, {name}: {float(found[1]):.2f} ms")


def main() -> None:
    rows = int(sys.argv[1]) if sys.argv[1:] else 1 << 18
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "timed.py")
        program.write_text(PROGRAM.format(folder=str(KERNELS.parent), rows=rows))
        report("unchecked", run("--batch", program).output)
        for checks in ("bounds", "nan", "bounds,nan,inf"):
            report(f"--check {checks}", run("--batch", "--check", checks, program).output)
        if shutil.which("compute-sanitizer"):
            command = ["compute-sanitizer", sys.executable, str(program)]
            report("compute-sanitizer", subprocess.run(command, capture_output=True, text=True).stdout)


if __name__ == "__main__":
    main()
