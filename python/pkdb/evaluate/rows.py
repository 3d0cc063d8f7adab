"""Values as an editor shows them: a row for each, which may open into a page of further rows.

A row carries the expression that reaches it, so nothing is kept between requests, and a change is an
assignment to that expression. The evaluator uses this for kernel stops and the agent for host stops.
"""

from __future__ import annotations

import ast
import itertools
import types
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

from pkdb.common import syntax
from pkdb.common.errors import Absent, describe
from pkdb.evaluate import display
from pkdb.evaluate.proxies import Proxy
from pkdb.evaluate.stand_ins import Partial

if TYPE_CHECKING:
    from pkdb.protocol.evaluator import Inspect, Row, Rows

# A client that does not ask for pages gets ranges in place of more rows than this.
_MOST_ROWS = 1000
_LARGEST_PAGE = 10_000
_RANGES = 100
_CLOSED = (type, types.ModuleType, types.FunctionType, types.MethodType, Absent)


def _array_type(value: Any) -> str | None:
    """Such as `float64[256, 4]`, for any framework's array of one dimension or more."""
    if not hasattr(type(value), "__getitem__"):
        return None
    try:
        shape, dtype = [int(extent) for extent in value.shape], value.dtype
    except Exception:
        return None
    return f"{getattr(dtype, '__name__', dtype)}{shape}" if shape else None


def _length(value: Any) -> int:
    if isinstance(value, Partial):
        return 0 if isinstance(value.head, str) else len(value.head)
    if _array_type(value):
        return int(value.shape[0])
    return len(value) if isinstance(value, list | tuple | dict | set | frozenset) else 0


def _attributes(value: Any) -> list[str]:
    if isinstance(value, _CLOSED) or _length(value):
        return []
    ours = ("pkdb.evaluate", "pkdb.common")
    bases = {base.__name__ for base in type(value).__mro__ if base.__module__.startswith(ours)}
    if bases:
        names: Iterable[str] = dir(value) if bases & {"Summary", "Fields"} else ()
    else:
        slots = (name for name, each in vars(type(value)).items() if type(each) is types.MemberDescriptorType)
        names = itertools.chain(getattr(value, "__dict__", ()), slots)
    return [name for name in names if isinstance(name, str) and name.isidentifier() and name[:2] != "__"]


def _row(name: str, expression: str, get: Callable[[], Any]) -> Row:
    row: Row = {"name": name, "expression": expression, "text": "", "type": ""}
    try:
        value = get()
        if type(value) is Proxy:
            return cast("Row", value._pkdb.host.compute(_row_of, name, expression, value))
        text, kind = display.brief(value)
        if array := _array_type(value):
            text, kind = array if len(value.shape) > 1 else f"{array} {text}", array
        return row | {
            "text": text,
            "type": kind,
            "indexed": _length(value),
            "named": bool(_attributes(value)),
        }
    except Exception as error:  # One unreadable value must not hide its neighbours.
        return row | {"text": f"<{describe(error)}>"}


def _row_of(name: str, expression: str, value: Any) -> Row:
    return _row(name, expression, _constant(value))


def _items(value: Any, expression: str, first: int, end: int) -> list[tuple[str, str, Any]]:
    """The name, expression and value of each."""
    value = value.head if isinstance(value, Partial) else value
    if isinstance(value, dict):
        return [
            (
                display.brief(key)[0],
                f"{expression}[{key!r}]" if type(key) in (str, int) else f"list({expression}.values())[{at}]",
                item,
            )
            for at, (key, item) in enumerate(itertools.islice(value.items(), first, end), first)
        ]
    if isinstance(value, set | frozenset):
        page, expression = itertools.islice(value, first, end), f"list({expression})"
    else:
        if _array_type(value) and hasattr(value, "xp_array"):  # a pk.View
            value, expression = value.xp_array, f"{expression}.xp_array"
        page = value[first:end]
        if (
            _array_type(value)
            and len(value.shape) == 1
            and hasattr(page, "device")
            and hasattr(page, "tolist")
        ):
            page = page.tolist()  # One copy from the device, and plain numbers.
    return [(f"[{at}]", f"{expression}[{at}]", item) for at, item in enumerate(page, first)]


def _indexed_rows(value: Any, expression: str, request: Inspect) -> list[Row]:
    first, end = request.get("window") or (0, _length(value))
    first = min(first + request.get("start", 0), end)
    if request.get("count"):
        end = min(end, first + request["count"])
    if end - first <= (_LARGEST_PAGE if request.get("count") else _MOST_ROWS):
        return [
            _row(name, text, _constant(item)) for name, text, item in _items(value, expression, first, end)
        ]
    width = _RANGES
    while width * _RANGES < end - first:
        width *= _RANGES
    windows = [(at, min(at + width, end)) for at in range(first, end, width)]
    return [
        {
            "name": f"[{a}:{b}]",
            "expression": expression,
            "text": "",
            "type": "",
            "indexed": b - a,
            "window": (a, b),
        }
        for a, b in windows
    ]


def _constant(value: Any) -> Callable[[], Any]:
    return lambda: value


def _named_rows(getters: Mapping[str, Callable[[], Any]], prefix: str, request: Inspect) -> list[Row]:
    first = request.get("start", 0)
    names = list(getters)[first : first + (request.get("count") or _LARGEST_PAGE)]
    return [_row(name, prefix + name, getters[name]) for name in names if request["children"] != "indexed"]


def variable_rows(names: Iterable[str], look_up: Callable[[str], Any], request: Inspect) -> Rows:
    """The answer to an `inspect` request for a frame's `names`."""
    getters = {name: lambda name=name: look_up(name) for name in names}
    rows = _named_rows(getters, "", request)
    return {"rows": [row for row in rows if row["type"] != "module"]}


def value_rows(value: Any, request: Inspect, limit: int, from_view: bool = False) -> Rows:
    """The answer to an `inspect` request for an `expression` that has this value."""
    if type(value) is Proxy:
        return cast("Rows", value._pkdb.host.compute(value_rows, value, request, limit, from_view))
    expression = request["expression"]
    if not isinstance(syntax.parse_expression(expression), ast.Name | ast.Attribute | ast.Subscript):
        expression = f"({expression})"
    if "children" not in request:
        plain = request.get("plain") and isinstance(value, str)
        text = value if plain else display.show(value, limit, from_view=from_view)[0]
        return {"rows": [_row("", expression, _constant(value)) | {"text": text}]}
    if _length(value):
        return {"rows": [] if request["children"] == "named" else _indexed_rows(value, expression, request)}
    getters = {name: lambda name=name: getattr(value, name) for name in _attributes(value)}
    return {"rows": _named_rows(getters, expression + ".", request)}
