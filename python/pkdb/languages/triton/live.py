"""Live code for Triton and Gluon.

A launch is routed where it begins, at `kernel[grid](...)`, so a replacement brings its own autotuner and
heuristics. A reloaded function's JITFunction is initialised again in place.
"""

from __future__ import annotations

import builtins
import collections
import contextlib
import dataclasses
import dis
import inspect
import sys
import weakref
from collections.abc import Callable, Collection
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from pkdb import languages
from pkdb.common import patching
from pkdb.common.accesses import BOTH, READ, WRITE, Vocabulary
from pkdb.common.arrays import Array
from pkdb.common.errors import Refusal
from pkdb.common.files import real_path
from pkdb.languages.interface import Call, Launch, LiveSupport
from pkdb.languages.triton import scopes, source, wrappers
from pkdb.live.control import Live

if TYPE_CHECKING:
    import ast

    from pkdb.agent.launcher import Launcher


def hook_jit(module: ModuleType, launcher: Launcher) -> None:
    live = Live.of(launcher)
    language = Triton(live)
    language.hear_of(module.JITFunction)

    def with_grid(self: Any, grid: Any) -> Callable[..., Any]:
        def launch(*arguments: Any, **keywords: Any) -> Any:  # The program may keep it for later.
            kernel = live.route(language.call_of(self, grid, arguments, keywords)) if live.engaged else self
            return kernel.run(*arguments, grid=grid, warmup=False, **keywords)

        return launch

    patching.wrap(module.KernelInterface, "__getitem__", with_grid)


def hook_interpreted(module: ModuleType, launcher: Launcher) -> None:
    language = Live.of(launcher).definitions.languages["triton"]
    assert isinstance(language, Triton)
    language.hear_of(module.InterpretedFunction)


def jits_named(live: Live, names: Collection[str]) -> list[Any]:
    """The program's @jit functions that have any of these names."""
    language = live.definitions.languages.get("triton")
    return language.jits_named(names) if isinstance(language, Triton) else []


def _is_the_programs(function: FunctionType) -> bool:
    """Inductor's copy of a kernel would make its name ambiguous."""
    is_inductors = (function.__module__ or "").startswith("torch._inductor.runtime.compile_tasks.")
    return not is_inductors and not languages.hidden(function.__code__.co_filename)


def _is_interpreted(kernel: Any) -> bool:
    return hasattr(wrappers.innermost(kernel), "rewriter")


class Triton(LiveSupport):
    name = module = "triton"
    title = "Triton"
    spaces = ("cuda", "hip", "interpreter", "debug")
    runs_host_code = True
    vocabulary = Vocabulary(
        {
            r"load|load_tensor_descriptor|gather": (READ, 0),
            r"store|store_tensor_descriptor|scatter|async_(copy_shared_to_global|scatter)": (WRITE, 0),
            r"async_(copy_global_to_shared|gather|load\w*)": (READ,),
            r"\w*(atomic|asm|extern|async|load|store|warp_specialize|map_elementwise)\w*": (BOTH,),
        },
        harmless=r"\w+",
        makes_pointer=r"\bpointer_type\(|\bpi32_t\b",
        subscripts_memory=False,
    )

    def __init__(self, live: Live) -> None:
        self._live = live
        # Lists, because hashing a JITFunction reads all the source that it can reach.
        self._jits: weakref.WeakKeyDictionary[FunctionType, list[weakref.ref[Any]]] = (
            weakref.WeakKeyDictionary()
        )
        self._last_built: weakref.WeakKeyDictionary[FunctionType, Any] = weakref.WeakKeyDictionary()
        # A kernel that is dropped is unloaded, though it may be queued or be part of a CUDA graph.
        self._retired: list[Any] = []
        live.add(self)

    def hear_of(self, cls: Any) -> None:
        def initialise(jit: Any, fn: Any, *more: Any, **options: Any) -> None:
            plain(jit, fn, *more, **options)
            is_new = "pkdb_made_with" not in vars(jit)
            jit.pkdb_made_with = more, options
            if is_new and type(fn) is FunctionType and _is_the_programs(fn):
                self._jits.setdefault(fn, []).append(weakref.ref(jit))
                if self._live.definitions.get(fn) is None:
                    with self._live.session.untraced():
                        self._live.defined(self, fn, launchable=True)

        plain = patching.wrap(cls, "__init__", initialise)

    def _jits_of(self, function: FunctionType) -> list[Any]:
        return [jit for each in self._jits.get(function, ()) if (jit := each()) is not None]

    def jits_named(self, names: Collection[str]) -> list[Any]:
        return [jit for each in list(self._jits) if each.__name__ in names for jit in self._jits_of(each)]

    def call_of(self, kernel: Any, grid: Any, positional: tuple[Any, ...], keywords: dict[str, Any]) -> Call:
        return Call(
            self.name, kernel, grid, keywords, positional, space="interpreter" * _is_interpreted(kernel)
        )

    def function_of(self, kernel: object) -> FunctionType | None:
        return scopes.python_function(wrappers.innermost(kernel))

    def written_in(self, tree: ast.Module) -> list[ast.FunctionDef]:
        return source.jit_functions(tree)

    def misfit(self, old: Any, new: Any, call: Call | None) -> str | None:
        return wrappers.misfit(old, new, call)

    def prepare(self, call: Call) -> None:
        jit, keywords, _ = wrappers.unwrap(call)
        if _is_interpreted(jit):
            self.rebuild(jit.fn)
        jit.run(*call.positional, grid=call.policy, warmup=True, **keywords)

    def renew(self, function: FunctionType, lines: list[str]) -> None:
        # Any kernel may call it. Those that do not are found in Triton's cache on disk.
        for each in list(self._jits):
            for jit in self._jits_of(each):
                if hasattr(jit, "device_caches"):
                    for built, *_ in jit.device_caches.values():
                        for kernel in built.values():
                            self._last_built[each] = kernel
                            self._retired.append(kernel)
                    jit.hash, jit.used_global_vals = None, {}
                    jit.device_caches = collections.defaultdict(jit.create_binder)
        for jit in self._jits_of(function):
            (more, options), hooks = jit.pkdb_made_with, jit.pre_run_hooks
            type(jit).__init__(jit, function, *more, **options)
            jit.pre_run_hooks = hooks
            if _is_interpreted(jit):  # which would read the source later, when the old text is shown again
                jit.rewritten_fn.pop(function, None)
                jit.rewrite()

    def rebuild(self, function: FunctionType) -> None:
        jits, built = self._jits_of(function), self._last_built.get(function)
        if any(map(_is_interpreted, jits)):
            reached = scopes.reachable_scopes(jits)
            for each in list(self._jits):
                place = real_path(each.__code__.co_filename), each.__code__.co_firstlineno
                if any((scope.file, min(scope.lines)) == place for scope in reached):
                    _check_names(each)
        elif built is not None and list(built.src.signature) == list(inspect.signature(function).parameters):
            old = built.src
            renewed = type(old)(old.fn, old.signature, old.constants, old.attrs)
            triton = sys.modules["triton"]
            try:
                triton.compile(renewed, built.metadata.target, wrappers.options_of(built.metadata))
            except triton.CompilationError:
                raise
            except Exception:
                return  # It may be this imitation that is at fault. The next launch will tell.

    def explain(self, error: BaseException) -> str:
        """Triton gives a compilation error's place in the text of each function on the way to it."""
        while hasattr(error.__cause__, "src") and error.__cause__ is not None:
            error = error.__cause__
        line = getattr(getattr(error, "node", None), "lineno", 0)
        for function in list(self._jits) if line else ():
            for jit in self._jits_of(function):
                if getattr(jit, "src", "") == getattr(error, "src", None):
                    line += jit.starting_line_number + len(jit.raw_src) - len(jit.src.splitlines()) - 1
                    reason = getattr(error, "error_message", None) or error.__cause__
                    return f"{function.__code__.co_filename}:{line}: {reason}"
        return super().explain(error)

    def memory_of(self, value: object, launch: Launch) -> Array | None:
        return self.describe(wrappers.tensor_in(value))

    def standing_in(self, call: Call, kernel: Any) -> Call:
        """A launch that is under way has its configuration, and its grid, already."""
        return super().standing_in(
            call, wrappers.innermost(kernel) if "is_complete" in call.options else kernel
        )

    def make_call(self, kernel: Any, operation: str, policy: Any, arguments: dict[str, Any]) -> Call:
        if operation:
            raise Refusal(f"`{operation}` is for PyKokkos kernels")
        if isinstance(policy, int):
            policy = (policy,)
        if not (isinstance(policy, tuple | list) or callable(policy)):
            raise Refusal(f"a grid is a number, a tuple or a function, not a {type(policy).__name__}")
        return self.call_of(kernel, policy, (), arguments)

    def gpu_of(self, call: Call) -> str | None:
        if call.space == "interpreter":
            return None
        return call.space if call.space in ("cuda", "hip") else str(_driver().get_current_target().backend)

    def describe_space(self, call: Call) -> str:
        return call.space if call.space in ("interpreter", "debug") else str(self.gpu_of(call)).upper()

    def named(self, call: Call) -> dict[str, Any]:
        return {name: wrappers.tensor_in(value) for name, value in super().named(call).items()}

    def portable(self, call: Call) -> Call:
        """The autotuner, the heuristics and the grid's function have their say here, once."""
        jit, keywords, hook = wrappers.unwrap(call)
        if call.space == "interpreter" and getattr(jit, "is_gluon", bool)():
            raise Refusal("Triton's interpreter cannot run Gluon kernels")
        grid = wrappers.grid_of(call, jit, keywords)
        options = {}
        if call.space != "interpreter":
            options = {"device": _driver().get_current_device(), "driver": type(_driver()).__module__}
        return dataclasses.replace(call, kernel=jit, policy=(grid, hook), arguments=keywords, options=options)

    def environment(self, call: Call) -> dict[str, str | None]:
        return {"TRITON_INTERPRET": "1" if call.space == "interpreter" else None}

    def reduce(self, value: object) -> Any:
        from pkdb.languages.triton import entry

        definition = self._live.definitions.get(scopes.python_function(value))
        return entry.reduce(value, definition.lines if definition else None)

    def set_up(self, call: Call) -> None:
        from pkdb.languages.triton import entry

        entry.set_up(call)

    def make_array(self, array: Array) -> Any:
        from pkdb.languages.triton import entry

        return entry.Tensor(array)

    def warm_up(self, call: Call) -> None:
        from pkdb.languages.triton import entry

        self._held = contextlib.ExitStack()  # until the process ends
        self._launch = entry.prepare(call, self._held)

    def run(self, call: Call) -> None:
        self._launch()


def _driver() -> Any:
    return sys.modules["triton"].runtime.driver.active


def _check_names(function: FunctionType) -> None:
    """The interpreter compiles nothing, and would find this out in mid-launch."""
    for each in dis.get_instructions(function):
        if each.opname == "LOAD_GLOBAL" and each.argval not in (*function.__globals__, *dir(builtins)):
            line = each.positions.lineno if each.positions else 0
            raise Refusal(f"{function.__code__.co_filename}:{line}: {each.argval} is not defined")
