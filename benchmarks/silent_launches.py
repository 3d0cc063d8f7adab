"""What a condition that never holds, or a check that finds nothing, adds to a tiny launch.

    python benchmarks/silent_launches.py [openmp | cuda | triton] [stock]

`cuda` needs CuPy, and `triton` PyTorch and Triton. One session takes every case in turn, so each is set
beside the same launch under pkdb with nothing set. On a GPU that one is only queued.
"""

import re
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from driver import NO_DEBUGGER, Debugger, line_of

PROGRAM = Path(__file__).resolve().parent / "programs" / "small_launches.py"
MOST_FOR_A_CONDITION, MOST_FOR_A_CHECK = 50, 30  # microseconds


def main() -> None:
    kind = next((each for each in sys.argv[1:] if each != "stock"), "openmp")
    runtime = "stock" if "stock" in sys.argv else "embedded"
    line = line_of(PROGRAM, "in triton" if kind == "triton" else "in pykokkos")
    negative = "x.min() < 0" if kind == "triton" else "v[i] < 0"
    conditions = ["step == -1", "i == -1", negative, f"step >= 0 and {negative}"]
    cases = [(f"break {line} if {each}", MOST_FOR_A_CONDITION) for each in conditions]
    cases.append(("set check bounds,nan", MOST_FOR_A_CHECK))

    with tempfile.TemporaryDirectory() as folder:  # Stock builds into the current folder.
        pkdb = Debugger("--runtime", runtime, PROGRAM, kind, len(cases) + 1, env=NO_DEBUGGER, cwd=folder)
        pkdb.answer()
        pkdb.send("continue")

        def microseconds() -> float:
            output = pkdb.send("continue")
            found = re.search(r"microseconds (\S+)", output)
            assert found and "pkdb:" not in output and "slow" not in output, output
            return float(found[1])

        idle = microseconds()
        print(f"nothing set: {idle:.1f} us", flush=True)
        for number, (command, most) in enumerate(cases, 1):
            answer = pkdb.send(command)
            assert "***" not in answer, answer
            added = microseconds() - idle
            verdict = "met" if added <= most else "MISSED"
            print(f"{command}: {added:.1f} us more ({verdict}: at most {most})", flush=True)
            if command.startswith("break"):
                pkdb.send(f"clear {number}")
        print(pkdb.finish()[1].strip())


if __name__ == "__main__":
    main()
