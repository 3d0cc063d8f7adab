"""Builds a target of tests/fuzz under AddressSanitizer and UBSan, and gives it a short, repeatable run.

PKDB_FUZZ_SCALE multiplies the number of runs, and PKDB_FUZZ_SEED changes the mutations.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_FLAGS = ["-std=c++20", "-g1", "-DFMT_HEADER_ONLY", "-D_GLIBCXX_ASSERTIONS", f"-I{ROOT / 'src'}"]
_SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def build(target: str, sources: Iterable[str], folder: Path) -> Path:
    """`sources` are patterns inside src/. They are compiled as one unit, which is much faster."""
    files = [path for pattern in sources for path in sorted((ROOT / "src").glob(pattern))]
    files += [ROOT / f"tests/fuzz/{target}.cpp", ROOT / "tests/fuzz/driver.cpp"]
    unit = folder / f"{target}.cpp"
    unit.write_text("".join(f'#include "{path}"\n' for path in files))
    compiler = shutil.which(os.environ.get("CXX", "g++")) or "c++"
    subprocess.run([compiler, *_FLAGS, *_SANITIZERS, unit, "-o", folder / target], check=True)
    return folder / target


def fuzz(program: Path, samples: Iterable[Path], runs: int, **variables: str) -> float:
    """The share of mutations that the target accepted. A crash, hang or refused sample fails the test."""
    runs *= int(os.environ.get("PKDB_FUZZ_SCALE", "1"))
    failure = program.with_suffix(".failure")
    command = [program, os.environ.get("PKDB_FUZZ_SEED", "1"), str(runs), failure, *samples]
    # The leak checker stops the process with ptrace, which many containers forbid.
    env = os.environ | {"ASAN_OPTIONS": "detect_leaks=0:max_allocation_size_mb=512"} | variables
    done = subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=env, timeout=60 + runs
    )
    assert done.returncode == 0, f"the input is in {failure}\n{done.stderr}"
    result = re.fullmatch(r"accepted (\d+) of \d+\n", done.stdout)
    assert result, done.stdout
    return int(result[1]) / runs
