"""Translates a checked variant's `Wrapped` nodes, which stock PyKokkos' visitors do not know.

They insist on a plain name before a subscript. So they are given the plain name, and what they make of it is
wrapped afterwards.
"""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Collection
from typing import Any

from pkdb.common.patching import Temporary
from pkdb.common.verbatim import Verbatim, Wrapped
from pkdb.languages.pykokkos.checking import PASSES_CALLER, subscript_chain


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

    indices = getattr(subscript.slice, "elts", []) if subview else []
    ranges = {n: each for n, each in enumerate(indices) if getattr(each, "lower", None) and each.upper}
    ends = {n: f"pkdb_range_{subscript.lineno}_{subscript.col_offset}_{n}" for n in ranges}
    # A range's ends are evaluated once, for the test and for the subview.
    text = ""
    for n, each in ranges.items():
        lower, upper = serialize(visit(each.lower)), serialize(visit(each.upper))
        text += f"const auto {ends[n]} = std::make_pair({lower}, {upper});"
    with contextlib.ExitStack() as lent:
        lent.enter_context(Temporary(first, "value", wrapped.value))
        for n, each in ranges.items():
            lent.enter_context(Temporary(each, "lower", Verbatim([f"{ends[n]}.first"])))
            lent.enter_context(Temporary(each, "upper", Verbatim([f"{ends[n]}.second"])))
        translated = serialize(visit(node))
    name = serialize(visit(wrapped.value))
    if translated.startswith(f"pk_d_{name}("):  # in a lambda of @pk.main: the copy in the execution space
        name = f"pk_d_{name}"
    guard = wrapped.before + name + wrapped.after
    if subview:
        text += "".join(
            f"{guard}.part({n}, {each.id});" for n, each in enumerate(indices) if type(each) is ast.Name
        )
        # Kokkos does not cut a range to fit, and the subview's own extent then hides the overrun.
        for n, end in ends.items():
            tests = f"{guard}.part({n}, {end}.first); {guard}.part({n}, {end}.second - 1);"
            text += f"if ({end}.first != {end}.second) {{ {tests} }}"
        return text + translated
    # Under PK_RESTRICT the view has become a bare pointer, which has no bounds.
    is_view = translated.startswith((name + "(", name + "["))
    return guard + translated[len(name) :] if is_view else translated


def pass_caller(
    node: ast.FunctionDef | ast.Call, translated: Any, quick: Collection[str], serialize: Callable[[Any], str]
) -> Any:
    """Gives the helpers that an attempt runs their last parameter, and its calls that argument."""
    if isinstance(node, ast.Call):
        if not vars(node).get(PASSES_CALLER):
            return translated
        return f"{serialize(translated).removesuffix(')')}{', ' * bool(node.args)}PKDB_PASSED)"
    if node.name not in quick or not hasattr(translated, "params"):
        return translated
    translated.params.append("Caller pkdb_caller = {}")  # for callers that have no probes
    return f"template <class Caller = ::pkdb::probe::Careful> {serialize(translated)}"
