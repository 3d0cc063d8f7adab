"""What the check of PyTorch's own operations costs a training step, beside `detect_anomaly`.

python benchmarks/operations.py [cpu | cuda]
"""

import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from driver import PKDB, run_command

PROGRAM = Path(__file__).resolve().parent / "programs" / "training_step.py"


def step(command: list[str], device: str, way: str) -> tuple[float, str]:
    """The median milliseconds, and the last loss."""
    result = run_command([*command, str(PROGRAM), device, way])
    found = re.search(r"milliseconds (\S+) loss (\S+)", result.output)
    assert found and result.status == 0, result.output
    return float(found[1]), found[2]


def main() -> None:
    device = sys.argv[1] if sys.argv[1:] else "cpu"
    plain, loss = step([sys.executable], device, "plain")
    print(f"plain: {plain:.2f} ms, loss {loss}")
    for name, command, way in [
        ("--check nan", [*PKDB, "--batch", "--check", "nan"], "plain"),
        ("detect_anomaly", [sys.executable], "anomaly"),
    ]:
        time, loss = step(command, device, way)
        print(f"{name}: {time:.2f} ms, {time / plain:.2f} times, loss {loss}")


if __name__ == "__main__":
    main()
