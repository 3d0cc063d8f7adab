"""The NaN and infinity tests of a debug variant.

Every floating-point value that a statement assigns, passes, returns, loads or stores has a number, which is
the same in each variant of a kernel. One variant leaves a trail of them all, and the next stops at those that
have been blamed. A variant that must do without a lean run tests what it stores for NaNs, and every value for
infinities that its operands did not have.
"""

from __future__ import annotations

import ast
import functools
import math
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import triton.language as tl

from pkdb.common.syntax import called_name
from pkdb.languages.triton.probing.frame import Frame
from pkdb.languages.triton.probing.outline import names_in
from pkdb.languages.triton.probing.trace import Value
from pkdb.languages.triton.probing.trail import CLASSES, Trail
from pkdb.languages.triton.probing.writer import Tensor, shape_of

if TYPE_CHECKING:
    from pkdb.protocol.basics import Opaque

_INFINITY = re.compile(r"\binf\b", re.IGNORECASE)
_MIXING = re.compile(
    r"(cum|arg|xor_)?(sum|prod|max|min)|dot\w*|\w*mma\w*|trans|permute|reshape|view|ravel|flip|sort|topk|gather|join"
    r"|split|cat|interleave|reduce|associative_scan|softmax|histogram|load|async_\w+"
)
_RESULT = "<result>"


def _reals(value: Any) -> list[Tensor]:
    if isinstance(value, tl.tuple):
        return [each for item in value for each in _reals(item)]
    if getattr(value, "__triton_aggregate__", False):
        return [each for name, _ in value.type.fields for each in _reals(getattr(value, name))]
    return [value] if isinstance(value, tl.tensor) and value.dtype.is_floating() else []


class _Source(NamedTuple):
    """An expression, as the trail knows it."""

    group: int
    reads: tuple[Hashable, ...] = ()
    mixes: bool = False


class ValueChecks:
    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._writer = frame.writer
        self._op = frame.writer.op
        self._trace = frame.trace
        self._recipe = frame.trace.recipe
        self._trail = Trail(frame.writer, frame.trace, frame.program) if self._recipe.leaves_trail else None
        self._results: dict[ast.AST, Hashable] = {}  # the keys of the statement's loads and calls
        self._operands: list[Tensor] = []  # the statement's, from which an infinity may come
        self._names_infinity = False

    # --- Statements ---

    def before_statement(self) -> None:
        statement, self._results = self._frame.statement, {}
        head = getattr(statement, "test", None) or getattr(statement, "iter", statement)
        self._names_infinity = bool(_INFINITY.search(ast.unparse(head)))
        self._operands = []
        if "inf" in self._recipe.checks and not self._trace.rehearsing:
            read = names_in(head, ast.Load) + names_in(head, ast.Store) * isinstance(head, ast.AugAssign)
            named = ((name, self._frame.variable(name)) for name in dict.fromkeys(read))
            values = (value for name, value in named if not self._frame.may_be_dropped(name, value))
            self._operands = [each for value in values for each in _reals(value)]

    def note_constant(self, value: Any) -> None:
        value = value.value if isinstance(value, tl.constexpr) else value
        self._names_infinity |= isinstance(value, float) and math.isinf(value)

    def choose(self, visit: Callable[[], Any]) -> Any:
        """For `a if test else b`. What is computed on one side cannot be used after it."""
        count = len(self._operands)
        result = visit()
        if len(self._operands) > count:
            self._operands[count:] = _reals(result)
        return result

    def after_statement(self) -> None:
        statement = self._frame.statement
        if not isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign) or statement.value is None:
            return
        source = self._source(
            statement.value, *[statement.target] if isinstance(statement, ast.AugAssign) else ()
        )
        for name in names_in(statement, ast.Store):
            value = self._frame.variable(name)
            is_dropped = self._frame.may_be_dropped(name, value)
            self._computed(
                value, {"name": name, "verb": "became"}, source, (self._frame.call.number, name), is_dropped
            )

    def before_return(self, value: Any) -> None:
        if (returned := getattr(self._frame.statement, "value", None)) is not None:
            facts = {"name": f"{self._frame.outline.definition.name}()", "verb": "returned"}
            self._computed(value, facts, self._source(returned), (self._frame.call.number, _RESULT))

    def before_call(self, node: ast.AST, callee: int, parameters: dict[str, Any], is_bound: bool) -> None:
        """Of a helper, whose `parameters` are in the order of the call's arguments."""
        given: list[ast.AST] = [node]  # An operator may call one too.
        if isinstance(node, ast.Call):
            given = [*[node.func][:is_bound], *node.args, *(each.value for each in node.keywords)]
        is_plain = len(given) == len(parameters) and not any(isinstance(each, ast.Starred) for each in given)
        for number, (name, value) in enumerate(parameters.items()):
            parts = given[number : number + 1] if is_plain else given
            facts = {"name": ast.unparse(parts[0]) if is_plain else name, "verb": "was passed as"}
            self._computed(value, facts, self._source(*parts), (callee, name))

    def after_call(self, node: ast.AST, callee: int, result: Any) -> None:
        self._results[node] = callee, _RESULT
        self._operands += _reals(result)

    # --- Memory ---

    def loaded(self, node: ast.AST, value: Any, active: Any, facts: Opaque, addresses: Tensor) -> None:
        if _reals(value):
            self._results[node] = key = "loaded", self._trace.value_count
            self._test(value, "loaded", facts | {"loaded": True}, self._source(), key, active, addresses)
            self._operands.append(value)

    def stored(self, node: ast.AST, value: Any, active: Any, facts: Opaque, addresses: Tensor) -> None:
        if _reals(value):
            self._test(value, "stored", facts, self._source(node), None, active, addresses)

    def shared(self, node: ast.AST, buffer: Any, stored: Any = None) -> None:
        """An access to shared memory. Buffers are told apart by their type and shape alone."""
        key = "shared", buffer.dtype.name, tuple(shape_of(buffer))
        if stored is None:
            self._results[node] = key
        else:
            self._computed(stored, {"name": "the tile", "verb": "was stored as"}, self._source(node), key)

    # --- Tests ---

    def _source(self, *nodes: ast.AST) -> _Source:
        parts = [each for node in nodes for each in self._parts(node)]
        reads = (
            self._results.get(each) or (self._frame.call.number, getattr(each, "id", None))
            for each in parts
            if each in self._results or isinstance(each, ast.Name)
        )
        mixes = any(
            getattr(each, "attr", "") == "T"
            or (each not in self._results and _MIXING.fullmatch(called_name(each)))
            for each in parts
        )
        return _Source(self._trace.value_count, tuple(dict.fromkeys(reads)), mixes)

    def _parts(self, node: ast.AST) -> Iterator[ast.AST]:
        yield node
        for child in () if node in self._results else ast.iter_child_nodes(node):
            yield from self._parts(child)

    def _computed(
        self, value: Any, facts: Opaque, source: _Source, key: Hashable, is_dropped: bool = False
    ) -> None:
        for each in _reals(value):
            self._test(None if is_dropped else each, "computed", facts, source, key)

    def _test(
        self,
        value: Tensor | None,
        role: Literal["computed", "loaded", "stored"],
        facts: Opaque,
        source: _Source,
        key: Hashable,
        active: Any = True,
        addresses: Tensor | None = None,
    ) -> None:
        if not self._trace.writes_gates:
            return
        self._trace.value_count = number = self._trace.value_count + 1
        if value is None:
            return
        shown = functools.cache(lambda: self._writer.shown(self._writer.laid_out(value)))

        def is_of(kind: str) -> Tensor:
            return self._op("and", self._is(kind, shown()), self._writer.laid_out(active))

        def report(kind: str, bad: Tensor, suspect: int | None = None) -> None:
            evidence = {"bad": bad, "value": shown()} | ({} if addresses is None else {"address": addresses})
            self._frame.report(bad, facts | {"kind": kind}, evidence, suspect, facts.get("verb") == "became")

        if self._trail:
            self._trace.values[number] = Value(
                self._frame.place, role, facts.get("name", "a value"), tuple(shape_of(value)), source.group,
                key, source.reads, source.mixes, self._names_infinity and role != "loaded",
                facts.get("origin"),
            )  # fmt: skip
            self._trail.enter(number, {kind: is_of(kind) for kind in CLASSES})
        for suspect, sought in enumerate(self._recipe.sought):
            if sought.test == number:
                is_there = self._op("eq", self._writer.positions(shown()), self._frame.suspected_at(suspect))
                report(sought.kind, self._op("and", is_of(sought.kind), is_there), suspect)
        if "nan" in self._recipe.checks and role == "stored":
            report("nan", is_of("nan"))
        # An infinity that the statement names, or was given, is masking and not overflow.
        if "inf" in self._recipe.checks and (role == "loaded" or not self._names_infinity):
            report(
                "inf", self._not_inherited(is_of("inf"), shown(), () if role == "loaded" else self._operands)
            )

    def _is(self, kind: str, value: Tensor) -> Tensor:
        if kind == "nan":
            return self._op("ne", value, value)
        return self._op("eq", self._writer.do(tl.abs, value), math.inf)

    def _not_inherited(self, bad: Tensor, value: Tensor, operands: Sequence[Tensor]) -> Tensor:
        writer = self._writer
        for operand in (writer.shown(writer.laid_out(each)) for each in operands):
            if value.type.with_element_ty(tl.int1) == operand.type.with_element_ty(tl.int1):
                inherited = self._is("inf", operand)
            else:
                above, below = (writer.any(self._op("eq", operand, each)) for each in (math.inf, -math.inf))
                inherited = writer.do(tl.where, self._op("gt", value, 0), above, below)
            bad = self._op("and", bad, self._op("invert", inherited))
        return bad
