"""Which `torch.nn.Module` a launch belongs to, by the calls on the stack. It runs none of the user's code.

No module is running in a backward pass. What runs there was put off by a forward pass: a Function's
`backward`, or the recomputation of a checkpoint. Each has an object that was made in that pass, and so the
modules that were then running are noted under that object, all weakly. autograd_hooks.py says when.
Without a note, the stack ends at the backward pass.
"""

from __future__ import annotations

import json
import sys
import weakref
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import TYPE_CHECKING, NamedTuple

from pkdb._core import read_locals
from pkdb.agent.frames import callers
from pkdb.common.introspection import framework_class, instance_dict, type_field

if TYPE_CHECKING:
    from pkdb.protocol.agent import RunningModule

_CALLS = ("forward", "_call_impl")
# By function and module: the variable that holds what was put off, if the frame has it.
_ENDS_OF_STACK = {
    ("apply", "torch.autograd.function"): "self",
    ("apply_boxed", "torch.autograd.function"): "self",
    ("unpack_hook", "torch.utils.checkpoint"): "frame",
    # A module that asks for gradients need not be the one whose gradient this is.
    ("backward", "torch.autograd"): "",
    ("grad", "torch.autograd"): "",
    ("_engine_run_backward", "torch.autograd.graph"): "",
}
_NAMES_OF_ENDS = frozenset(name for name, _ in _ENDS_OF_STACK)
TELLING_FUNCTIONS = _NAMES_OF_ENDS.union(_CALLS)
"""The frames of others say nothing of the running module."""
_MOST_ANSWERS = 4096


class _Call(NamedTuple):
    module: weakref.ref[object]
    kind: type  # A module that was made for one call may be gone before its backward pass.


class _Answer(NamedTuple):
    json: bytes
    outermost: weakref.ref[object]
    paths: list[list[str]]
    modules: list[weakref.ref[object]]  # so that no other reference takes the `id` of one


_answers: dict[tuple[int, ...], _Answer] = {}
_noted: weakref.WeakKeyDictionary[object, list[_Call]] = weakref.WeakKeyDictionary()


def _calls(frames: Iterable[FrameType]) -> list[_Call]:
    """Innermost first."""
    base = framework_class("torch.nn.modules.module", "Module")
    calls: list[_Call] = []
    for frame in frames if base else ():
        code = frame.f_code
        name = code.co_name
        if name in _CALLS and code.co_argcount:
            receiver = read_locals(frame).get(code.co_varnames[0])
            if issubclass(type(receiver), base) and not (calls and calls[-1].module() is receiver):
                calls.append(_Call(weakref.ref(receiver), type(receiver)))
        elif name in _NAMES_OF_ENDS:
            variable = _ENDS_OF_STACK.get((name, frame.f_globals.get("__name__", "")))
            if variable == "":
                break
            # `Function.apply`, of the forward pass, has no `self`.
            if variable in code.co_varnames or variable in code.co_freevars:
                put_off = read_locals(frame).get(variable)
                return calls if put_off is None else calls + _noted.get(put_off, [])
    return calls


def _paths(holder: object, wanted: object, entered: tuple[int, ...] = ()) -> Iterator[str]:
    children = instance_dict(holder).get("_modules")
    if not issubclass(type(children), dict) or id(holder) in entered:
        return
    for name, child in list(dict.items(children)):  # type: ignore[arg-type]
        if child is wanted:
            yield name
        else:
            yield from (f"{name}.{rest}" for rest in _paths(child, wanted, (*entered, id(holder))))


def running_module(frames: Iterable[FrameType]) -> RunningModule | None:
    """`frames` are any one thread's, innermost first."""
    calls = _calls(frames)
    return _describe(calls)[1] if calls else None


def module_of(running: Iterable[tuple[weakref.ref[object], type]]) -> RunningModule | None:
    """The same, of modules that were running earlier, each with its class."""
    calls = [_Call(*each) for each in running]
    return _describe(calls)[1] if calls else None


def running_module_json(frames: Iterable[FrameType]) -> bytes:
    """Searching a model takes long, so an answer stands while its paths lead to the module."""
    calls = _calls(frames)
    if not calls:
        return b"null"
    modules = [call.module for call in calls]
    known = _answers.get(key := tuple(map(id, modules)))
    if known is None or any(_led_to(known.outermost(), path) is not modules[0]() for path in known.paths):
        if len(_answers) >= _MOST_ANSWERS:
            _answers.clear()
        outermost, found = _describe(calls)
        paths = [each.split(".") for each in found["paths"]]
        known = _answers[key] = _Answer(json.dumps(found).encode(), outermost.module, paths, modules)
    return known.json


def _led_to(holder: object, path: list[str]) -> object:
    for name in path:
        children = instance_dict(holder).get("_modules")
        holder = dict.get(children, name) if issubclass(type(children), dict) else None  # type: ignore[arg-type]
    return holder


def _describe(calls: list[_Call]) -> tuple[_Call, RunningModule]:
    """With the call of the outermost module."""
    # Each caller that holds the module names it further. So a shared one is named by way of its caller.
    outermost, its_call, paths = calls[0].module(), calls[0], [""]
    for call in calls[1:] if outermost is not None else ():
        caller = call.module()
        if caller is not outermost and (heads := list(_paths(caller, outermost))):
            paths = [f"{head}.{tail}" if tail else head for head in heads for tail in paths]
            outermost, its_call = caller, call
    return its_call, {
        "paths": list(filter(None, paths)),
        "kind": type_field(calls[0].kind, "__name__"),
        "outermost": type_field(its_call.kind, "__name__"),
    }


def note_running_modules(put_off: object) -> None:
    """For an object that this thread is making, and that a backward pass will have on its stack."""
    if calls := _calls(callers(sys._getframe(1))):
        _noted[put_off] = calls
