"""Which kernels gain by running in batches (src/probe/batch.hpp), and safely can."""

from __future__ import annotations

import ast
import copy
from collections.abc import Sequence
from typing import NamedTuple

from pkdb.languages.pykokkos.effects import Effects, array_name, indices_of, parameters, walk_body
from pkdb.languages.pykokkos.source import mentioned

# A batch does its arithmetic twice, which pays only where that is vectorised.
_VECTORISED = frozenset(["abs", "double", "extent", "fabs", "float", "int", "len", "max", "min", "sqrt"])
_MOST_PAIRS = 64


class Independence(NamedTuple):
    """What must hold for a batch's iterations not to see each other's stores, nor to leave their arrays."""

    last: str  # the index that a batch runs over
    accesses: list[tuple[str, list[ast.expr]]]  # each array and its indices
    distinct: list[str]  # These have no element twice.
    disjoint: list[tuple[str, str]]


def _is_plain(node: ast.AST, helpers: set[str]) -> bool:
    if isinstance(node, ast.Call):
        return mentioned(node.func) in _VECTORISED | helpers
    if isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, ast.FloorDiv | ast.Mod | ast.Pow):
        right = node.right if isinstance(node, ast.BinOp) else node.value
        return isinstance(right, ast.Constant) and (right.value == 2 or not isinstance(node.op, ast.Pow))
    return not isinstance(node, ast.For | ast.While | ast.List | ast.Slice)


def _indices(node: ast.expr) -> list[ast.expr]:
    return [*_indices(node.value), *indices_of(node)] if isinstance(node, ast.Subscript) else []


def _is_shifted(index: ast.expr, assigned: set[str]) -> bool:
    """Whether it is a sum of parameters, fields and constants."""
    if isinstance(index, ast.BinOp) and isinstance(index.op, ast.Add | ast.Sub):
        return _is_shifted(index.left, assigned) and _is_shifted(index.right, assigned)
    return isinstance(index, ast.Constant | ast.Attribute | ast.Name) and mentioned(index) not in assigned


def _stores_last(accesses: list[ast.Subscript], nodes: list[ast.AST], own: Sequence[str]) -> bool:
    """Whether all of an array's accesses are to the iteration's own element, and none reads a store."""
    if len(set(map(ast.unparse, accesses))) != 1 or not set(own) <= set(
        map(ast.unparse, _indices(accesses[0]))
    ):
        return False
    targets = {each for each in accesses if isinstance(each.ctx, ast.Store)}
    stores = [each for each in nodes if isinstance(each, ast.Assign) and each.targets[0] in targets]
    updates = [each for each in nodes if isinstance(each, ast.AugAssign) and each.target in targets]
    end = min(
        ((each.end_lineno or 0, each.end_col_offset or 0) for each in (*stores, *updates)), default=(0, 0)
    )
    reads: list[ast.stmt | ast.expr] = [*updates, *(each for each in accesses if each not in targets)]
    return all((each.lineno, each.col_offset) < end for each in reads)


def independence(effects: Effects, own: Sequence[str]) -> Independence | None:
    """None unless it has no loop, and writes only elements of its own, which it does not read again.

    `own` are the parameters that hold the iteration's indices.
    """
    kernel, *helpers = effects.reached
    nodes = list(walk_body(kernel))
    of_helpers = [node for each in helpers for node in walk_body(each)]
    if (
        effects.disjoint is None
        or not all(_is_plain(each, {helper.name for helper in helpers}) for each in nodes)
        or not all(_is_plain(each, set()) and not isinstance(each, ast.Subscript) for each in of_helpers)
    ):
        return None
    assigned = {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    inner = {each.value for each in nodes if isinstance(each, ast.Subscript)}
    accesses: dict[str, list[ast.Subscript]] = {}
    for each in nodes:
        if isinstance(each, ast.Subscript) and each not in inner and array_name(each):
            accesses.setdefault(array_name(each), []).append(each)
    given = {each.arg for each in parameters(kernel)} - assigned
    indices = [index for listed in accesses.values() for each in listed for index in _indices(each)]
    if not all(name in given or name.startswith("self.") for name in accesses) or not all(
        _is_shifted(each, assigned) for each in indices
    ):
        return None
    written = sorted(effects.written)
    if not all(_stores_last(accesses.get(name, []), nodes, own) for name in written):
        return None
    pairs = [
        (one, other) for one in written for other in sorted(accesses) if other not in written or other > one
    ]
    distinct = {
        ast.unparse(each): (name, _indices(each)) for name, listed in accesses.items() for each in listed
    }
    return (
        Independence(own[-1], copy.deepcopy(list(distinct.values())), written, pairs)
        if written and len(pairs) <= _MOST_PAIRS
        else None
    )
