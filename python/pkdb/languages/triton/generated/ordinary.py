"""One of Inductor's builds as Triton's own CompiledKernel, from which variants are made.

Inductor keeps little more than the cubin, but Triton has left the other stages beside it.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import triton
from triton.compiler import ASTSource, CompiledKernel

from pkdb.languages.interface import Missed
from pkdb.languages.triton.generated.source_file import SourceFile
from pkdb.languages.triton.own_cache import own_cache
from pkdb.languages.triton.wrappers import options_of


def ordinary_of(
    file: SourceFile, settings: dict[str, Any], binary: Path, key: str
) -> tuple[Any, Any, dict[str, str]]:
    """Its source, metadata and files. `settings` are Inductor's `compile_meta`. Raises Missed."""
    try:
        with own_cache():
            jit = file.jit if file.original is None else file.original
            source = ASTSource(jit, settings["signature"], settings["constants"], settings["configs"][0])
            files = {path.name: str(path) for path in binary.parent.glob(f"{binary.stem}.*")}
            kernel = CompiledKernel(source, files, key)
            # The copy's code is the same, but its lines are not the user's. And a cache may hold only cubins.
            if file.original is not None or f"{binary.stem}.ttgir" not in files:
                kernel = triton.compile(source, kernel.metadata.target, options_of(kernel.metadata))
    except Exception as error:
        why = str(error).strip().rpartition("\n")[2] or type(error).__name__
        raise Missed(f"Inductor's build of it cannot be repeated ({why})") from None
    return source, kernel.metadata, kernel.metadata_group
