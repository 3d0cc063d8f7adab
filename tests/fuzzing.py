"""Builds the targets of tests/fuzz with libFuzzer, AddressSanitizer and UBSan, and gives one a short run.

PKDB_FUZZ_SCALE multiplies the number of runs, and PKDB_FUZZ_SEED changes the mutations.
"""

import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import pytest
from pkdb.common import cache

ROOT = Path(__file__).resolve().parent.parent
# AddressSanitizer in older clangs cannot place its shadow round a program that is loaded just anywhere.
_FLAGS = ["-std=c++20", "-g1", "-no-pie", "-D_GLIBCXX_ASSERTIONS", f"-I{ROOT / 'src'}"]
_SANITIZERS = ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]

# With no clock and no address in its choices, a seed repeats a run. Looking for leaks runs an input twice.
_REPEATABLE = ["-reload=0", "-entropic=0", "-use_cmp=0", "-detect_leaks=0"]
# Piled up, mutations leave next to nothing that a strict reader gets far into.
_GENTLE = "-mutate_depth=1"

_SUPPORT = ["support/fd.cpp", "support/json.cpp", "support/sockets.cpp", "support/text.cpp"]
# What each target needs besides, as patterns inside src/.
_TARGETS = {
    "commands": [
        "cli/options.cpp",
        "engine/checks/check_settings.cpp",
        "engine/commands/syntax.cpp",
        "engine/live/tolerance.cpp",
        "engine/ranks/answers.cpp",
        "engine/settings.cpp",
        "support/launched_task.cpp",
    ],
    "dap": ["dap/framing.cpp", "dap/request.cpp"],
    "debuginfo": ["debuginfo/*.cpp"],
    "links": ["transport/mi_parser.cpp"],
}


def _build(folder: Path) -> None:
    """One unit and one program for all targets, since the libraries' headers are half of what each costs."""
    patterns = [*_SUPPORT, *(pattern for patterns in _TARGETS.values() for pattern in patterns)]
    unit = [f'#include "{path}"' for pattern in patterns for path in sorted((ROOT / "src").glob(pattern))]
    unit += [f'#include "{path}"' for path in sorted(ROOT.glob("tests/fuzz/*.cpp"))]
    subprocess.run([sys.executable, ROOT / "scripts/generate_protocol.py", folder], check=True)
    flags = [*_FLAGS, *_SANITIZERS, f"-I{folder}"]
    command = ["clang++", *flags, "-x", "c++", "-", "-lfmt", "-o", folder / "fuzzer"]
    subprocess.run(command, input="\n".join(unit), text=True, check=True)


@functools.cache
def _fuzzer() -> Path:
    patterns = ("src/**/*.?pp", "python/pkdb/protocol/*.py", "tests/fuzz/*.cpp", "tests/fuzzing.py")
    sources = [path for pattern in patterns for path in sorted(ROOT.glob(pattern))]
    return cache.entry("fuzzer", cache.key(*(path.read_bytes() for path in sources)), _build) / "fuzzer"


def fuzz(target: str, samples: Iterable[Path], runs: int, folder: Path, **variables: str) -> tuple[int, int]:
    """How many inputs the target accepted, and refused. A crash, hang or refused sample fails the test."""
    if shutil.which("clang++") is None:
        pytest.skip("clang++ is not installed")
    # The leak checker stops the process with ptrace, which many containers forbid.
    env = os.environ | {"ASAN_OPTIONS": "detect_leaks=0:max_allocation_size_mb=512"} | variables

    def tally(*arguments: object) -> tuple[int, int]:
        command = [_fuzzer(), f"-artifact_prefix={folder}/", *_REPEATABLE, _GENTLE, *arguments]
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", env=env | {"PKDB_FUZZ_TARGET": target}
        )
        assert done.returncode == 0, done.stderr
        accepted, refused = re.fullmatch(r"accepted (\d+), refused (\d+)\n", done.stdout).groups()
        return int(accepted), int(refused)

    corpus = Path(tempfile.mkdtemp(dir=folder))
    seeds = [shutil.copy(sample, corpus / str(number)) for number, sample in enumerate(samples)]
    assert tally(*seeds) == (len(seeds), 0)
    runs *= int(os.environ.get("PKDB_FUZZ_SCALE", "1"))
    return tally(f"-seed={os.environ.get('PKDB_FUZZ_SEED', '1')}", f"-runs={runs}", "-timeout=60", corpus)
