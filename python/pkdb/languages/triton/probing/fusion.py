"""Fuses the multiplications and additions that are fused in the ordinary kernel.

LLVM fuses only within a basic block, and every gate ends one. The ordinary kernel's PTX says which additions
have become an `fma`. So a product carries its factors through the gates, and those additions use them.
"""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any, NamedTuple

import triton.language as tl

from pkdb.languages.triton.probing.writer import Tensor, Writer

_Place = tuple[str, ...]  # a file, a line and a column


class _Product(NamedTuple):
    factors: tuple[Tensor, Tensor]
    value: Tensor
    place: _Place


def carry(old: Any, new: Any) -> None:
    """`new` is a variable's value after a gate, where the user may have changed it."""
    if isinstance(old, tl.tensor) and isinstance(new, tl.tensor):
        new.pkdb_product = getattr(old, "pkdb_product", None)


class Fusion:
    def __init__(self, ptx: str) -> None:
        files = dict(re.findall(r'\.file\s+(\d+)\s+"(.*)"', ptx))
        self._instructions: dict[_Place, set[str]] = defaultdict(set)
        for file, line, column, code in re.findall(
            r"\.loc\s+(\d+) (\d+) (\d+)(.*?)(?=\.loc\s|\Z)", ptx, re.S
        ):
            found = re.findall(r"\b(fma|mul|add|sub)(?:\.rn|\.ftz)*\.f(?:16|32|64)", code)
            self._instructions[files.get(file, ""), line, column].update(found)
        self._has_any = any("fma" in each for each in self._instructions.values())

    def repeated(self, writer: Writer, method: str, left: Any, right: Any, result: Any) -> Any:
        """What is to stand for the result of an operator that has just been written."""
        is_float = isinstance(result, tl.tensor) and result.dtype in (tl.float16, tl.float32, tl.float64)
        if not self._has_any or not is_float or method not in ("__mul__", "__add__", "__sub__"):
            return result
        found = re.search(r'"([^"]*)":(\d+):(\d+)', str(writer.builder.get_loc()))
        place = found.groups() if found else ()
        given = [
            getattr(each, "value", each) if isinstance(each, tl.constexpr) else each for each in (left, right)
        ]
        if method == "__mul__":
            result.pkdb_product = _Product(
                writer.semantic.binary_op_type_checking_impl(*given), result, place
            )
            return result
        products = {
            side: product
            for side, each in enumerate(given)
            if (product := getattr(each, "pkdb_product", None)) and each.dtype == result.dtype
        }
        # An addition that has left no instruction repeats another.
        if not products or "fma" not in (self._instructions[place] or {"fma"}):
            return result
        side = min(products, key=lambda each: "mul" in self._instructions[products[each].place])
        product, terms = products[side], writer.semantic.binary_op_type_checking_impl(*given)
        (first, second), other = product.factors, terms[1 - side]
        if method == "__sub__":
            first, other = (
                (writer.op("mul", first, -1), other) if side else (first, writer.op("mul", other, -1))
            )
        first, second = (writer.semantic.broadcast_impl_value(each, other)[0] for each in (first, second))
        fused = tl.tensor(writer.builder.create_fma(first.handle, second.handle, other.handle), result.type)
        if given[side] is product.value:
            return fused
        return writer.select(writer.op("eq", terms[side], product.value), fused, result)
