"""What a check costs in a CuTe DSL kernel, for the whole launch. Needs a Hopper GPU and PyTorch.

    python benchmarks/cute_checks.py [ROWS]

`race` and `init` get a sixteenth of the rows, so that their shadow memory fits.
"""

import shutil
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from driver import run

PROGRAM = Path(__file__).parent / "programs" / "cute_rows.py"


def report(name: str, output: str) -> None:
    print(name)
    print(
        *(f"  {line}" for line in output.splitlines() if line.endswith(" ms") or "not checked" in line),
        sep="\n",
    )


def main() -> None:
    rows = int(sys.argv[1]) if sys.argv[1:] else 1 << 17
    for size, all_checks in ((rows, ("bounds,nan",)), (rows // 16, ("race", "init"))):
        report(f"{size} rows, unchecked", run("--batch", PROGRAM, size).output)
        for checks in all_checks:
            report(f"{size} rows, --check {checks}", run("--batch", "--check", checks, PROGRAM, size).output)
    if shutil.which("compute-sanitizer"):
        command = ["compute-sanitizer", sys.executable, str(PROGRAM), str(rows)]
        report(
            f"{rows} rows, compute-sanitizer", subprocess.run(command, capture_output=True, text=True).stdout
        )


if __name__ == "__main__":
    main()
