"""Calls a `@pk.function` from an expression, with the kernel's arithmetic.

The function is compiled by the embedded runtime and run on the CPU, in a process of its own (call_runner.py),
where a fault or an endless loop costs only that call. It gets copies of arrays, and the elements that it has
changed are assigned to the program's once it has returned.
"""

from __future__ import annotations

import ast
import contextlib
import os
import pickle
import signal
import subprocess
from collections.abc import Callable
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

import numpy as np

from pkdb.common import own_processes
from pkdb.common.descriptors import memory_file
from pkdb.common.errors import Refusal
from pkdb.common.imported_names import ImportedNames
from pkdb.common.syntax import fingerprint
from pkdb.evaluate import tensors
from pkdb.evaluate.sources import Function, Source, from_text
from pkdb.languages.pykokkos.source import decorators

if TYPE_CHECKING:
    from pkdb.protocol import values as kinds


class Helper(NamedTuple):
    function: kinds.Function
    modules: kinds.Modules
    texts: dict[str, str]  # these stand in for the files on disk


class Request(TypedDict):
    """To call_runner.py, pickled."""

    helper: Helper
    arguments: dict[str, Any]
    positional: int


class Reply(TypedDict, total=False):
    error: str
    result: object
    changed: dict[str, tuple[Any, Any]]  # by argument: the places of the elements, and their values


def is_helper(source: Source, node: Function) -> bool:
    return isinstance(node, ast.FunctionDef) and "function" in decorators(node, ImportedNames(source.tree))


def siblings(source: Source, node: Function) -> dict[str, Function]:
    """The helpers of the class that has this one; empty if it takes no `self`."""
    owners = (each for each in ast.walk(source.tree) if isinstance(each, ast.ClassDef) and node in each.body)
    owner = next(owners, None) if [each.arg for each in node.args.args[:1]] == ["self"] else None
    members = (each for each in (owner.body if owner else ()) if isinstance(each, ast.FunctionDef))
    return {each.name: each for each in members if is_helper(source, each)}


def _fields_used(node: Function, methods: dict[str, Function]) -> set[str]:
    reached, fields = [node], set()
    for function in reached:
        for each in ast.walk(function):
            if isinstance(each, ast.Attribute) and getattr(each.value, "id", None) == "self":
                if each.attr not in methods:
                    fields.add(each.attr)
                elif methods[each.attr] not in reached:
                    reached.append(methods[each.attr])
    return fields


class _Runner:
    def __init__(self) -> None:
        self._output = open(memory_file("pkdb-call-output"), "r+b", buffering=0)  # noqa: SIM115
        self._process = subprocess.Popen(
            own_processes.command("pkdb.evaluate.call_runner"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._output,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,
        )

    def ask(self, request: Request) -> Reply | None:
        """None if it has died."""
        assert self._process.stdin is not None and self._process.stdout is not None
        try:
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
            reply: Reply = pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            return None
        return reply

    def take_output(self) -> str:
        self._output.seek(0)
        text = self._output.read(1 << 20).decode(errors="replace")
        self._output.seek(0)
        self._output.truncate()
        return text

    def end(self) -> int:
        with contextlib.suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)  # not yet waited for, so the id is still its own
        with contextlib.suppress(OSError), self._process, self._output:
            pass
        return self._process.wait()


_runner: _Runner | None = None


def close() -> int:
    """Ends the process, which is otherwise kept for the next call. Returns its status."""
    global _runner
    runner, _runner = _runner, None
    return runner.end() if runner else 0


def _ask(name: str, request: Request) -> Reply:
    global _runner
    runner = _runner = _runner or _Runner()
    try:
        reply = runner.ask(request)
    except BaseException:
        close()
        raise
    output = runner.take_output()
    if reply is None:
        status = close()
        if status == os.EX_DATAERR:
            raise IndexError(f"in {name}: {output.strip().splitlines()[-1]}")
        how = f"was killed by {signal.Signals(-status).name}" if status < 0 else "ended its process"
        raise Refusal(f"{name} {how}; the program is unharmed")
    print(output, end="")
    if "error" in reply:
        raise Refusal(reply["error"])
    return reply


def _copy(value: Any) -> Any:
    if isinstance(value, int | float | complex | np.generic):
        return value
    if tensors.library_of(value):
        value = tensors.to_numpy(value)
    if not isinstance(value, list | tuple) and not hasattr(type(value), "__array__"):
        raise Refusal(f"a @pk.function takes numbers and arrays here, not a {type(value).__name__}")
    return np.array(value)


def _store(target: Any, places: tuple[Any, ...], values: Any) -> None:
    if isinstance(target, list | tuple):
        return
    if hasattr(target, "new_tensor"):
        values = target.new_tensor(values)
    elif not hasattr(target, "flavour") and hasattr(target, "xp_array"):  # a pk.View, which takes no masks
        target = target.data
    target[places] = values


def find_code(source: Source, function: kinds.Function) -> CodeType:
    """The code of a `function` value, wherever an edit has moved it to."""
    name = function["name"]
    for code in source.code_objects():
        if (code.co_qualname, fingerprint(code)) == (name, function["fingerprint"]):
            return code
    raise Refusal(f"{name} cannot be called: {source.name} no longer holds the code that the program runs")


def call(
    helper: Helper,
    arguments: tuple[Any, ...],
    options: dict[str, Any],
    as_array: Callable[[Any], Any] = lambda value: value,
) -> Any:
    """`as_array` is given each argument first."""
    source = from_text(file := helper.function["file"], helper.texts[file])
    node = source.definition_of(find_code(source, helper.function))
    if node is None:
        raise Refusal(f"{helper.function['name']} cannot be called: it has no `def` of its own")
    given: dict[str, Any] = {}
    if methods := siblings(source, node):
        if not arguments:
            raise Refusal(f"{node.name} is a method; call it on its functor")
        receiver, arguments = arguments[0], arguments[1:]
        given |= {f"self.{name}": getattr(receiver, name) for name in sorted(_fields_used(node, methods))}
    given |= {f"_{index}": value for index, value in enumerate(arguments)} | options
    arrays = {id(value): as_array(value) for value in given.values()}
    given = {name: arrays[id(value)] for name, value in given.items()}
    copies = {id(value): _copy(value) for value in given.values()}  # one array twice is still one
    request: Request = {
        "helper": helper,
        "arguments": {name: copies[id(value)] for name, value in given.items()},
        "positional": len(arguments),
    }
    reply = _ask(node.name, request)
    for name, (places, values) in reply["changed"].items():
        _store(given[name], places, values)
    return reply["result"]
