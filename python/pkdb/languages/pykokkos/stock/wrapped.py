"""Translates a checked variant's `Wrapped` nodes, which stock PyKokkos' visitors do not know.

They insist on a plain name before a subscript. So they are given the plain name, and what they make of it is
wrapped afterwards.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from pkdb.common.verbatim import Wrapped
from pkdb.languages.pykokkos.checking import subscript_chain


def translate_wrapped(
    node: ast.AST, visit: Callable[[ast.AST], Any], serialize: Callable[[Any], str]
) -> str | None:
    """The node's C++; None if it is neither wrapped nor takes part of something that is."""
    if isinstance(node, Wrapped):
        return node.before + serialize(visit(node.value)) + node.after
    subview = isinstance(node, ast.Assign) and isinstance(getattr(node.value, "slice", None), ast.Tuple)
    subscript = node.value if isinstance(node, ast.Assign) and subview else node
    if not isinstance(subscript, ast.Subscript):
        return None
    first = subscript_chain(subscript)[0]
    if not isinstance(wrapped := first.value, Wrapped):
        return None

    first.value = wrapped.value
    try:
        text = serialize(visit(node))
    finally:
        first.value = wrapped
    name = serialize(visit(wrapped.value))
    if text.startswith(f"pk_d_{name}("):  # in a lambda of @pk.main: the copy in the execution space
        name = f"pk_d_{name}"
    guard = wrapped.before + name + wrapped.after
    if subview:
        indices = enumerate(getattr(subscript.slice, "elts", ()))
        return (
            "".join(f"{guard}.part({n}, {each.id});" for n, each in indices if isinstance(each, ast.Name))
            + text
        )
    # Under PK_RESTRICT the view has become a bare pointer, which has no bounds.
    return guard + text[len(name) :] if text.startswith((name + "(", name + "[")) else text
