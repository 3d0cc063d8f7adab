"""Builds the targets of tests/fuzz under AddressSanitizer and UBSan, and gives one a short, repeatable run.

PKDB_FUZZ_SCALE multiplies the number of runs, and PKDB_FUZZ_SEED changes the mutations.
"""

import functools
import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from pkdb.common import cache

ROOT = Path(__file__).resolve().parent.parent
_FLAGS = ["-std=c++20", "-g1", "-D_GLIBCXX_ASSERTIONS", f"-I{ROOT / 'src'}"]
_SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]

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
    for name in _TARGETS:
        unit += [
            f"#define LLVMFuzzerTestOneInput fuzz_{name}",
            f'#include "{ROOT}/tests/fuzz/{name}.cpp"',
            "#undef LLVMFuzzerTestOneInput",
        ]
    unit += [
        f'#include "{ROOT}/tests/fuzz/driver.cpp"',
        'extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {',
        '  static const std::string target = std::getenv("PKDB_FUZZ_TARGET");',
        *(f'  if (target == "{name}") return fuzz_{name}(data, size);' for name in _TARGETS),
        "  std::abort();",
        "}",
    ]
    compiler = shutil.which(os.environ.get("CXX", "g++")) or "c++"
    command = [compiler, *_FLAGS, *_SANITIZERS, "-x", "c++", "-", "-lfmt", "-o", folder / "fuzzer"]
    subprocess.run(command, input="\n".join(unit), text=True, check=True)


@functools.cache
def _fuzzer() -> Path:
    sources = [*sorted(ROOT.glob("src/**/*.?pp")), *sorted(ROOT.glob("tests/fuzz/*.cpp")), Path(__file__)]
    return cache.entry("fuzzer", cache.key(*(path.read_bytes() for path in sources)), _build) / "fuzzer"


def fuzz(target: str, samples: Iterable[Path], runs: int, folder: Path, **variables: str) -> float:
    """The share of mutations that the target accepted. A crash, hang or refused sample fails the test."""
    runs *= int(os.environ.get("PKDB_FUZZ_SCALE", "1"))
    failure = folder / f"{target}.failure"
    command = [_fuzzer(), os.environ.get("PKDB_FUZZ_SEED", "1"), str(runs), failure, *samples]
    # The leak checker stops the process with ptrace, which many containers forbid.
    env = os.environ | {"ASAN_OPTIONS": "detect_leaks=0:max_allocation_size_mb=512"} | variables
    env["PKDB_FUZZ_TARGET"] = target
    done = subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=env, timeout=60 + runs
    )
    assert done.returncode == 0, f"the input is in {failure}\n{done.stderr}"
    result = re.fullmatch(r"accepted (\d+) of \d+\n", done.stdout)
    assert result, done.stdout
    return int(result[1]) / runs
