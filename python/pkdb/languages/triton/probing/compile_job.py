"""Takes a traced variant through Triton's stages, as `triton.compile` would, in a process of its own.

A pass that fails prints the whole module, and one may abort. Neither must happen in the user's program.
"""

from __future__ import annotations

import json
import os
import pickle
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

import triton
from triton._C.libtriton import ir
from triton.compiler.compiler import make_backend

import pkdb
from pkdb import compilers
from pkdb.languages.triton.probing import shared_memory

_KEPT = ("ttgir", "ptx", "cubin", "amdgcn", "hsaco")


class Job(NamedTuple):
    name: str
    module: str
    language: Any
    first_stage: str
    options: Any
    metadata: dict[str, Any]
    has_mbarriers: bool
    last_stage: str = ""  # if that is not the binary


def new_context(backend: Any) -> Any:
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    return context


def run(job: Job, folder: Path) -> None:
    """Fills the folder with the files of a CompiledKernel. Raises RuntimeError."""
    packages = (str(Path(each.__path__[0]).parent) for each in (triton, pkdb))
    path = os.pathsep.join(map(os.path.abspath, [*sys.path[1:], *packages]))  # without the script's folder
    done = compilers.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps(tuple(job)),
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path, "TMPDIR": str(folder)},  # which is removed if the job is ended
        capture_output=True,
        check=False,
    )
    if done.returncode != 0:
        said = done.stderr.decode(errors="replace").strip()
        first_error = re.search(r"(?:error|fatal)\s*: (.*)", said)
        last_line = said.rpartition("\n")[2] or f"the compiler ended with status {done.returncode}"
        raise RuntimeError((first_error[1] if first_error else last_line)[:200])


def _compile(job: Job) -> None:
    backend = make_backend(job.metadata["target"])
    stages: dict[str, Any] = {}
    backend.add_stages(stages, job.options, job.language)
    traced = Path("traced.mlir")
    traced.write_text(job.module)
    context = new_context(backend)
    code = ir.parse_mlir_module(str(traced), context)
    code.context = context
    traced.unlink()
    for stage in list(stages)[list(stages).index(job.first_stage) :]:
        code = stages[stage](code, job.metadata)
        if stage == "ptx":
            code = shared_memory.reveal_mbarriers(code, job.has_mbarriers)
        if stage in _KEPT:
            Path(f"{job.name}.{stage}").write_bytes(code if isinstance(code, bytes) else str(code).encode())
        if stage == job.last_stage:
            break
    Path(f"{job.name}.json").write_text(json.dumps(job.metadata, default=vars))


if __name__ == "__main__":
    _compile(Job(*pickle.load(sys.stdin.buffer)))
