"""Follows the DSL as it traces and compiles a host function, for the debugger and for `pkdb inline`."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from cutlass._mlir import ir
from cutlass.base_dsl import compiler

from pkdb.agent.outline import Function, Outlines
from pkdb.common import cache, patching, ptxas
from pkdb.common.imports import after_import
from pkdb.languages.cute import chains

_LONGEST_FILE_NAME = 150  # as src/debuginfo/triton_cache.cpp looks for it


@dataclass
class TracedKernel:
    symbol: str
    function: Function
    grid: tuple[int, ...]  # empty if the host function works it out
    entered: set[Function] = field(default_factory=set)
    emitting: set[tuple[Function, int]] = field(default_factory=set)  # statements that made operations


@dataclass(eq=False)
class Trace:
    """One call or compilation of a host function."""

    dsl: Any
    function: FunctionType
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    observer: Observer
    outlines: Outlines = field(default_factory=Outlines)
    kernels: list[TracedKernel] = field(default_factory=list)
    on_host: set[Function] = field(default_factory=set)
    entered: set[Function] = field(default_factory=set)  # by the kernel being traced, or else by the host
    options: Any = None  # those given to `cute.compile`
    cubin: str = ""

    def function_of(self, function: Any) -> Function | None:
        while hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        code = getattr(function, "__code__", None)
        found = code and self.outlines.find(code.co_filename, code.co_firstlineno, code.co_name)
        return found[0] if found else None


class Observer:
    """Hears of each stage of a trace."""

    def warn(self, text: str) -> None:
        print(text, file=sys.stderr)

    def in_host_function(self, trace: Trace) -> contextlib.AbstractContextManager[None]:
        """Surrounds the whole of a call or a compilation."""
        return contextlib.nullcontext()

    def in_kernel(self, trace: Trace, kernel: Function) -> contextlib.AbstractContextManager[None]:
        """Surrounds the tracing of a kernel."""
        return contextlib.nullcontext()

    def traced(self, trace: Trace, module: Any, name: str) -> None:
        """The module is complete and has its chains. `name` is the symbol of its host function."""

    def compiling(self, trace: Trace, module: Any, name: str) -> Callable[[Any], None] | None:
        """The DSL has no compiled function for it yet. The result, if any, is called with the new one."""
        return None


class _State(threading.local):
    trace: Trace | None = None
    observer: Observer | None = None  # in place of the usual one


state = _State()


def device_functions(module: Any) -> dict[str, Any]:
    devices = (each.operation for each in module.body.operations if each.operation.name == "gpu.module")
    members = (each.operation for device in devices for each in device.regions[0].blocks[0].operations)
    return {each.attributes["sym_name"].value: each for each in members if "sym_name" in each.attributes}


def hook(module: ModuleType, observer: Observer) -> None:
    """Raises AttributeError, and changes nothing, if this version of the DSL lacks what is needed."""
    dsl_class, launcher = module.CutlassBaseDSL, module.KernelLauncher
    if "_func" in vars(dsl_class) and hasattr(dsl_class._func, "__wrapped__"):
        return  # `pkdb.inline.enable()` under the debugger, whose hook came first
    _ = ir.loc_tracebacks, dsl_class.trace_finalize_hooks, compiler.GenerateLineInfo
    patching.require(dsl_class, "_func", "compile_and_cache")
    patching.replace(launcher, "launch", _launches(launcher.launch))
    patching.replace(dsl_class, "_func", _traces(dsl_class._func, observer))
    patching.replace(dsl_class, "compile_and_cache", _compiles(dsl_class.compile_and_cache))
    # Its disk cache would hand over kernels that were never traced here, and would keep pkdb's builds.
    after_import("quack.cache", lambda quack: patching.add(quack, "CACHE_ENABLED", False))


def _traces(plain: Callable[..., Any], observer: Observer) -> Callable[..., Any]:
    @functools.wraps(plain)
    def call(dsl: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if ir.Context.current is not None:  # one @cute.jit function calls another
            if state.trace is not None and (helper := state.trace.function_of(function)):
                state.trace.entered.add(helper)
            return plain(dsl, function, *arguments, **keywords)
        trace = Trace(dsl, function, arguments, keywords, state.observer or observer)
        trace.entered = trace.on_host
        trace.on_host.update(filter(None, [trace.function_of(function)]))
        if keywords.get("compile_only"):
            trace.options = copy.deepcopy(dsl.compile_options)
        dsl.compile_options.options[compiler.GenerateLineInfo].value = True
        finish = dsl.trace_finalize_hooks(lambda _dsl, module, name: _finish(trace, module, name))
        with (
            patching.Temporary(state, "trace", trace),
            chains.recording(),
            finish,
            trace.observer.in_host_function(trace),
        ):
            return plain(dsl, function, *arguments, **keywords)

    return call


def _launches(plain: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(plain)
    def launch(launcher: Any, /, *arguments: Any, **keywords: Any) -> Any:
        trace = state.trace
        function = trace.function_of(launcher.funcBody) if trace else None
        if trace is None or function is None:
            return plain(launcher, *arguments, **keywords)
        entered = {function}
        with patching.Temporary(trace, "entered", entered), trace.observer.in_kernel(trace, function):
            result = plain(launcher, *arguments, **keywords)
        grid = keywords.get("grid")
        known = isinstance(grid, tuple | list) and all(type(each) is int for each in grid)
        sizes = (*(grid or ()), 1, 1, 1)[:3] if known else ()
        trace.kernels.append(TracedKernel(launcher._launch_name, function, sizes, entered))
        return result

    return launch


def _finish(trace: Trace, module: Any, name: str) -> None:
    if state.trace is not trace:  # It is a direct call, inside which a variant is being built.
        return
    try:
        operations = device_functions(module)
        for kernel in trace.kernels:
            for chain in chains.Chains(kernel.function, trace.outlines).rewrite(operations[kernel.symbol]):
                kernel.entered.update(function for function, _ in chain)
                kernel.emitting.update((function, function.statement_line(line)) for function, line in chain)
        _forget_callers(trace, module)
    except Exception as error:
        trace.observer.warn(
            f"pkdb cannot give {trace.function.__name__}'s kernels their call stacks: {error}"
        )
    with chains.not_recording():
        trace.observer.traced(trace, module, name)


def _forget_callers(trace: Trace, module: Any) -> None:
    """The DSL's cache is keyed on locations too, and must not compile again for every call site."""
    own = module.operation.location
    root = trace.function_of(trace.function)
    reader = root and chains.Chains(root, trace.outlines)

    def place(operation: Any) -> Any:
        innermost = reader and reader.read(operation)[0]
        return ir.Location.file(ptxas.file_name(innermost[0].file), innermost[1], 0) if innermost else own

    kernels = {kernel.symbol for kernel in trace.kernels}
    others = [each for symbol, each in device_functions(module).items() if symbol not in kernels]
    for top in (*(each.operation for each in module.body.operations), *others):
        for operation in chains.operations(top) if top.name != "gpu.module" else ():
            operation.location = place(operation)
        top.location = own


def _compiles(plain: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(plain)
    def compile_and_cache(dsl: Any, module: Any, digest: Any, name: str, *more: Any, **keywords: Any) -> Any:
        trace = state.trace
        if trace is None or not trace.kernels:
            return plain(dsl, module, digest, name, *more, **keywords)
        adopt = trace.observer.compiling(trace, module, name)
        with _keeping_code(trace, digest):
            compiled = plain(dsl, module, digest, name, *more, **keywords)
        if adopt is not None:
            adopt(compiled)
        return compiled

    return compile_and_cache


@contextlib.contextmanager
def _keeping_code(trace: Trace, digest: str | None) -> Iterator[None]:
    """Has the cubin and its PTX put into pkdb's cache, where a diagnosis and `pkdb lines` look for them."""
    options = trace.dsl.compile_options.options
    modules = cache.open_folder("cute", "modules")
    with tempfile.TemporaryDirectory(dir=modules, prefix=".") as scratch, contextlib.ExitStack() as stack:
        stems = {}
        for suffix, kind in ((".cubin", compiler.KeepCUBIN), (".ptx", compiler.KeepPTX)):
            option = options[kind]
            if not option.value:  # Otherwise the user has asked for it, somewhere else.
                stack.enter_context(patching.Temporary(option, "value", True))
                option.dump_path = os.path.join(scratch, "code")
            stems[suffix] = Path(option.dump_path)
        stack.enter_context(_environment(f"{trace.dsl.name}_CACHE_DIR", str(modules)))
        yield
        with contextlib.suppress(OSError):
            trace.cubin = _keep(trace, digest, stems)


def _keep(trace: Trace, digest: str | None, stems: dict[str, Path]) -> str:
    names = [kernel.symbol[:_LONGEST_FILE_NAME] for kernel in trace.kernels]
    made = {
        suffix: max(files, key=os.path.getmtime)
        for suffix, stem in stems.items()
        if (
            files := [
                each for each in stem.parent.glob(f"*{suffix}") if each.name.startswith(stem.name + ".")
            ]
        )
    }

    def fill(folder: Path) -> None:
        if len(made) < len(stems):  # The DSL has taken the module from its own cache.
            raise FileNotFoundError
        for suffix, file in made.items():
            shutil.copy(file, folder / (names[0] + suffix))

    key = digest or cache.key(*(file.read_bytes() for file in made.values()))
    return str(cache.entry("cute", key, fill) / f"{names[0]}.cubin")


@contextlib.contextmanager
def _environment(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before
