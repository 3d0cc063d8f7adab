"""Under `bounds`, stops at a `device_assert` that is about to fail.

Inductor's guard of an index says only `index out of bounds: 0 <= tmp4 < 10`. The statements round it give the
index as the program had it, its limit, and the array.
"""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

import triton.language as tl

from pkdb.common.syntax import called_name
from pkdb.languages.triton.probing.outline import names_in
from pkdb.languages.triton.probing.pointers import origin_of

if TYPE_CHECKING:
    from pkdb.languages.triton.probing.access_checks import AccessChecks
    from pkdb.languages.triton.probing.frame import Frame
    from pkdb.protocol.basics import Opaque

_INDUCTORS = "index out of bounds: "


class AssertionChecks:
    def __init__(self, frame: Frame, accesses: AccessChecks) -> None:
        self._frame = frame
        self._writer = frame.writer
        self._accesses = accesses

    def before(self, node: ast.Call, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> None:
        """It changes the condition, so that `skip` and `quit` get past it."""
        frame, writer = self._frame, self._writer
        if function.__name__ != "device_assert" or "bounds" not in frame.trace.recipe.checks:
            return
        given = dict(zip(("cond", "msg", "mask"), arguments, strict=False)) | keywords
        if not frame.generator.builder.options.debug or not isinstance(given.get("cond"), tl.tensor):
            return
        bad = writer.op("invert", writer.cast(given["cond"], tl.int1))
        if isinstance(given.get("mask"), tl.tensor):
            bad = writer.op("and", bad, given["mask"])
        message = str(getattr(given.get("msg", ""), "value", given.get("msg", "")))
        check: Opaque = {"kind": "bounds", "verb": "asserted", "name": message}
        evidence = {"bad": bad}
        if message.startswith(_INDUCTORS) and node.args:
            self._describe_index(node.args[0], check, evidence)
        is_left_out = self._accesses.is_left_out(frame.report(bad, check, evidence))
        arguments[:] = [writer.op("or", writer.op("invert", bad), is_left_out), message]
        keywords.clear()

    def _describe_index(self, condition: ast.expr, check: Opaque, evidence: dict[str, Any]) -> None:
        writer, generator = self._writer, self._frame.generator
        tests = {type(each.ops[0]): each for each in ast.walk(condition) if isinstance(each, ast.Compare)}
        if not tests.keys() & {ast.Lt, ast.LtE}:
            return
        index = tests[ast.Lt].left if ast.Lt in tests else tests[ast.LtE].comparators[0]
        variables = [name for name in names_in(index, ast.Load) if name.startswith("tmp")]
        is_variable = len(variables) == 1 and not isinstance(index, ast.BinOp)
        parts = {"value": (is_variable and self._before_wrapping(variables[0])) or index}
        if ast.Lt in tests:
            parts["old"] = tests[ast.Lt].comparators[0]
        for name, part in parts.items():
            value = writer.cast(writer.semantic.to_tensor(generator.visit(part)), tl.int64)
            evidence[name] = writer.semantic.broadcast_impl_value(value, evidence["bad"])[0]
        if is_variable:
            check["origin"] = self._array_indexed_by(variables[0])

    def _assigned(self, name: str) -> ast.expr | None:
        line = self._frame.statement.lineno
        earlier = [each for each in self._frame.outline.assignments(name) if each.lineno < line]
        return getattr(earlier[-1], "value", None) if earlier else None

    def _before_wrapping(self, name: str) -> ast.expr | None:
        """A negative one counts from the end: `tmp3 = tmp0 < 0`, then `tl.where(tmp3, tmp2, tmp0)`."""
        choice = self._assigned(name)
        if not isinstance(choice, ast.Call) or called_name(choice) != "where" or len(choice.args) != 3:
            return None
        test = self._assigned(ast.unparse(choice.args[0]))
        return choice.args[2] if test and ast.unparse(test) == f"{ast.unparse(choice.args[2])} < 0" else None

    def _array_indexed_by(self, name: str) -> int | None:
        """That of the first access from here on whose address has it."""
        variables = self._frame.variables()
        calls = (each for each in ast.walk(self._frame.outline.definition) if isinstance(each, ast.Call))
        for call in sorted(calls, key=lambda each: each.lineno):
            names = names_in(call.args[0], ast.Load) if call.args else []
            if call.lineno > self._frame.statement.lineno and name in names:
                for pointer in map(variables.get, names):
                    if isinstance(pointer, tl.tensor) and pointer.dtype.is_ptr():
                        return origin_of(pointer)
        return None
