"""Traces a helper that may return early as one nest of `if`s, with a single return at its end.

Triton cannot inline a function of several blocks into a loop, and cannot pass tiles to one that it has not
inlined. A helper with gates is passed its callers' tiles, and Triton can no longer fold its blocks into one.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

import triton.language as tl
from triton.compiler.code_generator import flatten_values_to_ir, unflatten_ir_values

from pkdb.languages.triton.probing.writer import Tensor, Writer


def holds_return(statement: ast.stmt) -> bool:
    return any(isinstance(each, ast.Return) for each in ast.walk(statement))


def returns_early(definition: ast.FunctionDef) -> bool:
    """Only from `if`s: a return in an unrolled loop is left to Triton."""
    nested = [each for each in ast.walk(definition) if isinstance(each, ast.stmt) and each is not definition]
    holders = [each for each in nested if holds_return(each) and not isinstance(each, ast.Return)]
    return bool(holders) and all(isinstance(each, ast.If) for each in holders)


def _like(writer: Writer, value: Any, other: Any) -> Any:
    """A constant becomes a tensor, unless the other side returns the same one."""
    if isinstance(value, tl.tuple):
        items = [_like(writer, *pair) for pair in zip(value, other, strict=True)]
        return tl.tuple(items, tl.tuple_type([item.type for item in items], value.type.fields))
    constant = value.value if isinstance(value, tl.constexpr) else value
    if not isinstance(constant, int | float) or (isinstance(other, tl.constexpr) and other.value == constant):
        return value
    if isinstance(other, tl.tensor):
        return writer.semantic.scalar_constant(constant, other.dtype)
    return writer.semantic.to_tensor(constant)


def either(writer: Writer, condition: Tensor, *sides: Callable[[], Any]) -> Any:
    """The first side's result if the condition holds, else the second's. Both start with the same names."""
    generator, builder = writer.generator, writer.builder
    holds = writer.any(writer.op("ne", condition, 0))
    place, scope = builder.get_insertion_point(), generator.lscope
    blocks, values = [], []
    for side in sides:
        blocks.append(builder.create_block())
        builder.set_insertion_point_to_start(blocks[-1])
        generator.lscope = dict(scope)
        values.append(side())
    handles = []
    for number, block in enumerate(blocks):
        builder.set_insertion_point_to_end(block)
        values[number] = _like(writer, values[number], values[1 - number])
        handles.append(flatten_values_to_ir([] if values[number] is None else [values[number]]))

    builder.restore_insertion_point(place)
    branch = builder.create_if_op([each.get_type() for each in handles[0]], holds.handle, True)
    for block, own, yielded in zip(
        blocks, (branch.get_then_block, branch.get_else_block), handles, strict=True
    ):
        block.merge_block_before(own())
        if yielded:
            builder.set_insertion_point_to_end(own())
            builder.create_yield_op(yielded)
    builder.restore_insertion_point(place)
    generator.lscope = scope
    if not handles[0]:
        return values[0]
    _ = values[0].type == values[1].type  # so that pointers' origins meet
    return next(unflatten_ir_values([branch.get_result(n) for n in range(len(handles[0]))], [values[0].type]))
