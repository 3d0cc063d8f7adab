"""Runs `pkdb lines`, `pkdb inline` and NVIDIA's own tools for the tests of GPU debug information."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parent
PKDB = [sys.executable, "-m", "pkdb"]

Frame = tuple[str, str, int]  # function, base name of the file, line

# PKDB_OTHER_TRITON names a folder from `pip install --target FOLDER triton`, to test a second release too.
OTHER_TRITON = os.environ.get("PKDB_OTHER_TRITON")
TRITONS = [
    pytest.param(
        None,
        id="installed",
        marks=pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="Triton is not installed"),
    ),
    *([pytest.param(OTHER_TRITON, id="other")] if OTHER_TRITON else []),
]


def environment(folder: Path, triton: str | None = None) -> dict[str, str]:
    """Keeps every cache inside `folder`."""
    path = filter(None, [triton, *os.environ.get("PYTHONPATH", "").split(os.pathsep)])
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, path)),
        "TRITON_CACHE_DIR": str(folder / "triton-cache"),
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor-cache"),
        "PKDB_CACHE_DIR": str(folder / "pkdb-cache"),
    }


def run(*command: object, status: int = 0, **options: object) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, errors="replace", **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def lines(*arguments: object, **options: object) -> subprocess.CompletedProcess[str]:
    return run(*PKDB, "lines", *arguments, **options)


def stacks_of(listing: str) -> list[dict[int, list[Frame]]]:
    """From the output of `pkdb lines`: for each kernel, the stack of every instruction."""
    kernels: list[dict[int, list[Frame]]] = []
    for line in listing.splitlines():
        if found := re.fullmatch(r"(0x\w+)-(0x\w+)", line):
            stack: list[Frame] = []
            kernels[-1] |= dict.fromkeys(range(int(found[1], 16), int(found[2], 16), 16), stack)
        elif found := re.fullmatch(r"  #\d+ (.+) at (.+):(\d+)", line):
            stack.append((found[1], found[2], int(found[3])))
        else:
            assert re.fullmatch(r".+ \(sm_\d+\):", line), line
            kernels.append({})
    return kernels


def places_by_nvdisasm(nvdisasm: object, cubin: Path) -> list[dict[int, list[tuple[str, int]]]]:
    """For each section of code, the file and line of each level of every instruction."""
    sections: list[dict[int, list[tuple[str, int]]]] = []
    places: list[tuple[str, int]] = []
    fresh = True
    for line in run(nvdisasm, "-c", "-gi", cubin).stdout.splitlines():
        if re.match(r"\s*\.section\s+\.text", line):
            sections.append({})
        elif found := re.match(r'\s*//## File "(.*?)", line (\d+)', line):
            places = [*([] if fresh else places), (found[1], int(found[2]))]
            fresh = False
        elif found := re.match(r"\s*/\*([0-9a-f]{4,})\*/", line):
            sections[-1][int(found[1], 16)] = places
            fresh = True
    return sections


def marked(path: Path, marker: str) -> int:
    """The line that ends in the comment `marker`."""
    (line,) = (
        n for n, text in enumerate(path.read_text().splitlines(), 1) if re.search(f"(#|//) {marker}$", text)
    )
    return line
