"""Live code for CuTe DSL.

A direct call of a `@cute.jit` function traces it anew, so it picks up what its kernels have become. Either
that function or a `@cute.kernel` that it launches can be swapped. What `cute.compile` gave is left alone.
"""

from __future__ import annotations

import ast
import dataclasses
import functools
import inspect
import sys
import threading
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any, cast

from cutlass._mlir import ir

from pkdb import languages
from pkdb.common import patching
from pkdb.common.arrays import Array
from pkdb.common.errors import Refusal
from pkdb.common.source_text import showing
from pkdb.languages.cute import entry, source
from pkdb.languages.cute.entry import Decorated
from pkdb.languages.interface import Call, Launch, LiveSupport

if TYPE_CHECKING:
    from pkdb.live.control import Live
    from pkdb.protocol.orders import Swap

_HOST, _KERNEL = "_func", "_kernel_helper"  # the DSL's names for what runs each kind of function


class _DirectCall(threading.local):
    swaps: list[Swap] | None = None  # the rules that its trace has used; None outside of one


class Cute(LiveSupport):
    name = "cute"
    title = "CuTe DSL"
    module = "cutlass.cute"
    spaces = ("cuda",)
    runs_host_code = True
    after_reload = "What cute.compile has made keeps its code; direct calls and later compilations are new."

    def __init__(self, live: Live, module: ModuleType) -> None:
        self._live = live
        self._direct = _DirectCall()
        self._substitutes: dict[FunctionType, FunctionType] = {}  # in an entry's process
        dsl = module.BaseDSL
        patching.require(dsl, "jit_runner")
        plain = patching.replace(dsl, "_preprocess_and_replace_code", staticmethod(self._preprocess))
        self._plain_preprocess: Callable[[Any], None] = plain
        patching.replace(dsl, "jit_runner", staticmethod(self._noting(dsl.jit_runner)))
        live.add(self)

    def _noting(self, plain: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(plain)
        def jit_runner(cls: type, executor: str, location: Any, *given: Any, **options: Any) -> Any:
            def note(theirs: Any) -> Any:
                function = theirs.__wrapped__
                if type(function) is not FunctionType or languages.hidden(function.__code__.co_filename):
                    return theirs

                @functools.wraps(theirs)
                def routed(*arguments: Any, **keywords: Any) -> Any:
                    return self._call(function, theirs, executor, arguments, keywords)

                wrapper = cast(FunctionType, routed)
                vars(wrapper)["__wrapped__"] = function
                vars(function)["pkdb_decorated"] = Decorated(wrapper, theirs, executor, options)
                with self._live.session.untraced():
                    self._live.defined(self, function, launchable=True)
                return wrapper

            made = plain(cls, executor, location, *given, **options)
            return note(made) if given and callable(given[0]) else lambda function: note(made(function))

        return jit_runner

    def _preprocess(self, function: Any) -> None:
        definition = self._live.definitions.get(function)
        if definition is not None and not vars(function).get("_preprocessed"):
            vars(function).setdefault("_original_code", function.__code__)  # which 4.6 does not keep
        if definition is None or not definition.reloaded:
            return self._plain_preprocess(function)
        with showing(function.__code__.co_filename, definition.lines):
            return self._plain_preprocess(function)

    def _call(
        self, function: Any, plain: Any, executor: str, given: tuple[Any, ...], named: dict[str, Any]
    ) -> Any:
        if function in self._substitutes:
            return _plain(self._substitutes[function])(*given, **named)
        is_direct = ir.Context.current is None
        is_launch = is_direct or (executor == _KERNEL and self._direct.swaps is not None)
        if not (self._live.engaged and is_launch and _decorated(function)):
            return plain(*given, **named)
        call = self._call_of(function, given, named)
        # In a trace even asking for a value's type may leave an operation behind.
        blind = dataclasses.replace(
            call, positional=(None,) * len(call.positional), arguments=dict.fromkeys(named)
        )
        kernel = self._live.route(call if is_direct else blind)
        if kernel is not call.kernel and self._direct.swaps is not None and (rule := self._live.swaps.latest):
            self._direct.swaps.append(rule)
        chosen = plain if kernel is call.kernel else _plain(self.function_of(kernel))
        run = functools.partial(chosen, *_receiver(kernel), *call.positional, **named)
        return self._call_directly(run) if is_direct else run()

    def _call_directly(self, run: Callable[[], Any]) -> Any:
        """A kernel can be tried only by tracing its caller. That launches nothing, and can be redone."""
        while True:
            used = self._direct.swaps = []
            try:
                return run()
            except Exception as error:
                if not used or "Cuda" in type(error).__name__ or not self._live.session.active:
                    raise
                self._live.swaps.refuse(used[-1], self.explain(error))
            finally:
                self._direct.swaps = None

    def _call_of(self, function: FunctionType, given: tuple[Any, ...], named: dict[str, Any]) -> Call:
        kernel: Any = vars(function)["pkdb_decorated"].wrapper
        if given and self.code_of(function).co_varnames[:1] == ("self",):
            kernel, given = MethodType(kernel, given[0]), given[1:]
        return Call(self.name, kernel, None, named, given, space="cuda")

    def function_of(self, kernel: object) -> FunctionType | None:
        wrapper = kernel.__func__ if type(kernel) is MethodType else kernel
        if type(wrapper) is not FunctionType:
            wrapper = inspect.getattr_static(type(kernel), "__call__", None)
        function = vars(wrapper).get("__wrapped__") if type(wrapper) is FunctionType else None
        return function if _decorated(function) else None

    def code_of(self, function: FunctionType) -> Any:
        return vars(function).get("_original_code", function.__code__)

    def _signature(self, kernel: Any) -> inspect.Signature:
        function = self.function_of(kernel)
        assert function is not None
        parameters = list(inspect.signature(function).parameters.values())
        return inspect.Signature(parameters[len(_receiver(kernel)) :])

    def _executor(self, kernel: Any) -> str:
        return str(vars(self.function_of(kernel))["pkdb_decorated"].executor)

    def misfit(self, old: Any, new: Any, call: Call | None) -> str | None:
        if self._executor(old) != self._executor(new):
            return "one is a @cute.kernel, and the other a @cute.jit function"
        ours, theirs = self._signature(old), self._signature(new)
        both = f"({', '.join(theirs.parameters)}) against ({', '.join(ours.parameters)})"
        required = [each for each in ours.parameters.values() if each.default is each.empty]
        try:
            if call is not None:
                theirs.bind(*call.positional, **call.arguments)
            elif len(required) == len(ours.parameters) and all(
                each.kind is each.POSITIONAL_OR_KEYWORD for each in required
            ):
                theirs.bind(*required)
        except TypeError as error:
            return f"{error}: {both}"
        return None

    def prepare(self, call: Call) -> None:
        if ir.Context.current is None:
            self._compile(call)

    def _compile(self, call: Call) -> Any:
        return sys.modules["cutlass.cute"].compile(call.kernel, *call.positional, **call.arguments)

    def explain(self, error: BaseException) -> str:
        from pkdb.languages.cute import notices

        return notices.reason(error)

    def is_listed(self, function: FunctionType) -> bool:
        """Not a `@cute.jit` function, whose launches are its kernels'."""
        return bool(vars(function)["pkdb_decorated"].executor == _KERNEL)

    def written_in(self, tree: ast.Module) -> list[ast.FunctionDef]:
        return source.plain_helpers(tree)

    def discover(self) -> None:
        """A plain helper has no decorator to tell of it."""
        from pkdb.evaluate import sources

        definitions = self._live.definitions
        files = {
            each.__code__.co_filename: each for each in definitions if definitions[each].language is self
        }
        for filename, function in files.items():
            lines = definitions[function].lines
            for node in source.plain_helpers(sources.from_text(filename, "".join(lines)).tree):
                helper: Any = function.__globals__.get(node.name)
                if type(helper) is FunctionType and definitions.get(helper) is None:
                    with showing(filename, definitions.first_lines[filename]):
                        definitions.add(self, helper, launchable=False)

    def renew(self, function: FunctionType, lines: list[str]) -> None:
        if vars(function).pop("_original_code", None) is not None:
            vars(function).pop("_preprocessed", None)

    def standing_in(self, call: Call, kernel: Any) -> Call:
        """A @cute.kernel takes the place of the one that the host function launches."""
        if self._executor(kernel) == _HOST:
            return super().standing_in(call, kernel)
        host, definitions = self.function_of(call.kernel), self._live.definitions
        assert host is not None
        owner = next(iter(_receiver(call.kernel)), None)
        launched = [
            each
            for name in self.code_of(host).co_names
            if (each := getattr(owner, name, host.__globals__.get(name)))
            if definitions.get(self.function_of(each)) and self._executor(each) == _KERNEL
        ]
        fitting = [each for each in launched if self.misfit(each, kernel, None) is None]
        if len(fitting) != 1:
            raise Refusal(f"{host.__name__} launches {len(fitting) or 'no'} kernels of that signature")
        return dataclasses.replace(
            call, policy=tuple(getattr(each, "__func__", each) for each in (*fitting, kernel))
        )

    def gpu_of(self, call: Call) -> str | None:
        return "cuda"

    def describe_space(self, call: Call) -> str:
        return "CUDA"

    def named(self, call: Call) -> dict[str, Any]:
        return (
            dict(zip(self._signature(call.kernel).parameters, call.positional, strict=False)) | call.arguments
        )

    def reduce(self, value: object) -> Any:
        function = self.function_of(value) if type(value) is FunctionType else None
        return entry.reduce(value, function, function and _decorated(function))

    def describe(self, value: object) -> Array | None:
        return entry.describe(value) or super().describe(value)

    def memory_of(self, value: object, launch: Launch) -> Array | None:
        from pkdb.live.uses import ANYWHERE

        return ANYWHERE if type(value).__name__ == "_Pointer" else self.describe(value)

    def make_array(self, array: Array) -> Any:
        return entry.make_tensor(array) if isinstance(array.form, tuple) else super().make_array(array)

    def warm_up(self, call: Call) -> None:
        if call.policy is not None:
            old, new = (each.__wrapped__ for each in call.policy)
            self._substitutes[old] = new
        compiled = self._compile(call)
        given = self.named(call)
        kept = [given[name] for name in compiled.execution_args.signature.parameters if name in given]
        self._launch = functools.partial(compiled.to(None), *kept)  # which loads it

    def run(self, call: Call) -> None:
        self._launch()


def _decorated(function: object) -> Decorated | None:
    found = vars(function).get("pkdb_decorated") if type(function) is FunctionType else None
    return found if found and found.wrapper is not function else None


def _plain(function: object) -> Any:
    return vars(function)["pkdb_decorated"].plain


def _receiver(kernel: Any) -> tuple[Any, ...]:
    """Of a method, or of an object that is called."""
    return (
        (kernel.__self__,)
        if type(kernel) is MethodType
        else ()
        if type(kernel) is FunctionType
        else (kernel,)
    )
