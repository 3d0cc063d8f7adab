"""Ends a watchpoint when its array is freed, before the address can become another array's."""

from __future__ import annotations

import functools
import gc
import sys
import traceback
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from pkdb._core import read_locals
from pkdb.agent.session import Session
from pkdb.common.arrays import describe, is_kokkos_view
from pkdb.common.introspection import framework_class

Span = tuple[int, int]


@functools.lru_cache(maxsize=4096)
def _is_array_class(cls: Any) -> bool:
    frameworks = (("numpy", "ndarray"), ("cupy", "ndarray"), ("torch", "Tensor"))
    return is_kokkos_view(cls) or any(issubclass(cls, framework_class(*each)) for each in frameworks)


def _is_array(value: object) -> bool:
    cls: Any = type(value)
    return _is_array_class(cls)


def overlaps(value: object, spans: Iterable[Iterable[int]]) -> bool:
    """Whether `value` is an array with a byte in any of these ranges of addresses."""
    array = describe(value)
    if array is None:
        return False
    low, high = array.span()
    return any(low < end and start < high for start, end in spans)


def _live_arrays() -> list[object]:
    """The collector lists neither NumPy's arrays nor the containers that hold nothing else."""
    pending = [
        each
        for top in sys._current_frames().values()
        for frame, _ in traceback.walk_stack(top)
        for each in read_locals(frame).values()
    ]
    pending += gc.get_objects()
    pending += [each for each in gc.get_referents(*pending) if not gc.is_tracked(each)]
    for value in pending:  # grows as it is read
        if type(value) in (dict, tuple) and not gc.is_tracked(value):
            pending += gc.get_referents(value)
    arrays = list(filter(_is_array, pending))
    pending.clear()  # It holds itself, and would keep every array until the next collection.
    return arrays


def _owners(value: Any) -> Iterator[object]:
    """The array, and what it has its memory from. The memory lasts while any of them does."""
    while value is not None:
        yield value
        if issubclass(type(value), tensor := framework_class("torch", "Tensor")):
            with sys.modules["torch"]._C.DisableTorchFunction():
                yield tensor.untyped_storage(value)
            return
        if type(value) is memoryview:
            value = value.obj
        elif _is_array(value):
            value = getattr(value, "xp_array" if is_kokkos_view(type(value)) else "base", None)
        else:
            return


def _find_owners(span: Span) -> list[weakref.ref[object]]:
    arrays = {id(each): each for each in _live_arrays()}.values()
    owners = (owner for each in arrays if overlaps(each, [span]) for owner in _owners(each))
    return [weakref.ref(each) for each in owners if type(each).__weakrefoffset__]


def _still_owns(owner: object, span: Span) -> bool:
    """An array can be given other memory, as by `resize`."""
    if issubclass(type(owner), framework_class("torch", "UntypedStorage")):
        storage: Any = owner
        return bool(storage.data_ptr() <= span[0] < storage.data_ptr() + storage.nbytes())
    return owner is not None and (not _is_array(owner) or overlaps(owner, [span]))


class Watches:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._owners: dict[int, list[weakref.ref[object]]] = {}  # by watchpoint; empty if none was found
        session.on_settings.append(self._adopt)

    def _adopt(self) -> None:
        """Finds whose memory the new watchpoints lie in. The program must not have run on."""
        for number, span in self._listed():
            if number not in self._owners:
                self._owners[number] = _find_owners(span)

    def spans(self) -> list[Span]:
        """The addresses that are watched, once the watchpoints whose arrays have gone are ended."""
        for number, span in self._listed():
            owners = self._owners[number]
            if owners and not any(_still_owns(each(), span) for each in owners):
                self._session.flush_output()
                self._session.request({"type": "watch_ended", "id": number})
        return [span for _, span in self._listed()]

    def _listed(self) -> list[tuple[int, Span]]:
        checks = self._session.settings["checks"]
        return list(zip(checks["watch_ids"], checks["watches"], strict=True)) if checks else []
