"""The probes' own code, as PTX to put at the head of a variant."""

from __future__ import annotations

import functools
import os
import re
from pathlib import Path

from pkdb import compilers
from pkdb.common import cache

# The oldest architecture that nvcc 13 knows. Its instructions suit whichever assembler the DSL brings.
_OPTIONS = ("-std=c++17", "-O3", "-w", "-arch=compute_75", "-rdc=true", "-ptx", "-x", "cu")


@functools.cache
def probe_ptx(architecture: str) -> str:
    """For a GPU such as "sm_90"."""
    options = (*_OPTIONS, "-DPKDB_CAPABILITY=" + architecture.removeprefix("sm_"))
    nvcc, headers = compilers.find_nvcc(), compilers.INCLUDE / "probe"

    def compile_in(folder: Path) -> None:
        command = [nvcc, *options, f"-I{compilers.INCLUDE}", str(headers / "traced.hpp"), "-o", "probes.ptx"]
        environment = os.environ | {"TMPDIR": "."}  # which is removed whatever happens
        done = compilers.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(f"nvcc cannot compile pkdb's probes (`pkdb doctor` tries it): {done.stderr}")

    key = cache.key(cache.headers_key(headers), cache.program_version(nvcc), *options)
    text = (cache.entry("probes", key, compile_in) / "probes.ptx").read_text()
    # The kernel may have its own copy of a function of CUDA's math library.
    text = re.sub(r"\b__(internal|cuda)", r"pkdb_\1", text)
    return re.sub(r"(?m)^(\.(version|target|address_size) .*|\.visible )", "", text)
