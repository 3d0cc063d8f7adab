"""How long a diagnosis takes, through the real prompt.

    python benchmarks/diagnosis.py

The GPU's cases need a Hopper GPU, PyTorch and Triton, and are left out without them. Each figure is a median.
"""

import importlib.util
import lzma
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from driver import EXAMPLES, PROGRAMS, ROOT, Debugger, line_of, run

RUNS = 3
FAULTS = PROGRAMS / "kokkos" / "faults.py"


def seconds_to_diagnosis(line: int, hangs: bool, *arguments: object) -> float:
    """Runs to `line`. Times from going on to the fault, or from a Ctrl-C two seconds later to the hang."""
    pkdb = Debugger(*arguments)
    try:
        pkdb.answer()
        pkdb.send(f"tbreak {line}")
        pkdb.send("continue")
        pkdb.type("continue")
        if hangs:
            time.sleep(2)
            pkdb.interrupt()
        began = time.perf_counter()
        answer = pkdb.answer()
        assert ("kernel hang" if hangs else "kernel fault") in answer, answer
        return time.perf_counter() - began
    finally:
        pkdb.finish()
        pkdb.close()


def seconds_for_core() -> float:
    with tempfile.TemporaryDirectory() as folder:
        core = Path(folder, "core")
        core.write_bytes(lzma.decompress((ROOT / "tests/recordings/stuck_barrier.core.xz").read_bytes()))
        shutil.copy(ROOT / "tests/recordings/stuck_barrier.ptx", folder)
        began = time.perf_counter()
        assert run("core", core, "--batch").status == 124
        return time.perf_counter() - began


def main() -> None:
    timed, everywhere = seconds_to_diagnosis, PROGRAMS / "gpu" / "hang_everywhere.py"
    cases: dict[str, Callable[[], float]] = {
        "OpenMP, launch to fault": partial(timed, line_of(FAULTS, "gather"), False, FAULTS, "gather"),
        "OpenMP, Ctrl-C to hang": partial(timed, line_of(FAULTS, "launch spin"), True, FAULTS, "spin"),
    }
    if shutil.which("cuda-gdb"):
        cases["pkdb core, start to exit"] = seconds_for_core
    if Path("/dev/nvidiactl").exists() and importlib.util.find_spec("torch"):
        cases |= {
            "CUDA, Ctrl-C to hang": partial(timed, 28, True, EXAMPLES / "stuck_barrier.py"),
            "CUDA, every SM full": partial(timed, line_of(everywhere, "launch") + 1, True, everywhere),
            "CUDA, launch to fault": partial(timed, 23, False, EXAMPLES / "bad_gather.py"),
        }
    for name, case in cases.items():
        print(f"{name}: {statistics.median(case() for _ in range(RUNS)):.2f} s", flush=True)


if __name__ == "__main__":
    main()
