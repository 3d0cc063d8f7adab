"""`verify ARRAY = EXPRESSION`: compares what a launch will leave in an array with what it should."""

from __future__ import annotations

import ast
import builtins
import contextlib
from collections.abc import Iterator, Sequence
from types import FrameType, SimpleNamespace
from typing import Any

import numpy as np

from pkdb.common import syntax
from pkdb.common.arrays import Array
from pkdb.common.errors import Refusal, describe
from pkdb.evaluate import tensors
from pkdb.live import differences, report
from pkdb.live.definitions import Definitions
from pkdb.live.rehearsals import Rehearsals, element_of, elements
from pkdb.live.repeatable import Repeatable
from pkdb.live.revisions import mentioned


def _host_names(frames: Sequence[FrameType]) -> dict[str, Any]:
    names: dict[str, Any] = {"np": np}
    for frame in reversed(frames):
        names |= frame.f_globals | dict(frame.f_locals)
    return names


def _evaluate(node: ast.expr, names: dict[str, Any]) -> Any:
    try:
        return eval(syntax.compile_expression(node), names)
    except Exception as error:
        raise Refusal(f"{ast.unparse(node)}: {describe(error)}") from None


def _with_arguments(frames: Sequence[FrameType], arguments: dict[str, Any]) -> dict[str, Any]:
    fields = {name[5:]: each for name, each in arguments.items() if name.startswith("self.")}
    return _host_names(frames) | arguments | ({"self": SimpleNamespace(**fields)} if fields else {})


class Verify:
    """It refuses at once what can fit no launch."""

    def __init__(self, definitions: Definitions, text: str, frames: Sequence[FrameType]) -> None:
        statements: list[ast.stmt] = []
        with contextlib.suppress(SyntaxError, ValueError):
            statements = ast.parse(text).body
        if len(statements) != 1 or not isinstance(only := statements[0], ast.Assign) or only.targets[1:]:
            raise Refusal("Usage: verify ARRAY = EXPRESSION")
        self._target, self._expected = syntax.parse_expression(ast.unparse(only.targets[0])), only.value
        self._frames = frames
        codes = [definitions[each].language.code_of(each) for each in definitions]
        known = {*_host_names(frames), *dir(builtins), *(name for code in codes for name in code.co_varnames)}
        for node in ast.walk(self._target):
            if isinstance(node, ast.Name) and node.id not in known:
                raise Refusal(f"{node.id} is neither a kernel's parameter nor a variable here")

    def _array(self, launch: Repeatable) -> Array:
        language, text = launch.language, ast.unparse(self._target)
        value = _evaluate(self._target, _with_arguments(self._frames, language.named(launch.call)))
        if (array := language.memory_of(value, launch.launch)) is None:
            raise Refusal(f"{text} is no array")
        low, high = array.span()
        if not any(each.address < high and low < each.address + each.size for each in launch.written()):
            raise Refusal(f"{launch.name} does not write {text}")
        return array

    def check(self, launch: Repeatable) -> None:
        self._array(launch)

    def _arguments(self, launch: Repeatable) -> Iterator[tuple[str, Any]]:
        """A framework's own arrays can do little on the host, so they come as NumPy's."""
        used = mentioned(self._expected)
        for name, value in launch.language.named(launch.call).items():
            is_plain = tensors.library_of(value) or isinstance(value, np.ndarray)
            array = (
                None
                if is_plain or name.removeprefix("self.") not in used
                else launch.language.memory_of(value, launch.launch)
            )
            yield name, elements(array) if array else value

    def _reference(self, launch: Repeatable, shape: Sequence[int]) -> Any:
        try:
            value = _evaluate(self._expected, _with_arguments(self._frames, dict(self._arguments(launch))))
            array = None if tensors.library_of(value) else launch.language.describe(value)
            expected = elements(array) if array else np.array(tensors.to_numpy(value))
        finally:
            launch.restore()
        if expected.dtype.kind in "OSUMm":
            raise Refusal(f"{ast.unparse(self._expected)} gives neither a number nor an array of numbers")
        with contextlib.suppress(ValueError):
            return np.broadcast_to(expected, shape)
        return expected

    def carry_out(self, launch: Repeatable) -> Iterator[str]:
        array, name = self._array(launch), ast.unparse(self._target)
        rehearsals, tolerance = (
            Rehearsals(launch),
            differences.Tolerance(*launch.repeats.session.settings["tolerance"]),
        )
        expected = self._reference(launch, array.shape)
        with rehearsals.outputs():
            got = elements(array)
        yield f"--- Comparison: {launch.name} vs {ast.unparse(self._expected)} ---"
        yield from report.describe(name, got, expected, tolerance)
        got, expected = np.atleast_1d(got, expected)
        if got.shape != expected.shape or not (found := differences.compare(got, expected, tolerance)).beyond:
            return
        index = np.unravel_index(found.worst, got.shape)
        worst = f"{name}[{', '.join(map(str, index))}]"
        element, values = element_of(array, index), f"{got[index]!s} vs {expected[index]!s}"
        writer = rehearsals.writer(element)
        if writer is None or (mark := rehearsals.trace(writer, element, wants_steps=False).store) is None:
            yield f"The worst element is {worst}, {values}. pkdb has seen the launch make no store to it."
            return
        yield f"The worst element is {worst}, {values}. This is its store:"
        launch.errand, launch.turn = {"task": "stop", "index": writer.index, "mark": mark}, writer.turn
