"""Makes operations at the current insertion point. Where a `Number` is an `int`, it is worked out here."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from cutlass._mlir import ir
from cutlass._mlir.dialects import arith, llvm, scf

from pkdb.languages.cute.dataflow import bare

Number = Any  # an `int`, or a value of 64 bits
Truth = Any  # a `bool`, or a value of 1 bit


def integer(bits: int) -> Any:
    return ir.IntegerType.get_signless(bits)


def constant(number: int, bits: int = 64) -> Any:
    signed = (number + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
    return llvm.mlir_constant(ir.IntegerAttr.get(integer(bits), signed))


def value_of(number: Number | Truth) -> Any:
    return constant(number, 1 if type(number) is bool else 64) if isinstance(number, int) else number


def _is(number: Number, wanted: int) -> bool:
    return isinstance(number, int) and number == wanted


def add(left: Number, right: Number) -> Number:
    if isinstance(left, int) and isinstance(right, int):
        return left + right
    return right if _is(left, 0) else left if _is(right, 0) else arith.addi(value_of(left), value_of(right))


def subtract(left: Number, right: Number) -> Number:
    return add(left, -right) if isinstance(right, int) else arith.subi(value_of(left), right)


def times(left: Number, right: Number) -> Number:
    if isinstance(left, int) and isinstance(right, int):
        return left * right
    if _is(left, 0) or _is(right, 0):
        return 0
    return right if _is(left, 1) else left if _is(right, 1) else arith.muli(value_of(left), value_of(right))


def reaches(number: Number, limit: Number) -> Truth:
    """Both count as unsigned, so a negative number reaches any limit."""
    if isinstance(number, int) and isinstance(limit, int):
        return number % 2**64 >= limit % 2**64
    return arith.cmpi(arith.CmpIPredicate.uge, value_of(number), value_of(limit))


def negation(truth: Truth) -> Truth:
    return not truth if type(truth) is bool else arith.xori(truth, value_of(True))


def any_of(truths: Iterable[Truth]) -> Truth:
    open_ones = [each for each in truths if each is not False]
    if any(each is True for each in open_ones):
        return True
    return functools.reduce(arith.ori, open_ones) if open_ones else False


def all_of(truths: Iterable[Truth]) -> Truth:
    open_ones = [each for each in truths if each is not True]
    if any(each is False for each in open_ones):
        return False
    return functools.reduce(arith.andi, open_ones) if open_ones else True


def choice(truth: Truth, if_so: Number, if_not: Number) -> Number:
    if type(truth) is bool:
        return if_so if truth else if_not
    return arith.select(truth, value_of(if_so), value_of(if_not))


def filled(kind: Any, number: int = 0) -> Any:
    """A number or a vector of this type. Only 0 will do for one that is no integer."""
    element = kind.element_type if isinstance(kind, ir.VectorType) else kind
    if isinstance(element, ir.IntegerType):
        one = ir.IntegerAttr.get(element, number)
    elif isinstance(element, ir.FloatType):
        one = ir.FloatAttr.get(element, 0.0)
    else:
        return llvm.mlir_zero(kind)
    return arith.ConstantOp(
        kind, one if element is kind else ir.DenseElementsAttr.get_splat(kind, one)
    ).result


def leave_out(operation: Any, truth: Truth) -> None:
    """Where that holds, the operation is not made, and its results are zeros."""
    if truth is False:
        return
    with ir.InsertionPoint(operation), operation.location:
        results = [bare(each) for each in operation.results]
        kinds = [each.type for each in results]
        branch = scf.IfOp(value_of(negation(truth)), kinds, has_else=bool(kinds))
        for old, new in zip(results, branch.results, strict=True):
            old.replace_all_uses_with(new)
        with ir.InsertionPoint(branch.then_block):
            ending = scf.YieldOp(results)
        if kinds:
            with ir.InsertionPoint(branch.else_block):
                scf.YieldOp([filled(kind) for kind in kinds])
    operation.move_before(ending.operation)


def take_more_arguments(kernel: Any, count: int, block: Sequence[int]) -> list[Any]:
    """Of 64 bits each. Tests need registers, and must leave enough for a `block` of threads."""
    attributes, body = kernel.attributes, kernel.regions[0].blocks[0]
    inputs = [*attributes["function_type"].value.inputs, *[integer(64)] * count]
    attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, []))
    if "arg_attrs" in attributes:
        attributes["arg_attrs"] = ir.ArrayAttr.get([*attributes["arg_attrs"], *[ir.DictAttr.get()] * count])
    if not any("ntid" in each.name for each in (attributes[index] for index in range(len(attributes)))):
        attributes["nvvm.maxntid"] = ir.DenseI32ArrayAttr.get(list(block))
    return [body.add_argument(integer(64), kernel.location) for _ in range(count)]
