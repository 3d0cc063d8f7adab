"""Makes Triton and CuTe DSL record inlined calls, for cuda-gdb, ncu and compute-sanitizer to show.

    import pkdb.inline
    pkdb.inline.enable()

`pkdb inline SCRIPT` does this and runs the script. Only the line information is rewritten, so the
machine code is the same. The kernels go into pkdb's cache, and under keys of their own: a program that names
a cache itself still never gets a plain kernel for one of these, or the reverse.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import pkdb
from pkdb import _core
from pkdb.common import cache, patching
from pkdb.common.imports import after_import
from pkdb.languages.cute import DSL_MODULE

_USAGE = "usage: pkdb inline SCRIPT [ARGS]\n       pkdb inline -m MODULE [ARGS]"


@functools.cache
def enable() -> None:
    """Applies to the kernels that this process compiles from now on, whatever it has imported so far."""
    os.environ["TRITON_CACHE_DIR"] = str(cache.open_folder("inline", "triton"))
    # Inductor would otherwise reuse its finished kernels, or compile in processes that have no hook.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache.open_folder("inline", "inductor"))
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    if (inductor := sys.modules.get("torch._inductor.config")) is not None:
        patching.add(inductor, "compile_threads", 1)
    after_import("triton.backends.nvidia.compiler", _hook_backend)
    after_import(DSL_MODULE, _hook_cute)


def _warn(text: str) -> None:
    print(f"pkdb: {text}", file=sys.stderr)


def _hook_cute(module: ModuleType) -> None:
    try:
        from pkdb.languages.cute import tracing

        tracing.hook(module, tracing.Observer())
    except (AttributeError, ImportError) as error:
        _warn(f"cannot hook this version of CuTe DSL ({error}); its kernels get no inline records")


def _hook_backend(module: ModuleType) -> None:
    try:
        backend = module.CUDABackend
        patching.require(backend, "make_ptx", "make_cubin", "hash")
    except AttributeError as error:
        _warn(f"cannot hook this version of Triton ({error}); its kernels get no inline records")
        return

    def make_ptx(*arguments: Any, **keywords: Any) -> str:
        ptx = plain_ptx(*arguments, **keywords)
        if ".loc" not in ptx:
            _warn("a kernel has no line information to work from; unset TRITON_DISABLE_LINE_INFO")
            return ptx
        try:
            return _core.with_inline_records(ptx)
        except _core.Error as error:
            _warn(f"a kernel gets no inline records: {error}")
            return ptx

    def make_cubin(self: Any, ptx: str, /, *arguments: Any, **keywords: Any) -> bytes:
        cubin = plain_cubin(self, ptx, *arguments, **keywords)
        try:
            return _core.with_exact_lines(cubin, ptx)
        except _core.Error as error:
            _warn(f"two inlined copies of one line may show the same caller: {error}")
            return cubin

    plain_ptx: Callable[..., str] = patching.wrap(backend, "make_ptx", make_ptx)
    plain_cubin: Callable[..., bytes] = patching.wrap(backend, "make_cubin", make_cubin)
    version = f"-pkdb-inline-{pkdb.__version__}"
    plain_hash: Callable[[Any], str] = patching.replace(
        backend, "hash", lambda self: plain_hash(self) + version
    )


def main(arguments: list[str]) -> int:
    """`arguments` are those after `inline`."""
    from pkdb.agent import program

    if arguments[:1] in (["-h"], ["--help"]):
        print(f"{_USAGE}\n\nRuns the program with no debugger. Its kernels record their inlined calls.")
        return 0
    if arguments[:1] == ["-m"] and arguments[1:]:
        module, script, rest = arguments[1], "", arguments[2:]
    elif arguments and not arguments[0].startswith("-"):
        module, script, rest = None, arguments[0], arguments[1:]
    else:
        print(_USAGE, file=sys.stderr)
        return 2
    enable()
    try:
        exec(*program.load(module, script, rest))
    except program.CannotRun as error:
        print(error, file=sys.stderr)
        return 2
    except Exception as error:
        program.report(error)
        return 1
    return 0
