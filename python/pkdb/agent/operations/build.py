"""Compiles the observer against the program's PyTorch, once for each installed release."""

from __future__ import annotations

import contextlib
import os
import shlex
import subprocess
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from pkdb import compilers
from pkdb.common import cache

_LIBRARY = "observer.so"


class NoObserver(Exception):
    """Its text is a clause that says why."""


def observer_library(
    torch: ModuleType, progress: Callable[[str], contextlib.AbstractContextManager[object]]
) -> Path:
    chosen = shlex.split(os.environ.get("CXX", ""))
    compiler = compilers.find(chosen[:1] or ["g++", "c++", "clang++"])
    if compiler is None:
        raise NoObserver("their check needs a C++ compiler; install g++, or name one in CXX")
    home = Path(torch.__file__ or "").parent
    flags = [*chosen[1:], "-std=c++20", "-O1", "-DNDEBUG", "-w", "-shared", "-fPIC", "-fvisibility=hidden"]
    flags.append(f"-D_GLIBCXX_USE_CXX11_ABI={int(torch._C._GLIBCXX_USE_CXX11_ABI)}")

    def compile_in(folder: Path) -> None:
        command = [compiler, *flags, f"-I{compilers.INCLUDE}", f"-I{home / 'include'}", "-x", "c++", "-"]
        # The libraries are loaded already, so they are found by name.
        command += ["-o", str(folder / _LIBRARY), f"-L{home / 'lib'}", "-ltorch_cpu", "-lc10"]
        with progress(f"Building the check of PyTorch {torch.__version__}'s operations"):
            done = compilers.run(
                command,
                input='#include "operations/observer.hpp"\n',
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
            )
        if done.returncode != 0:
            errors = (line.partition("error: ")[2] for line in done.stdout.splitlines() if "error: " in line)
            raise NoObserver(
                f"{Path(compiler).name} could not build their check: {next(errors, 'it failed')}"
            )

    release = torch.__version__, torch.version.git_version, str((home / "lib/libtorch_cpu.so").stat().st_size)
    headers = cache.headers_key(compilers.INCLUDE / "operations")
    name = cache.key(*release, headers, cache.program_version(compiler), *flags)
    return cache.entry("pytorch", name, compile_in) / _LIBRARY
