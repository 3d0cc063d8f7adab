"""Warp's kernels, functions and types, for another process (pkdb.live.shipping)."""

from __future__ import annotations

import operator
import sys
from typing import Any

import warp
from warp._src import codegen, context, types

from pkdb.common.errors import Refusal
from pkdb.languages import hidden

_COMPOSITES = {
    "vec_t": lambda length, dtype: types.vector(length, dtype),
    "mat_t": lambda rows, columns, dtype: types.matrix((rows, columns), dtype),
    "quat_t": types.quaternion,
    "transform_t": types.transformation,
}


def reduce(value: Any) -> Any:
    """As `__reduce__`."""
    if isinstance(value, context.Kernel):
        kernel = value.generic_parent or value
        if not kernel.adj.fun_lineno or kernel.adj.transformers:
            raise Refusal(f"the text of {kernel.key} is made as the program runs")
        return _kernel, (kernel.func, kernel.key, kernel.options, kernel.module.options)
    if isinstance(value, context.Function):
        return _reduce_function(value)
    if isinstance(value, codegen.Struct):
        return _struct, (value.key, {name: field.type for name, field in value.vars.items()})
    if types.type_is_composite(value):
        return _composite, (value._wp_generic_type_str_, *value._wp_type_params_)
    if types.type_is_composite(type(value)):
        return _composite_value, (type(value), bytes(value))
    if types.is_array(value) and not getattr(value, "ptr", None):  # an annotation
        return _array_type, (types.concrete_array_type(value), value.dtype, value.ndim)
    return NotImplemented


def _reduce_function(function: Any) -> Any:
    if function.is_builtin():
        return _built_in, (function.key,)
    if hidden(function.func.__code__.co_filename):
        return operator.attrgetter(function.func.__qualname__), (sys.modules[function.func.__module__],)
    overloads = [*function.user_overloads.values(), *function.user_templates.values()]
    written = [each for each in overloads if each.generic_parent is None]
    parts = [
        (each.func, each.native_snippet, each.adj_native_snippet, each.replay_snippet) for each in written
    ]
    # A custom gradient may name its function, and so comes afterwards.
    gradient, replay = (
        each and each.func for each in (function.custom_grad_func, function.custom_replay_func)
    )
    return _function, (function.key, parts), (gradient, replay), None, None, _add_gradient


def _kernel(function: Any, key: str, options: dict[str, Any], module_options: dict[str, Any]) -> Any:
    module = context.Module(key)
    module.options |= module_options
    return context.Kernel(function, key, module, options)


def _function(key: str, parts: list[tuple[Any, ...]]) -> Any:
    module = context.Module(key)
    for function, native, adjoint, replay in parts:
        scope = {function.__name__: module.functions.get(key)}
        snippets = {"native_snippet": native, "adj_native_snippet": adjoint, "replay_snippet": replay}
        context.Function(function, key, "", module=module, scope_locals=scope, **snippets)
    return module.functions[key]


def _add_gradient(function: Any, custom: tuple[Any, Any]) -> None:
    for decorator, each in zip((warp.func_grad, warp.func_replay), custom, strict=True):
        if each is not None:
            decorator(function)(each)


def _built_in(key: str) -> Any:
    return context.builtin_functions[key]


def _struct(key: str, fields: dict[str, Any]) -> Any:
    return codegen.Struct(key, type(key, (), {"__annotations__": fields}), context.Module(key))


def _composite(kind: str, *parameters: Any) -> Any:
    return _COMPOSITES[kind](*parameters)


def _composite_value(kind: Any, data: bytes) -> Any:
    return kind.from_buffer_copy(data)


def _array_type(family: Any, dtype: Any, rank: Any) -> Any:
    return family(dtype=dtype, ndim=rank)
