"""Values as text: what `print`, `pp` and `locals` show."""

from __future__ import annotations

import itertools
import math
import operator
import sys
from typing import Any

from pkdb.common.errors import Absent
from pkdb.common.scalars import to_python
from pkdb.evaluate.proxies import Proxy
from pkdb.evaluate.stand_ins import Partial

DEFAULT_ELEMENTS = 128
_BRIEF_ELEMENTS = 8
_BRIEF_CHARACTERS = 200
_LINE_WIDTH = 100
_BRACKETS = {"list": "[]", "tuple": "()", "deque": "[]", "set": "{}", "frozenset": "{}", "dict": "{}"}
_TYPE_NAMES = {
    "MemoryArray": "ndarray",
    "Tile": "ndarray",
    "_Elementwise": "ndarray",
    "Team": "TeamMember",
    "Fields": "object",
}


class _Text:
    """Stands in a container for something that has been formatted already."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


def _is(value: object, module: str, name: str) -> bool:
    """`isinstance`, without importing NumPy for the sake of an int."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _is_array(value: object) -> bool:
    """Not one of a class that prints itself, such as a masked array."""
    is_plain = _is(value, "numpy", "ndarray") and type(value).__module__.startswith("pkdb.")
    is_plain = is_plain or type(value) is getattr(sys.modules.get("numpy"), "ndarray", None)
    return is_plain or _is(value, "pkdb.evaluate.lazy", "LazyArray")


def _is_pointer(value: object) -> bool:
    return _is(value, "pkdb.evaluate.tiles", "Offsets") and bool(getattr(value, "argument", ""))


def _is_list(array: Any, from_view: bool) -> bool:
    return bool(array.ndim == 1 and getattr(array, "flavour", "view" if from_view else "array") != "array")


def _cut(kind: str, items: list[str], length: int, mark: str = "...") -> _Text:
    opening, closing = tuple(_BRACKETS[kind])
    return _Text(f"{opening}{', '.join([*items, mark])}{closing} ({length} elements)")


def _ndarray_text(array: Any, limit: int) -> str:
    import numpy as np

    from pkdb.evaluate.float_text import float_text

    # A summary shows the corners. One more element an axis makes NumPy put its `...` there.
    edge = 3
    while edge > 1 and math.prod(min(extent, 2 * edge) for extent in array.shape) > limit:
        edge -= 1
    summarise = array.size > limit
    if summarise:
        corners = [[*range(edge + 1), *range(-edge, 0)] if n > 2 * edge else range(n) for n in array.shape]
        values = array[np.ix_(*corners)]
    else:
        values = np.asarray(array)
    if array.dtype.type.__module__ == "ml_dtypes":
        values = values.astype(np.int64 if "int" in array.dtype.name else np.float32)
    threshold = 0 if summarise else sys.maxsize
    # Without a precision NumPy would round to eight digits, and different values would look the same.
    with np.printoptions(floatmode="unique", threshold=threshold, edgeitems=edge, linewidth=_LINE_WIDTH):
        quick = None if summarise else float_text(values, "array(", _LINE_WIDTH)
        parts = [quick or np.array2string(values, separator=", ", prefix="array(")]
    if summarise or (array.size == 0 and array.ndim > 1):
        parts.append(f"shape={array.shape}")
    if array.size == 0 or array.dtype not in (np.float64, np.int64, np.bool_, np.complex128):
        parts.append(f"dtype={array.dtype}")
    return f"array({', '.join(parts)})"


class _Simplifier:
    """Reduces a value to built-in containers of scalars and texts, reading and keeping only what is shown."""

    def __init__(self, limit: int, from_view: bool) -> None:
        self._limit = limit if limit > 0 else sys.maxsize
        self._from_view = from_view
        self._open: set[int] = set()

    def _items(self, container: Any) -> list[str]:
        if isinstance(container, dict):
            pairs = itertools.islice(container.items(), self._limit)
            return [f"{self.simplify(key)!r}: {self.simplify(item)!r}" for key, item in pairs]
        return [repr(self.simplify(item)) for item in itertools.islice(container, self._limit)]

    def _array(self, array: Any) -> Any:
        if _is_pointer(array):
            import numpy as np

            return _Text(f"{array.argument} + {self._array(np.asarray(array))!r}")
        if array.ndim == 0:
            return self.simplify(array[()])
        if not _is_list(array, self._from_view):
            return _Text(_ndarray_text(array, self._limit))
        head = [self.simplify(item) for item in array[: self._limit].copy()]
        return head if len(head) == len(array) else _cut("list", list(map(repr, head)), len(array))

    def simplify(self, value: Any) -> Any:
        cls = type(value)
        if cls is Proxy:
            return _Text(show(value, self._limit, from_view=self._from_view)[0])
        if _is(value, "numpy", "generic") and value.dtype.names:
            fields = (
                f"{name}={_Simplifier(self._limit, True).simplify(value[name])!r}"
                for name in value.dtype.names
            )
            return _Text(f"({', '.join(fields)})")
        if _is(value, "numpy", "generic"):
            return to_python(value)
        if _is_array(value):
            return self._array(value)
        if cls is type and value.__module__.startswith("pkdb.evaluate."):  # `type(v)`
            return _Text(f"<class '{_TYPE_NAMES.get(value.__name__, value.__name__)}'>")
        if cls is Partial and value.type_name in _BRACKETS:
            mark = "..." if len(value.head) > self._limit else "<not recorded>"
            return _cut(value.type_name, self._items(value.head), value.length, mark)
        if cls not in (list, tuple, dict, set, frozenset):
            return value
        if id(value) in self._open:
            return _Text("...".join(_BRACKETS[cls.__name__]))
        self._open.add(id(value))
        try:
            if len(value) > self._limit:
                return _cut(cls.__name__, self._items(value), len(value))
            if cls is dict:
                return {key: self.simplify(item) for key, item in value.items()}
            items = list(map(self.simplify, value))
            return value if all(map(operator.is_, items, value)) else cls(items)  # A set keeps its order.
        finally:
            self._open.discard(id(value))


def _type_name(value: Any, simplified: Any, from_view: bool) -> str:
    if _is_pointer(value):
        return "pointer"
    if _is_array(value) and value.ndim:
        return "list" if _is_list(value, from_view) else "ndarray"
    if isinstance(value, Partial):
        return value.type_name
    name = type(value if isinstance(simplified, _Text) else simplified).__name__
    return _TYPE_NAMES.get(name, name)


def show(value: Any, limit: int, pretty: bool = False, from_view: bool = False) -> tuple[str, str]:
    """The text of a value and the name of its type.

    At most `limit` elements of a container are shown; 0 means all. `from_view` says that the value was
    computed from a kernel's array, which makes a one-dimensional result a list.
    """
    if type(value) is Proxy:
        return value._pkdb.host.show(value, limit, pretty, from_view)
    simplified = _Simplifier(limit, from_view).simplify(value)
    if pretty:
        import pprint

        text = pprint.pformat(simplified, compact=_is_array(value))
    else:
        text = repr(simplified)
    return text, _type_name(value, simplified, from_view)


def brief(value: Any, limit: int = DEFAULT_ELEMENTS) -> tuple[str, str]:
    """The same on one short line, for a table of variables."""
    limit = min(limit or _BRIEF_ELEMENTS, _BRIEF_ELEMENTS)
    if type(value) is Proxy:
        return value._pkdb.host.brief(value, limit)
    if isinstance(value, Absent):
        return repr(value), ""
    if _is_pointer(value) and value.ndim > 1:
        return f"<{' x '.join(map(str, value.shape))} pointers into {value.argument}>", "pointer"
    if _is_array(value) and value.ndim > 1:
        return f"<{' x '.join(map(str, value.shape))} array of {value.dtype}>", "ndarray"
    text, type_name = show(value, limit)
    text = " ".join(map(str.strip, text.splitlines()))
    return text if len(text) <= _BRIEF_CHARACTERS else text[:_BRIEF_CHARACTERS] + "...", type_name
