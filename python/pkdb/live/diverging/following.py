"""In an entry's process: finds out for `diverge` how the other launch comes by its outputs."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import TYPE_CHECKING, Any

import numpy as np

from pkdb.common.arrays import Array, dtype_name
from pkdb.common.errors import Refusal, describe
from pkdb.common.files import real_path
from pkdb.languages.interface import Call, LiveSupport
from pkdb.live.diverging.guide import Guide
from pkdb.live.job import Inquiry
from pkdb.live.rehearsals import Iteration, Rehearsals
from pkdb.live.repeatable import Repeatable

if TYPE_CHECKING:
    from pkdb.protocol.repeats import Assigned, Step

_MOST_STEPS = 1 << 20
_NUMBERS = (int, float, np.ndarray, np.generic)
Intercept = Callable[[Callable[[], object], Callable[[Repeatable], None]], bool]
"""The door's."""


class _Enough(BaseException):
    pass


def _is_same(one: list[int], other: list[int]) -> bool:
    """One of them may leave out zeros at the end."""
    return one + [0] * (len(other) - len(one)) == other + [0] * (len(one) - len(other))


class _PythonRun:
    """Follows kernel code through Python's tracing. Its iterations run one after another."""

    def __init__(self, language: LiveSupport, call: Call, inquiry: Inquiry, element: Array | None) -> None:
        function = language.function_of(call.kernel)
        assert function is not None
        self._guide, self._call, self._inquiry, self._element = Guide.of(language), call, inquiry, element
        self._kernel = function.__code__.co_filename, function.__name__
        self._calls: list[dict[str, Assigned]] = []  # what each has last been said to have
        self.steps: list[Step] = []
        self.index: list[int] | None = None  # of the iteration that is running
        self.writer: list[int] | None = None
        self._contents = self._read()

    def _read(self) -> bytes:
        return ctypes.string_at(self._element.address, self._element.item_size) if self._element else b""

    def note_writer(self) -> None:
        if self._read() != self._contents:
            self._contents, self.writer = self._read(), self.index

    def on_call(self, frame: FrameType, _event: str, _argument: object) -> Any:
        code = frame.f_code
        if code.co_filename not in self._inquiry.files or code.co_name.startswith("<"):
            return None
        if not self._calls:
            if (code.co_filename, code.co_name) != self._kernel:
                return None
            self.note_writer()
            self.index = self._guide.iteration_in(self._call, frame)
            if self._inquiry.index is None or not _is_same(self.index, self._inquiry.index):
                return None
        self._calls.append({})
        return self._on_step

    def _parts(self, name: str, value: Any) -> Iterator[Assigned]:
        if isinstance(value := self._guide.number_in(value), tuple):
            yield from (part for at, each in enumerate(value) for part in self._parts(f"{name}[{at}]", each))
        elif isinstance(value, _NUMBERS) and (dtype := dtype_name((array := np.asarray(value)).dtype)):
            yield {"name": name, "dtype": dtype, "shape": list(array.shape), "bytes": array.tobytes().hex()}

    def _on_step(self, frame: FrameType, event: str, _argument: object) -> Any:
        if event == "exception":
            sys.settrace(None)
            return None
        known = self._calls[-1]
        parts = (part for name, value in frame.f_locals.items() for part in self._parts(name, value))
        assigned = [each for each in parts if known.get(each["name"]) != each]
        known |= {each["name"]: each for each in assigned}
        place = real_path(frame.f_code.co_filename), frame.f_lineno
        depth, leaving = len(self._calls) - 1, event == "return"
        self.steps.append(
            {"file": place[0], "line": place[1], "depth": depth, "leaving": leaving, "assigned": assigned}
        )
        if len(self.steps) > _MOST_STEPS:
            raise Refusal(f"the iteration has over {_MOST_STEPS} statements")
        if leaving:
            self._calls.pop()
            if not self._calls:
                raise _Enough
        return self._on_step


def _in_python(language: LiveSupport, call: Call, inquiry: Inquiry, element: Array | None) -> dict[str, Any]:
    run, failure = _PythonRun(language, call, inquiry, element), ""
    sys.settrace(run.on_call)
    try:
        with contextlib.suppress(_Enough):
            language.run(call)
    except Refusal:
        raise
    except Exception as error:
        while isinstance(error.__cause__, Exception):
            error = error.__cause__
        failure = describe(error)
    finally:
        sys.settrace(None)
    run.note_writer()
    return {"steps": run.steps, "index": run.index if failure else run.writer, "failure": failure}


def _compiled(
    intercept: Intercept, run: Callable[[], Any], inquiry: Inquiry, element: Array | None
) -> dict[str, Any]:
    """This process is itself under pkdb."""
    found: dict[str, Any] = {}

    def inquire(launch: Repeatable) -> None:
        rehearsals = Rehearsals(launch)
        if inquiry.index is not None:
            found["steps"] = rehearsals.trace(Iteration(inquiry.index, inquiry.turn)).steps
        elif element is not None and (writer := rehearsals.writer(element)):
            found["index"] = writer.index

    if not intercept(run, inquire):
        raise Refusal("pkdb cannot follow its statements")
    return found


def answer(
    intercept: Intercept, language: LiveSupport, call: Call, inquiry: Inquiry, element: Array | None
) -> dict[str, Any]:
    """`element` is the inquiry's, where the kernel finds it."""
    if inquiry.parts:
        parts = (Guide.of(language).narrowed(call, begin, end) for begin, end in inquiry.parts)
        return {"results": [repr(np.asarray(language.run(each)).tolist()) for each in parts if each]}
    if not inquiry.needs_probes:
        return _in_python(language, call, inquiry, element)
    return _compiled(intercept, functools.partial(language.run, call), inquiry, element)
