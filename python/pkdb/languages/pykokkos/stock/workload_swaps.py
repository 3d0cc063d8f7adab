"""hotswap for the launches in a `@pk.main`. They become C++, so the names are changed in the text."""

from __future__ import annotations

import ast
import inspect
from types import FunctionType, MethodType
from typing import TYPE_CHECKING

from pkdb.common.errors import Refusal, explain
from pkdb.common.files import real_path
from pkdb.evaluate import sources
from pkdb.languages.interface import Call
from pkdb.languages.pykokkos.stock.workload_text import launch_statements

if TYPE_CHECKING:
    from pkdb.live.control import Live


def swapped(live: Live, workload: object, main: FunctionType, lines: list[str]) -> list[str] | None:
    """The file's lines with the rules applied, each statement where it was. None if no rule applies."""
    filename = main.__code__.co_filename
    tree = sources.from_text(filename, "".join(lines)).definition_of(main.__code__)
    edited = None
    for statement, node in reversed(launch_statements(tree)) if isinstance(tree, ast.FunctionDef) else ():
        old = inspect.getattr_static(workload, node.attr, None) if isinstance(node, ast.Attribute) else None
        if node is None or live.definitions.get(old) is None:
            continue
        assert old is not None and node.end_lineno is not None
        site = real_path(filename), range(statement.lineno, sources.last_line(statement) + 1)
        if (new := _replacement(live, MethodType(old, workload), site)) is not None:
            edited = edited or list(lines)
            text, end = edited[node.end_lineno - 1].encode(), node.end_col_offset or 0
            start = end - len(old.__name__.encode())
            edited[node.end_lineno - 1] = (text[:start] + new.encode() + text[end:]).decode()
    return edited


def _replacement(live: Live, old: MethodType, site: tuple[str, range]) -> str | None:
    call = Call("pykokkos", old, None, {})
    if (rule := live.swaps.rule_for(call, site)) is None:
        return None
    try:
        if (new := live.swaps.named_by(rule, call)) is None:
            return None
        live.swaps.check_fit(old, new, call)
        if new.__self__ is not old.__self__:
            raise Refusal("a @pk.main launches only its own workload's methods")
    except Exception as error:
        live.swaps.refuse(rule, explain(error))
        return None
    return str(new.__name__)
