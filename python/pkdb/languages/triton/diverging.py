"""Triton's interpreter, as `diverge` follows it."""

from __future__ import annotations

import ast
import sys
from types import FrameType
from typing import Any

import ml_dtypes

from pkdb.languages.interface import Call
from pkdb.live.diverging.guide import Guide

_TF32 = (
    "On the GPU, tl.dot rounds float32 operands to tf32, which has 10 bits of mantissa. "
    'With input_precision="ieee" it keeps all 23.'
)


def _may_use_tf32(node: ast.AST) -> bool:
    if not (isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "dot"):
        return False
    given = {each.arg: ast.unparse(each.value) for each in node.keywords}
    return given.get("input_precision") != "'ieee'" and given.get("allow_tf32") != "False"


class _Triton(Guide):
    python_space = "interpreter"

    def iteration_in(self, call: Call, frame: FrameType) -> list[int]:
        builder = sys.modules["triton.runtime.interpreter"].interpreter_builder
        rank = max(axis + 1 for axis in range(3) if axis == 0 or builder.grid_dim[axis] != 1)
        return list(builder.grid_idx[:rank])

    def number_in(self, value: Any) -> Any:
        language = sys.modules["triton.language"]
        if isinstance(value, language.tuple):
            return tuple(value)
        if not isinstance(value, language.tensor) or value.dtype.is_ptr():
            return None
        data = value.handle.data.reshape([int(each) for each in value.shape])
        return data.view(ml_dtypes.bfloat16) if value.dtype.is_bf16() else data

    def explain(self, ours: Call, theirs: Call, statement: ast.stmt, variables: dict[str, Any]) -> list[str]:
        dots = [each for each in ast.walk(statement) if isinstance(each, ast.Call) and _may_use_tf32(each)]
        operands = [variables.get(ast.unparse(each)) for dot in dots for each in dot.args[:2]]
        is_single = all(each is None or each.dtype == "float32" for each in operands)
        return [_TF32] if dots and is_single and theirs.space == self.python_space else []


GUIDE = _Triton()
