"""Which `torch.nn.Module` a launch belongs to, by the calls on the stack. It runs none of the user's code.

No module is running in a backward pass. What runs there was put off by a forward pass: a Function's
`backward`, or the recomputation of a checkpoint. Each has an object that was made in that pass, and so the
modules that were then running are noted under that object, all weakly. autograd_hooks.py says when.
Without a note, the stack ends at the backward pass.
"""

from __future__ import annotations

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


class _Call(NamedTuple):
    module: weakref.ref[object]
    kind: type  # A module that was made for one call may be gone before its backward pass.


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
    if not calls:
        return None
    # Each caller that holds the module names it further. So a shared one is named by way of its caller.
    outermost, outermost_kind, paths = calls[0].module(), calls[0].kind, [""]
    for call in calls[1:] if outermost is not None else ():
        caller = call.module()
        if caller is not outermost and (heads := list(_paths(caller, outermost))):
            paths = [f"{head}.{tail}" if tail else head for head in heads for tail in paths]
            outermost, outermost_kind = caller, call.kind
    return {
        "paths": list(filter(None, paths)),
        "kind": type_field(calls[0].kind, "__name__"),
        "outermost": type_field(outermost_kind, "__name__"),
    }


def note_running_modules(put_off: object) -> None:
    """For an object that this thread is making, and that a backward pass will have on its stack."""
    if calls := _calls(callers(sys._getframe(1))):
        _noted[put_off] = calls
