"""What `eval` adds to Python at the host prompt, so that an expression means what it does in a kernel."""

from __future__ import annotations

import ast
import functools
import importlib
import sys
from collections.abc import Callable
from types import FrameType, FunctionType, MethodType
from typing import Any

from pkdb.common import syntax
from pkdb.live import helper_values
from pkdb.live.definitions import Definitions

_CALLEE = "__pkdb_callee__"
_PROVIDED: dict[str, Callable[[], Any]] = {
    "np": lambda: importlib.import_module("numpy"),
    "math": lambda: importlib.import_module("math"),
    "device_sum": lambda: _device_sum,
}


def _device_sum(array: Any) -> Any:
    from pkdb.evaluate.reductions import device_sum

    if type(array).__module__.startswith(("pykokkos", "pkdb.kokkos")):
        array = next(each for name in ("xp_array", "data") if hasattr(each := getattr(array, name, 0), "sum"))
    if hasattr(array, "is_floating_point"):  # PyTorch's, whose types NumPy does not know
        torch = sys.modules["torch"]
        return array.sum(dtype=torch.float64 if array.is_floating_point() else None).item()
    total = device_sum(array)
    return total.item() if hasattr(total, "item") else total


class _AskAboutCallees(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        node.func = ast.Call(ast.Name(_CALLEE, ast.Load()), [node.func], [])
        return node


def _helper(definitions: Definitions, callee: Any) -> Any:
    """What to call in the callee's place."""
    function: Any = callee.__func__ if type(callee) is MethodType else callee
    if not helper_values.is_helper(definitions, function):
        return callee
    call = functools.partial(_call_helper, definitions, function)
    return functools.partial(call, callee.__self__) if function is not callee else call


def _call_helper(definitions: Definitions, function: FunctionType, /, *arguments: Any, **options: Any) -> Any:
    from pkdb.evaluate import kernel_calls

    return kernel_calls.call(helper_values.describe(definitions, function), arguments, options)


def evaluate(definitions: Definitions, expression: str, frame: FrameType) -> Any:
    node = ast.parse(expression.strip(), "<string>", "eval").body
    variables, free = frame.f_locals, syntax.free_names(node)
    added = {name: _PROVIDED[name]() for name in free & _PROVIDED.keys() - {*variables, *frame.f_globals}}
    if any(not definitions[each].launchable for each in definitions):
        node = _AskAboutCallees().visit(node)
        added[_CALLEE] = functools.partial(_helper, definitions)
    # In the globals, a function's variables are seen by comprehensions and lambdas too.
    names = frame.f_globals | {name: variables[name] for name in free if name in variables} | added
    try:
        is_plain = not added and (variables is frame.f_globals or "globals" in free)
        return eval(syntax.compile_expression(node), frame.f_globals if is_plain else names, variables)
    finally:
        if (kernel_calls := sys.modules.get("pkdb.evaluate.kernel_calls")) is not None:
            kernel_calls.close()  # the program must find no child that it did not start
