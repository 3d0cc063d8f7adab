"""The launches that the program's source shows to be coming, so that their kernels can be built ahead.

They are those written in the functions that are running, and in the other methods of their `self`. One counts
only if its kernel and arguments exist already. None of the program's code is run to find them.
"""

from __future__ import annotations

import ast
import contextlib
import inspect
import operator
from collections.abc import Iterator, Mapping
from types import FrameType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, Literal

from pkdb._core import read_locals
from pkdb.agent.frames import host_frames
from pkdb.agent.kernel_breakpoints import breakpoints_in
from pkdb.agent.launcher import Launcher
from pkdb.common.errors import Refusal
from pkdb.common.files import is_library_file, real_path
from pkdb.evaluate import sources
from pkdb.languages.interface import Call, Kernel
from pkdb.languages.pykokkos.live import Kokkos

_OPERATIONS = {f"parallel_{each}": each for each in ("for", "reduce", "scan")}
_POLICIES = ("RangePolicy", "MDRangePolicy", "TeamPolicy")
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def _attribute(owner: object, name: str) -> Any:
    found = inspect.getattr_static(owner, name)
    is_own = isinstance(owner, type | ModuleType) or name in getattr(owner, "__dict__", ())
    if type(found) in (FunctionType, MemberDescriptorType) and not is_own:
        return found.__get__(owner)
    if inspect.isdatadescriptor(found):
        raise LookupError(name)
    return found


def _value(node: ast.expr, names: Mapping[str, Any]) -> Any:
    """Raises if it is not known."""
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return names[name]
        case ast.Attribute(owner, name):
            return _attribute(_value(owner, names), name)
        case ast.UnaryOp(ast.USub(), operand):
            return -_number(operand, names)
        case ast.BinOp(left, sign, right):
            return _OPERATORS[type(sign)](_number(left, names), _number(right, names))
    raise LookupError(node)


def _number(node: ast.expr, names: Mapping[str, Any]) -> Any:
    if type(value := _value(node, names)) not in (int, float):
        raise LookupError(node)
    return value


def _size(node: ast.expr, names: Mapping[str, Any]) -> Any:
    """Of a policy, whose kernel is the same for any."""
    if isinstance(node, ast.List | ast.Tuple):
        return [_size(each, names) for each in node.elts]
    with contextlib.suppress(LookupError, AttributeError):
        return _value(node, names)
    return 1


def _policy(node: ast.expr, names: Mapping[str, Any]) -> Any:
    if not isinstance(node, ast.Call) or ast.unparse(node.func).rpartition(".")[2] not in _POLICIES:
        return _size(node, names)
    make = _value(node.func, names)
    if make.__module__.partition(".")[0] not in ("pykokkos", "pkdb"):
        raise LookupError(node)
    return make(*(_size(each, names) for each in node.args))


def _call(language: Kokkos, node: ast.Call, operation: str, names: Mapping[str, Any]) -> Call:
    is_labelled = len(node.args) > 2 and language.function_of(_size(node.args[2], names)) is not None
    policy, kernel = node.args[is_labelled : is_labelled + 2]
    if language.function_of(workunit := _value(kernel, names)) is None:
        raise LookupError(kernel)
    arguments: dict[str, Any] = {}
    for keyword in node.keywords:
        value = _value(keyword.value, names)
        if keyword.arg is None and type(value) is not dict:
            raise LookupError(keyword)
        arguments |= value if keyword.arg is None else {keyword.arg: value}
    given = _policy(policy, names)
    is_policy = isinstance(given, language.api.ExecutionPolicy)
    return language.call_of(
        operation, given if is_policy else language.api.RangePolicy(0, 1), workunit, arguments
    )


def _calls_in(statements: list[ast.stmt]) -> Iterator[ast.Call]:
    pending: list[ast.AST] = list(statements)
    for node in pending:  # grows as it is read
        if isinstance(node, ast.Call):
            yield node
        if not isinstance(node, sources.Function | ast.ClassDef | ast.Lambda):
            pending += ast.iter_child_nodes(node)


def _written_near(frame: FrameType) -> Iterator[tuple[ast.Call, Mapping[str, Any]]]:
    """Those from the current line on come first."""
    source, variables = sources.load(real_path(frame.f_code.co_filename)), read_locals(frame)
    definition = source.definition_of(frame.f_code)
    if definition is None and frame.f_code.co_name != "<module>":
        return
    names, calls = {**frame.f_globals, **variables}, _calls_in((definition or source.tree).body)
    for call in sorted(calls, key=lambda each: (each.lineno < frame.f_lineno, each.lineno)):
        yield call, names
    classes = (each for each in ast.walk(source.tree) if isinstance(each, ast.ClassDef))
    for body in (each.body for each in classes if definition in each.body and "self" in variables):
        for method in body:
            if isinstance(method, ast.FunctionDef) and method is not definition:
                yield from (
                    (call, {**frame.f_globals, "self": variables["self"]}) for call in _calls_in(method.body)
                )


def likely_form(launcher: Launcher, kernel: Kernel) -> Literal["", "debug", "checked"]:
    """Of the build that its next launch will need."""
    if launcher.coverage.checks_on(kernel.names):
        return "checked"
    return "debug" if breakpoints_in(launcher.session, kernel) else ""


def coming_calls(language: Kokkos) -> Iterator[Call]:
    """The likeliest first."""
    for frame in [each for each in host_frames() if not is_library_file(each.f_code.co_filename)]:
        try:
            written = list(_written_near(frame))
        except Refusal:
            continue
        for node, names in written:
            name = node.func.attr if isinstance(node.func, ast.Attribute) else getattr(node.func, "id", "")
            try:
                call = _call(language, node, _OPERATIONS[name], names)
            except Exception:  # It is no launch, or not one that can be made yet.
                continue
            yield call
