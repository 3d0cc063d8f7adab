"""Which `torch.nn.Module` is running, by the calls on the stack. It runs none of the user's code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from types import FrameType
from typing import TYPE_CHECKING

from pkdb._core import read_locals
from pkdb.common.introspection import framework_class, instance_dict, type_field

if TYPE_CHECKING:
    from pkdb.protocol.agent import RunningModule

_CALLS = ("forward", "_call_impl")
_STARTS_OF_BACKWARD = ("backward", "grad", "_engine_run_backward")


def _called(frames: Iterable[FrameType], base: type) -> Iterator[object]:
    """Innermost first."""
    for frame in frames:
        code, package = frame.f_code, frame.f_globals.get("__name__")
        if code.co_name in _STARTS_OF_BACKWARD and package in ("torch.autograd", "torch.autograd.graph"):
            return  # A module that asks for gradients need not be the one whose gradient this is.
        if code.co_name in _CALLS and code.co_argcount:
            receiver = read_locals(frame).get(code.co_varnames[0])
            if issubclass(type(receiver), base):
                yield receiver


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
    """`frames` are one thread's, innermost first."""
    base = framework_class("torch.nn.modules.module", "Module")
    called = list(_called(frames, base)) if base else []
    if not called:
        return None
    # Each caller that holds the module names it further. So a shared one is named by way of its caller.
    outermost, paths = called[0], [""]
    for caller in called[1:]:
        if caller is not outermost and (heads := list(_paths(caller, outermost))):
            paths = [f"{head}.{tail}" if tail else head for head in heads for tail in paths]
            outermost = caller
    return {
        "paths": list(filter(None, paths)),
        "kind": type_field(type(called[0]), "__name__"),
        "outermost": type_field(type(outermost), "__name__"),
    }
