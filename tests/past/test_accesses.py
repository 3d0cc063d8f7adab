"""Which arrays a snapshot must hold, as read from a kernel's source."""

import ast
import importlib

import pytest
from pkdb.common.accesses import BOTH, READ, WRITE, Function, find_uses

HELPERS = """
def put(target, at, value): target[at] = value
def tl_put(target, value): tl.store(target, value)
def shifted(pointer): return pointer + 1
"""
KOKKOS = "pykokkos.live.Kokkos"
TRITON = "triton.live.Triton"


@pytest.mark.parametrize(
    ("language", "body", "expected"),
    [
        (KOKKOS, "b[i] = sqrt(a[i][0]) + len(c) + c.extent(0)", {"a": READ, "b": WRITE}),
        (KOKKOS, "b[i] += a[c[i]][0]", {"a": READ, "b": BOTH, "c": READ}),
        (KOKKOS, "row = a[i]; row[0] = 1", {"a": WRITE}),
        (KOKKOS, "part = b[1:3]; part[0] = part[1]", {"b": BOTH}),
        (KOKKOS, "a[i][0] = 1; b[i].x = 1; c[i][0] = 1", {"a": WRITE, "b": BOTH, "c": BOTH}),
        (KOKKOS, "put(b, i, c[i])", {"b": WRITE, "c": READ}),
        (KOKKOS, "unknown(b, c[i])", {"b": BOTH, "c": READ}),
        (KOKKOS, "pk.atomic_add(b, [c[i]], 1)", {"b": BOTH, "c": READ}),
        (KOKKOS, "pk.single(lambda: put(a[i], 0, 1))", {"a": WRITE}),
        (TRITON, "p = b + i * 4; tl.store(p[:, None], tl.load(a + i), mask=i < 4)", {"a": READ, "b": WRITE}),
        (TRITON, "tl.store(b + tl.load(c), 0)", {"b": WRITE, "c": READ}),
        (TRITON, "tl_put(shifted(tl.where(i, a, b)), 0)", {"a": WRITE, "b": WRITE}),
        (TRITON, "d = tl.make_tensor_descriptor(b, [i]); d.store([0], d.load([0]))", {"b": BOTH}),
        (TRITON, "tl.atomic_add(c + i, 1); tl.store(value=0, pointer=b)", {"b": BOTH, "c": BOTH}),
        (TRITON, "tl.store(b.to(tl.pointer_type(tl.int8)), 0)", {"b": WRITE}),
        (TRITON, "tl.store(tl.load(a).to(tl.pointer_type(tl.int8)), 0)", {"a": READ, "?": WRITE}),
    ],
)
def test_uses(language, body, expected):
    if language == TRITON:
        pytest.importorskip("triton")
    module, _, name = language.rpartition(".")
    vocabulary = getattr(importlib.import_module(f"pkdb.languages.{module}"), name).vocabulary
    nodes = {each.name: each for each in ast.parse(f"{HELPERS}def kernel(i, a, b, c): {body}").body}

    def callees(callee):
        name = ast.unparse(callee)
        return [Function(nodes[name], callees)] if name in nodes else [] if name == "unknown" else None

    ranks = {"a": 2, "b": 1, "c": 1} if language == KOKKOS else dict.fromkeys("abc")
    assert find_uses(Function(nodes["kernel"], callees), ranks, vocabulary) == expected
