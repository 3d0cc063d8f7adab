"""Has a call that takes one of the program's objects made where that object is.

`type(x)`, `np.array(x)` and `json.dumps(x)` would else answer for the proxy.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from pkdb.evaluate import tensors
from pkdb.evaluate.proxies import Proxy

ROUTE = "__route__"


def _stays_here(function: Any) -> bool:
    if type(function) is FunctionType:  # typed at the prompt, or pkdb's
        return type(function.__globals__) is not dict or function.__module__.startswith("pkdb.")
    if type(function) in (BuiltinFunctionType, MethodType):  # A method may change its object.
        return not isinstance(function.__self__, ModuleType | str | bytes | type | None)
    return type(function) is functools.partial or type(function).__module__.startswith("pkdb.")


def _call(function: Any, /, *given: Any, **named: Any) -> Any:
    proxy = next((each for each in tensors.leaves((given, named)) if type(each) is Proxy), None)
    if proxy is not None and function is not print:
        return proxy._pkdb.host.apply(function, *given, **named)
    # These may yet be given proxies, by a generator.
    if given and (function is map or function is filter) and given[0] is not None:
        given = (route(given[0]), *given[1:])
    if named.get("key") is not None and any(function is each for each in (sorted, min, max)):
        named["key"] = route(named["key"])
    return function(*given, **named)


def route(function: Any) -> Callable[..., Any]:
    reads_its_caller = any(function is each for each in (eval, exec, globals, super))
    is_local = reads_its_caller or not callable(function) or _stays_here(function)
    return function if is_local else functools.partial(_call, function)


def _routed(function: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(ROUTE, ast.Load()), [function], [])


class Calls(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        node.func = _routed(node.func)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        """A proxy has a `__class__` and a `__doc__` of its own."""
        self.generic_visit(node)
        if not node.attr.startswith("__") or not isinstance(node.ctx, ast.Load):
            return node
        return ast.Call(_routed(ast.Name("getattr", ast.Load())), [node.value, ast.Constant(node.attr)], [])
