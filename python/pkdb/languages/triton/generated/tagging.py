"""Follows each operation of a model through Inductor, to the statements that it becomes.

Inductor's own provenance is by kernel. Each node of the graph has its Python stack, and is lowered to a
function of a loop's indices. Those functions call each other when operations are fused, and are traced into
the loop's body, whose nodes are then written out one by one. So the function is wrapped to say whose it is,
the body's nodes are tagged with that, and a statement belongs to the node that was being written.

None of this reaches the text of a kernel, or anything that Inductor keeps.
"""

from __future__ import annotations

import contextlib
import functools
import re
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from pkdb.agent.host_findings import is_pytorchs
from pkdb.agent.launcher import Launcher
from pkdb.common import patching
from pkdb.common.files import real_path
from pkdb.languages.triton.generated import kept_origins, origins
from pkdb.languages.triton.generated.origins import Stack, Tags

_TAG = "pkdb_stack"
# What a release of Inductor that is built otherwise may raise in these hooks. It must still compile.
_UNFORESEEN = (AttributeError, KeyError, TypeError)


class _Lowering(threading.local):
    stack: Stack = ()  # of the innermost loop function that is running


@dataclass
class _Written:
    tags: Tags = field(default_factory=dict)
    operations: dict[str, object] = field(default_factory=dict)  # by statement


_lowering = _Lowering()
_written: weakref.WeakKeyDictionary[object, _Written] = weakref.WeakKeyDictionary()  # by kernel


@functools.lru_cache(maxsize=4096)
def _parsed(trace: str) -> Stack:
    found = re.findall(r'^ *File "(.*)", line (\d+), in (.*)$', trace, re.M)
    frames = tuple((real_path(file), int(line), function) for file, line, function in reversed(found))
    return tuple(each for each in frames if not is_pytorchs(each[0])) or frames


def _stack_of(node: Any) -> Stack:
    return _parsed(getattr(node, "meta", {}).get("stack_trace") or "")


def _tagged(function: Callable[..., Any], stack: Stack) -> Callable[..., Any]:
    def run(*arguments: Any, **keywords: Any) -> Any:
        outer, _lowering.stack = _lowering.stack, stack
        try:
            return function(*arguments, **keywords)
        finally:
            _lowering.stack = outer

    vars(functools.update_wrapper(run, function))[_TAG] = stack
    return run


def hook_loops(ir: ModuleType, _launcher: Launcher) -> None:
    @patching.around(ir.Loops, "__post_init__")
    def tag(plain: Callable[[Any], None], loops: Any) -> None:
        plain(loops)
        with contextlib.suppress(*_UNFORESEEN):
            if not hasattr(loops.inner_fn, _TAG):  # Else it only passes on another operation's values.
                stack = _stack_of(ir.V.graph.current_node)
                object.__setattr__(loops, "inner_fn", _tagged(loops.inner_fn, stack))


def hook_bodies(module: ModuleType, _launcher: Launcher) -> None:
    patching.require(module.InterpreterShim, "run_node")

    @patching.around(module.LightTracer, "create_node")
    def create_node(plain: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        node = plain(*arguments, **keywords)
        node.meta[_TAG] = _lowering.stack
        return node

    @patching.around(module.InterpreterShim, "run_node")
    def run_node(plain: Callable[[Any, Any], Any], interpreter: Any, node: Any) -> Any:
        kernel = module.V.kernel
        triton = sys.modules.get("torch._inductor.codegen.triton")
        if not isinstance(kernel, getattr(triton, "TritonKernel", ())):
            return plain(interpreter, node)
        parts = (getattr(each, "__dict__", {}).get("_lines") for each in vars(kernel).values())
        before = [(lines, len(lines)) for lines in parts if type(lines) is list]
        result = plain(interpreter, node)
        with contextlib.suppress(*_UNFORESEEN):
            _note_written(kernel, node, result, (line for lines, count in before for line in lines[count:]))
        return result


def _note_written(kernel: Any, node: Any, result: Any, lines: Iterable[Any]) -> None:
    written = _written.setdefault(kernel, _Written())
    # A reduction and a store are outside every loop function, and belong to the buffer being computed.
    stack = node.meta.get(_TAG) or getattr(kernel.current_node.node.data.inner_fn, _TAG)
    if not stack:
        return
    for line in lines:
        text = getattr(line, "line", line)
        if isinstance(text, str) and (key := origins.statement_key(text)) and key not in written.tags:
            written.tags[key], written.operations[key] = [stack], node.target
    # Inductor computes the same thing once, however many lines ask for it.
    name = getattr(getattr(result, "value", result), "name", None)
    if isinstance(name, str) and written.operations.get(name) == node.target:
        origins.merge(written.tags, {name: [stack]})


def hook_kernels(module: ModuleType, launcher: Launcher) -> None:
    @patching.around(module.TritonScheduling, "define_kernel")
    def define(plain: Callable[..., str], /, *arguments: Any, **keywords: Any) -> str:
        name = plain(*arguments, **keywords)
        with contextlib.suppress(*_UNFORESEEN, ValueError):
            _, source, schedule, kernel = (*arguments, *keywords.values())[:4]
            statements = origins.statements_of(source, str(module.Placeholder.KERNEL_NAME))
            key, tags = origins.kernel_key(name, statements.values()), _tags_of(kernel, schedule)
            origins.learn(launcher.session, key, tags)
            kept_origins.keep(key, tags)
        return name


def _tags_of(kernel: Any, schedule: Iterable[Any]) -> Tags:
    tags: Tags = {}
    for each in (kernel, *getattr(kernel, "sub_kernels", ())):
        origins.merge(tags, _written.pop(each, _Written()).tags)
    whole = [stack for stacks in tags.values() for stack in stacks]
    # A template's own statements, such as a matrix product's, are no operation's.
    for step in (each for each in schedule if not isinstance(each, type)):
        for part in step.get_nodes() if step.is_template() else ():
            whole += filter(None, map(_stack_of, part.node.origins))
    origins.merge(tags, {origins.WHOLE: whole})
    return tags
