"""A GPU for tests on a machine that has none: an interpreter of PTX behind the driver's entry points.

It runs the PTX that ptxas assembled, probes included, with warps, barriers, shared memory and clusters.
A thread parks for the real service and the real engine. So it checks what pkdb generates and what the engine
makes of it. It says nothing of ptxas' machine code, the device's memory model and scheduling, or the driver.

An opcode is one entry in a table of arithmetic.cpp or opcodes.cpp. A kernel that reaches any other ends the
program, with the opcode's name.
"""

import functools
import os
import subprocess
from pathlib import Path

from pkdb.common import cache

_HERE = Path(__file__).parent


def _build(folder):
    unit = "".join(f'#include "{path}"\n' for path in sorted(_HERE.glob("*.cpp")))
    command = [
        "g++",
        "-std=c++20",
        "-O2",
        "-fno-semantic-interposition",
        "-shared",
        "-fPIC",
        "-Wl,-soname,libcuda.so.1",
        "-x",
        "c++",
        "-",
    ]
    subprocess.run([*command, "-o", folder / "libcuda.so.1"], input=unit, text=True, check=True)


@functools.cache
def environment():
    """The variables under which a program, and pkdb, use the simulated GPU."""
    key = cache.key(*(path.read_bytes() for path in sorted(_HERE.glob("*.*"))))
    folder = cache.entry("simulated-gpu", key, _build)
    return {
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")])),
        "TRITON_LIBCUDA_PATH": str(folder),
        "CUTE_DSL_LIBS": str(folder / "libcuda.so.1"),
        "CUTE_DSL_ARCH": "sm_90a",
    }
