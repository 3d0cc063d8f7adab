"""Runs of a launch that the program never sees: for its outputs, and for how they came about."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pkdb.common import devices
from pkdb.common.arrays import Array
from pkdb.common.errors import Refusal
from pkdb.common.scalars import find_dtype
from pkdb.live.buffers import check_room
from pkdb.live.repeatable import Repeatable

if TYPE_CHECKING:
    from pkdb.protocol.repeats import Errand, Mark, Step, WatchElement


def elements(array: Array) -> Any:
    """A copy on the host."""
    low, high = array.span()
    check_room(high - low)
    staged = np.empty(high - low, np.uint8)
    devices.copy(staged.ctypes.data, low, high - low, devices.loaded_gpu() if array.on_device else None)
    return np.ndarray(array.shape, find_dtype(array.dtype), staged, array.address - low, array.strides)


def element_of(array: Array, index: Sequence[Any]) -> Array:
    offset = sum(int(each) * stride for each, stride in zip(index, array.strides, strict=False))
    return array._replace(address=array.address + offset, shape=(1,), strides=(array.item_size,))


@dataclass
class Iteration:
    index: list[int]
    turn: int | None = None


class Trace(NamedTuple):
    steps: list[Step]
    store: Mark | None  # its last to the element that was watched


class Rehearsals:
    """The arrays hold the launch's inputs before and after each."""

    def __init__(self, launch: Repeatable) -> None:
        self._launch, self._session = launch, launch.repeats.session
        launch.keep_all()

    @contextlib.contextmanager
    def _run(self, errand: Errand, turn: int | None = None) -> Iterator[Any]:
        try:
            yield self._launch.rehearse(errand, turn)
        finally:
            self._launch.restore()

    def outputs(self) -> contextlib.AbstractContextManager[Any]:
        """Gives the launch's result. Meanwhile the arrays hold its outputs."""
        return self._run({"task": "pass"})

    @contextlib.contextmanager
    def _watching(self, element: Array | None) -> Iterator[None]:
        size, on_device = (element.item_size, element.on_device) if element else (0, False)
        watch: WatchElement = {"type": "watch_element", "element_bytes": size, "on_device": on_device}
        if element:
            self._session.request(
                {**watch, "element": {"address": element.address, "shape": [1], "strides": [size]}}
            )
        try:
            yield
        finally:
            self._session.request(watch)

    def writer(self, element: Array) -> Iteration | None:
        """The last to store to it."""
        with self._watching(element), self._run({"task": "pass"}):
            stores = [(each["store"], turn) for turn, each in self._launch.endings if "store" in each]
        return Iteration(stores[-1][0]["index"], stores[-1][1]) if stores else None

    def trace(self, iteration: Iteration, element: Array | None = None, wants_steps: bool = True) -> Trace:
        steps: list[Step] = []
        if self._launch.launch.policy[0] == "team" and not self._launch.team_size:
            with self._run({"task": "trace", "index": [0, 0]}):
                pass  # Every other iteration's number depends on the size that this shows.
        with self._watching(element), self._run({"task": "trace", "index": iteration.index}, iteration.turn):
            if not self._launch.endings:
                raise Refusal("pkdb cannot follow this kernel's statements")
            marks = [each["store"]["mark"] for _, each in self._launch.endings if "store" in each]
            while wants_steps and (
                more := self._session.request({"type": "read_trace", "first": len(steps)})["steps"]
            ):
                steps += more
        return Trace(steps, marks[-1] if marks else None)
