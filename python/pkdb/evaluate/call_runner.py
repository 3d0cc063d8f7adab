"""The process that compiles and runs a `@pk.function` for kernel_calls.py.

It makes the function again from its source, wraps it in a work unit of one iteration, and launches that on
the embedded runtime's Serial space, with every index checked.
"""

from __future__ import annotations

import ast
import contextlib
import ctypes
import functools
import importlib
import os
import pickle
import sys
from types import CellType, FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

import pkdb.kokkos as pk
from pkdb.common.constants import STATELESS_MODULES
from pkdb.common.errors import Refusal, describe
from pkdb.common.expendable import become_expendable
from pkdb.evaluate import kernel_calls, sources
from pkdb.kokkos import dispatch, dtypes, language
from pkdb.kokkos.errors import KernelError
from pkdb.kokkos.policies import RangePolicy
from pkdb.kokkos.request import Program
from pkdb.kokkos.spaces import ExecutionSpace

if TYPE_CHECKING:
    from pkdb.protocol.values import Function, Modules, Value

_CALLER = "<call>"
_CHECK = (
    "-DPKRT_INDEX(index, extent)=[](long at, long size) { if (at < 0 || at >= size) {"
    r'__builtin_printf("\nindex %ld is out of bounds for an axis of %ld elements\n", at, size);'
    f"__builtin_exit({os.EX_DATAERR}); }} return at; }}(index, extent)"
)
_CHECKED = dispatch.Rewrite((), flags=(_CHECK, "-fwrapv"))


class _Rebuilder:
    """From recorded values to what the translator looks names up in."""

    def __init__(self, modules: Modules, texts: dict[str, str]) -> None:
        self._values = modules
        self._texts = texts
        self._modules: dict[str, ModuleType] = {}

    def source(self, file: str) -> sources.Source:
        return sources.from_text(file, self._texts[file]) if file in self._texts else sources.load(file)

    def module(self, file: str) -> ModuleType:
        if file not in self._modules:
            module = self._modules[file] = ModuleType(os.path.basename(file))
            for name, value in self._values.get(file, {}).items():
                with contextlib.suppress(Refusal, LookupError, AttributeError, ImportError, ValueError):
                    setattr(module, name, self._value(value))  # else a kernel that uses it is refused
        return self._modules[file]

    def _value(self, value: Value) -> Any:
        if value["kind"] == "function":
            return self.function(value)
        if value["kind"] == "literal":
            return ast.literal_eval(value["text"])
        if value["kind"] == "module" and "file" in value:
            return self.module(value["file"])
        if value["kind"] != "module" and value["kind"] != "import":
            raise LookupError(value["kind"])
        name = value["name"] if value["kind"] == "module" else value["module"] or "numpy"
        if name.startswith(("pykokkos", "pkdb.kokkos")):
            library: Any = pk
        elif name.partition(".")[0] in (*STATELESS_MODULES, "typing"):
            library = importlib.import_module(name)
        else:
            raise LookupError(name)
        return library if value["kind"] == "module" else getattr(library, value["name"])

    def function(self, value: Function) -> FunctionType:
        source = self.source(value["file"])
        code = kernel_calls.find_code(source, value)
        cells = [CellType() for _ in code.co_freevars]
        for cell, item in zip(cells, value["closure"], strict=False):
            with contextlib.suppress(LookupError):
                cell.cell_contents = self._value(item)
        return _marked(FunctionType(code, vars(self.module(value["module"])), closure=tuple(cells)), source)


def _marked(function: FunctionType, source: sources.Source) -> FunctionType:
    node = source.definition_of(function.__code__)
    if node is not None and kernel_calls.is_helper(source, node):
        language.function(function)
        language.set_text(function, language.Text(source.file, [line + "\n" for line in source.lines]))
    return function


def _functor_class(function: FunctionType, source: sources.Source) -> type | None:
    node = source.definition_of(function.__code__)
    methods = kernel_calls.siblings(source, node).values() if node else ()
    codes = (code for code in source.code_objects() if source.definition_of(code) in methods)
    members = {code.co_name: _marked(FunctionType(code, function.__globals__), source) for code in codes}
    return type("Functor", (), members) if members else None


def _workunit(function: FunctionType, owner: type | None, passed: str, names: list[str], stores: bool) -> Any:
    parameters = ", ".join(["self"] * bool(owner) + ["_i: int", *["_out"] * stores, *names])
    callee = "self." * bool(owner) + function.__name__
    text = f"def _caller({parameters}):\n    {'_out[0] = ' * stores}{callee}({passed})\n"
    namespace = {function.__name__: function}
    exec(compile(text, _CALLER, "exec"), namespace)
    caller = language.workunit(namespace["_caller"])
    language.set_text(caller, language.Text(_CALLER, text.splitlines(keepends=True)))
    return MethodType(caller, owner()) if owner else caller


@functools.lru_cache(maxsize=32)
def _prepare(description: bytes, names: tuple[str, ...], positional: int) -> tuple[Any, str | None]:
    """The work unit, and the type of the function's result."""
    value, modules, texts = pickle.loads(description)
    rebuilder = _Rebuilder(modules, texts)
    function = rebuilder.function(value)
    owner = _functor_class(function, rebuilder.source(value["file"]))
    own = [name for name in names if not name.startswith("self.")]
    passed = ", ".join(name if index < positional else f"{name}={name}" for index, name in enumerate(own))
    workunit = _workunit(function, owner, passed, own, stores=False)
    result = Program(workunit).functions[1]["tree"]["returns"] or {}
    if result.get("kind") != "number":
        return workunit, None
    return _workunit(function, owner, passed, own, stores=True), dtypes.dtype_name(
        getattr(pk, result["dtype"])
    )


def _answer(request: kernel_calls.Request) -> kernel_calls.Reply:
    arguments = request["arguments"]
    description = pickle.dumps(request["helper"])
    workunit, dtype = _prepare(description, tuple(arguments), request["positional"])
    arrays = {
        id(each): (name, each, each.copy()) for name, each in arguments.items() if type(each) is np.ndarray
    }
    out = {"_out": np.zeros(1, dtype)} if dtype else {}
    launch = dispatch.Launch("for", RangePolicy(ExecutionSpace.Serial, 0, 1), workunit, out | arguments)
    dispatch.prepare(launch, _CHECKED).run(launch)
    changed = {}
    for name, now, before in arrays.values():
        places = np.nonzero((now != before) & ((now == now) | (before == before)))
        if places[0].size:
            changed[name] = places, now[places]
    return {"result": out["_out"].item() if out else None, "changed": changed}


def main() -> None:
    become_expendable()
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the function prints
    with contextlib.suppress(EOFError):
        while True:
            request = pickle.load(requests)
            try:
                reply = _answer(request)
            except KernelError as error:
                is_users = error.file != _CALLER and os.path.exists(error.file)
                reply = {"error": str(error) if is_users else error.message}
            except Exception as error:
                reply = {"error": describe(error)}
            ctypes.CDLL(None).fflush(None)
            pickle.dump(reply, replies)
            replies.flush()
