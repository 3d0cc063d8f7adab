"""Triton's code generator, made to put a gate before each statement of the user's functions."""

from __future__ import annotations

import ast
import contextlib
import contextvars
import copy
import functools
import warnings
from collections.abc import Iterator
from typing import Any

import triton.language as tl
from triton.compiler import code_generator
from triton.runtime.jit import JITFunction

from pkdb import languages
from pkdb.common import patching
from pkdb.common.files import real_path
from pkdb.languages.triton.probing import (
    blind_spots,
    block_pointers,
    fusion,
    lockstep,
    returns,
    shared_memory,
)
from pkdb.languages.triton.probing.checking import Checker
from pkdb.languages.triton.probing.frame import Frame
from pkdb.languages.triton.probing.outline import names_in
from pkdb.languages.triton.probing.pointers import keep_origins_in_casts
from pkdb.languages.triton.probing.trace import Recipe, Trace

_trace: contextvars.ContextVar[Trace | None] = contextvars.ContextVar("trace", default=None)
_PER_ELEMENT = "cannot stop where Triton calls its function for each element, as in a reduction or a scan"
_LEFT_ALONE = "applies to this loop from the next launch: in this one the loop has been left alone"


class Evaluated(ast.expr):
    """An expression whose operations have been written already."""

    def __init__(self, result: Any) -> None:
        super().__init__()
        self.result = result


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _is_users(function: Any) -> bool:
    return isinstance(function, JITFunction) and not languages.hidden(function.fn.__code__.co_filename)


def _is_tested(function: Any) -> bool:
    return (
        getattr(function, "__triton_builtin__", False)
        or getattr(function, "__name__", "") == "allocate_mbarrier"
    )


def _prepare(semantic: Any, recipe: Recipe) -> None:
    """For every function, with gates or without."""
    if recipe.is_checked:
        block_pointers.follow_block_pointers(semantic)
    if recipe.is_repeat:
        patching.around(semantic, "device_print")(lambda *_: None)


class _Generator(code_generator.CodeGenerator):  # type: ignore[misc]
    """Does as its base does, except in a function that `probed_copy` has made."""

    frame: Frame | None = None
    checker: Checker | None = None
    _is_prepared = False

    def _gated(self) -> Frame | None:
        return self.frame if self.frame and not self.frame.trace.bypass else None

    def visit(self, node: Any) -> Any:
        if self.frame is None:
            return super().visit(node)
        trace = self.frame.trace
        bypass, reads = trace.bypass, trace.uneven_reads
        result = super().visit(node)
        if isinstance(node, ast.stmt):
            trace.bypass = bypass
        self.frame.lockstep.after(node, result, reads)
        if self.checker:
            self.checker.values.note_constant(result)
        return result

    def visit_compound_statement(self, statements: Any) -> None:
        trace = _trace.get()
        if trace is None or not isinstance(statements, list):
            return super().visit_compound_statement(statements)  # type: ignore[no-any-return]
        if not self._is_prepared:
            self._is_prepared = True
            _prepare(self.semantic, trace.recipe)
        if self.frame is None and hasattr(self.jit_fn, "pkdb_call"):
            self.frame = Frame(self, trace, self.jit_fn.pkdb_call)
            keep_origins_in_casts(self.semantic)
            self.checker = Checker(self.frame) if trace.recipe.is_checked else None
        if frame := self._gated():
            return self._visit_with_gates(frame, statements)
        if not trace.rehearsing and (self.frame or _is_users(self.jit_fn)):
            for statement in statements:
                place = real_path(self.file_name), self.begin_line + statement.lineno
                trace.bypassed.setdefault(place, trace.bypass or _PER_ELEMENT)
        super().visit_compound_statement(statements)

    def _begin(self, frame: Frame, statement: ast.stmt) -> None:
        """As in pdb, statements that share a line share a stop."""
        previous, frame.statement = frame.statement, statement
        is_new_line = previous is frame.outline.definition or previous.lineno != statement.lineno
        if is_new_line and not _is_docstring(statement):
            frame.before_statement()
        if self.checker:
            self.checker.values.before_statement()

    def _complete(self, frame: Frame, statement: ast.stmt) -> None:
        before = dict(self.lscope) if isinstance(statement, ast.If | ast.For | ast.While) else {}
        self.visit(statement)
        for name in before.keys() - names_in(statement, ast.Store):  # Only its gates have changed them.
            fusion.carry(before[name], self.lscope.get(name))
        frame.statement = statement
        if self.checker:
            self.checker.values.after_statement()

    def _visit_with_gates(self, frame: Frame, statements: list[ast.stmt]) -> None:
        outer, definition = frame.statement, frame.outline.definition
        if statements is definition.body and frame.call.number and returns.returns_early(definition):
            super().visit_Return(ast.Return(Evaluated(self._visit_to_return(frame, statements))))
            return
        for statement in statements:
            self._begin(frame, statement)
            self._complete(frame, statement)
            if isinstance(statement, ast.Return):
                break
        else:
            if statements is definition.body:
                frame.before_return(None)
            elif loop := frame.outline.loops.get(id(statements)):
                frame.statement = loop  # as in pdb, each pass ends on the loop's own line
                frame.before_statement()
        frame.statement = outer

    def _visit_to_return(self, frame: Frame, statements: list[ast.stmt]) -> Any:
        """Runs through all that is left of a helper, and gives its result."""
        for position, statement in enumerate(statements):
            self._begin(frame, statement)
            if isinstance(statement, ast.Return):
                return self._result(frame, statement)
            if isinstance(statement, ast.If) and returns.holds_return(statement):
                return self._visit_either(frame, statement, statements[position + 1 :])
            self._complete(frame, statement)
        frame.before_return(None)
        return None

    def _visit_either(self, frame: Frame, branch: ast.If, rest: list[ast.stmt]) -> Any:
        def side(statements: list[ast.stmt]) -> Any:
            frame.statement = branch
            return self._visit_to_return(frame, statements + rest)

        bypass, condition = frame.trace.bypass, self.visit(branch.test)
        if not isinstance(condition, tl.tensor):
            return side(branch.body if condition else branch.orelse)
        sides = (lambda: side(branch.body), lambda: side(branch.orelse))
        result = returns.either(frame.writer, condition, *sides)
        frame.trace.bypass = bypass
        return result

    def _result(self, frame: Frame, statement: ast.Return) -> Any:
        value = self.visit(statement.value)
        if self.checker:
            self.checker.values.before_return(value)
        frame.before_return(value)
        return value

    def visit_Evaluated(self, node: Evaluated) -> Any:
        return node.result

    def visit_Return(self, node: ast.Return) -> Any:
        if frame := self._gated():
            node = ast.copy_location(ast.Return(Evaluated(self._result(frame, node))), node)
        return super().visit_Return(node)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        visit = functools.partial(super().visit_IfExp, node)
        return self.checker.values.choose(visit) if self.checker else visit()

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        result = super().visit_BinOp(node)
        if self.checker:
            self.checker.accesses.note_arithmetic(node, result)
        return result

    def _apply_binary_method(self, *arguments: Any) -> Any:
        result, frame = super()._apply_binary_method(*arguments), self._gated()
        if frame is None or frame.trace.rehearsing:
            return result
        method, left, right = arguments[-3:]
        return frame.trace.fusion.repeated(frame.writer, method, left, right, result)

    def _find_carries(self, *arguments: Any, **keywords: Any) -> Any:
        trace = _trace.get()
        if trace is None:
            return super()._find_carries(*arguments, **keywords)
        trace.rehearsing += 1
        try:
            return super()._find_carries(*arguments, **keywords)
        finally:
            trace.rehearsing -= 1

    @contextlib.contextmanager
    def _in_loop(self) -> Iterator[None]:
        frame = self._gated()
        if frame is None:
            yield
            return
        frame.loops.append(frame.place)
        frame.trace.bypass = _LEFT_ALONE if frame.place in frame.trace.recipe.left_alone else ""
        yield
        frame.loops.pop()

    def visit_While(self, node: ast.While) -> None:
        with self._in_loop():
            super().visit_While(node)

    def visit_For(self, node: ast.For) -> None:
        for keyword in getattr(node.iter, "keywords", ()) if self.frame else ():
            # Triton would share a gate's operations out among the partitions that it makes.
            if self.frame and keyword.arg == "warp_specialize" and self.visit(keyword.value):
                keyword.value = ast.copy_location(ast.Constant(False), keyword.value)
                self.frame.trace.remarks["The probes have turned off automatic warp specialisation."] = None
        with self._in_loop():
            super().visit_For(node)
        variable = self.lscope.get(ast.unparse(node.target))
        if self.frame and not self.frame.trace.rehearsing and isinstance(variable, tl.tensor):
            self.frame.ended[ast.unparse(node.target)] = variable.handle.id()

    def call_Function(self, node: Any, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        frame, trace = self._gated(), _trace.get()
        if frame is None or frame.trace.rehearsing:
            result = super().call_Function(node, function, arguments, keywords)
        else:
            result = self._call_with_gates(frame, node, function, arguments, keywords)
        if trace and (self.frame or _is_users(self.jit_fn)):
            if trace.recipe.is_checked and not trace.rehearsing:
                place = real_path(self.file_name), self.begin_line + node.lineno
                blind_spots.note_call(trace, place, function, arguments, keywords, frame is not None)
            trace.uneven_reads += lockstep.differs_by_thread(
                function, [*arguments, *keywords.values()], result
            )
        return result

    def _call_with_gates(
        self, frame: Frame, node: Any, function: Any, arguments: list[Any], keywords: dict[str, Any]
    ) -> Any:
        if is_bound := isinstance(function, code_generator.BoundJITMethod):
            function, arguments = function.__func__, [function.__self__, *arguments]
        if _is_users(function):
            if self.checker:
                passed = dict(zip(function.arg_names, arguments, strict=False)) | keywords
                self.checker.values.before_call(node, len(frame.trace.calls), passed, is_bound)
            function, hidden = frame.probed_call(function, arguments, keywords)
            arguments = [hidden, *arguments]
        elif getattr(function, "__name__", "") == "warp_specialize":
            # Triton puts no barrier between a gate's last read of shared memory and its own use of that
            # memory to pass the partitions their arguments.
            frame.writer.semantic.debug_barrier()
            keywords = copy.copy(keywords)
            partitions = arguments[0] if arguments else keywords.pop("functions_and_args")
            arguments = [self._probed_partitions(frame, partitions), *arguments[1:]]
        call = functools.partial(super().call_Function, node, function)
        if self.checker and isinstance(node, ast.Call) and _is_tested(function):
            result = self.checker.around(node, function, arguments, keywords, call)
        else:
            result = call(arguments, keywords)
        if self.checker and hasattr(function, "pkdb_call"):
            self.checker.values.after_call(node, function.pkdb_call.number, result)
        if isinstance(function, JITFunction):
            return result
        if self.is_gluon:
            frame.trace.copies.note_builtin(
                function, [*arguments, *keywords.values()], result, frame.place[1]
            )
            if frame.call.number or frame.trace.recipe.only is not None:
                shared_memory.await_store(frame.writer, function)
        return frame.lockstep.loaded(node, function, arguments, keywords, result)

    @staticmethod
    def _probed_partitions(frame: Frame, partitions: Any) -> list[tuple[Any, Any]]:
        probed = []
        for number, (function, arguments) in enumerate(partitions):
            function = getattr(function, "value", function)
            if _is_users(function):
                partition = frame.trace.partitions if number else None
                frame.trace.partitions += number > 0
                function, hidden = frame.probed_call(function, list(arguments), {}, partition)
                arguments = tl.tuple([hidden, *arguments])
            probed.append((function, arguments))
        return probed


@contextlib.contextmanager
def tracing(trace: Trace) -> Iterator[None]:
    """Other threads may compile meanwhile: they have no trace, so the subclass changes nothing for them."""
    token = _trace.set(trace)
    try:
        with (
            patching.Temporary(code_generator, "CodeGenerator", _Generator),
            warnings.catch_warnings(action="ignore"),  # The ordinary build has given them.
        ):
            yield
    finally:
        _trace.reset(token)
