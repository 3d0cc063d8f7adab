"""What pkdb adds to a Triton launch, with a breakpoint in a kernel that is never launched.

    python benchmarks/triton_launch.py

On a GPU it times real launches. Without one it times Triton's own Python on a stand-in driver, with CPU
tensors; the added time is then still a fair figure, and the ratio is not. Needs PyTorch and Triton.
"""

import re
import subprocess
import sys
from pathlib import Path

from targets import in_turn, report

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from driver import line_of, run

PROGRAM = Path(__file__).resolve().parent / "programs" / "triton_busy.py"


def microseconds(output: str) -> float:
    return float(re.findall(r"microseconds ([\d.]+)", output)[0])


def plain() -> float:
    return microseconds(
        subprocess.run([sys.executable, PROGRAM], capture_output=True, text=True, check=True).stdout
    )


def under_pkdb() -> float:
    return microseconds(run(PROGRAM, commands=[f"break {line_of(PROGRAM, 'never launched')}", "run"]).output)


if __name__ == "__main__":
    report(
        "A Triton launch with three tensors and two scalars", *in_turn(under_pkdb, plain, runs=2), "us", 1.3
    )
