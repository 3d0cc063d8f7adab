"""Values that mean the same in any process: a kernel's constants, and the terms of a condition."""

from __future__ import annotations

import enum
import functools
import importlib
import sys
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from pkdb.common.arrays import dtype_name
from pkdb.common.introspection import framework_class, instance_dict, is_library_module
from pkdb.common.syntax import LANGUAGE_MODULES

if TYPE_CHECKING:
    from pkdb.protocol.values import Value

# Their functions give the same answers in the evaluator as in the program. Those of `os` or `random` do not.
STATELESS_MODULES = {
    *("bisect", "builtins", "cmath", "collections", "copy", "datetime", "decimal", "fractions", "functools"),
    *("heapq", "itertools", "json", "math", "ml_dtypes", "numbers", "numpy", "operator", "_operator"),
    *("pprint", "re", "statistics", "string", "struct", "textwrap"),
}
# The prompt has its own forms of their functions.
KERNEL_MODULES = (*LANGUAGE_MODULES, "pykokkos", "pkdb.kokkos")

_MOST_ITEMS = 4096
_DEEPEST = 4
_SEQUENCES = (list, tuple, set, frozenset)


def imported(module: str, name: str) -> Any:
    return functools.reduce(getattr, name.split("."), importlib.import_module(module))


def stateless_name(obj: Any) -> tuple[str, str] | None:
    """What `imported` takes, for a function or a class that the evaluator may use its own copy of."""
    cls = type(obj)
    is_numpys = cls.__module__ == "numpy" and cls.__name__ in ("ufunc", "_ArrayFunctionDispatcher")
    if not is_numpys and not issubclass(cls, type | FunctionType | BuiltinFunctionType):
        return None
    module = getattr(obj, "__module__", None) or "numpy"
    name = getattr(obj, "__qualname__", obj.__name__)
    if type(module) is not str or module.partition(".")[0] not in STATELESS_MODULES:
        return None
    has_state = module.startswith("numpy.random") or (name.startswith("get") and module != "builtins")
    if has_state or module not in sys.modules or not is_library_module(module):
        return None
    try:
        return (module, name) if imported(module, name) is obj else None
    except AttributeError:
        return None


def _scalar(obj: Any) -> Value | None:
    cls = type(obj)
    if cls is int and obj.bit_length() > 2000:
        return {"kind": "literal", "text": hex(obj)}  # Decimal text has a limit.
    if obj is None or cls in (bool, int, float) or (cls in (str, bytes) and len(obj) <= _MOST_ITEMS):
        return {"kind": "literal", "text": repr(obj)}
    if cls is complex:
        return {"kind": "complex", "parts": [repr(obj.real), repr(obj.imag)]}
    if issubclass(cls, framework_class("numpy", "dtype")) and (name := dtype_name(obj)):
        return {"kind": "dtype", "dtype": name}
    if issubclass(cls, framework_class("numpy", "generic")) and (name := dtype_name(obj.dtype)):
        return {"kind": "scalar", "dtype": name, "bytes": obj.tobytes().hex()}
    return None


class _Describer:
    """It raises LookupError for what is no constant."""

    def __init__(self) -> None:
        self._left = _MOST_ITEMS

    def _all(self, items: Any, depth: int) -> list[Value]:
        self._left -= len(items)
        if self._left < 0 or depth == _DEEPEST:
            raise LookupError
        return [self.value(each, depth + 1) for each in list(items)]

    def value(self, obj: Any, depth: int = 0) -> Value:
        cls = type(obj)
        if (scalar := _scalar(obj)) is not None:
            return scalar
        if cls is framework_class("triton.language.core", "constexpr"):
            return self.value(obj.value, depth)
        if cls in _SEQUENCES:
            items = self._all(obj, depth)
            return {"kind": "sequence", "type": cls.__name__, "items": items, "length": len(items)}
        if cls is dict:
            pairs = list(zip(self._all(obj, depth), self._all(obj.values(), depth), strict=False))
            return {"kind": "dict", "items": pairs, "length": len(pairs)}
        if cls is range or cls is slice:
            parts = self._all((obj.start, obj.stop, obj.step), depth)
            return {"kind": "range" if cls is range else "slice", "parts": parts}
        if issubclass(cls, enum.Enum):
            inner, is_plain = self.value(obj._value_, depth), issubclass(cls, int | str | float)
            return {
                "kind": "enum",
                "class": cls.__name__,
                "name": obj._name_,
                "value": inner,
                "plain": is_plain,
            }
        if issubclass(cls, ModuleType) and (name := instance_dict(obj).get("__name__")) in KERNEL_MODULES:
            return {"kind": "module", "name": name}
        if (found := stateless_name(obj)) is not None:
            return {"kind": "import", "module": found[0], "name": found[1]}
        raise LookupError


def constant(obj: object) -> Value | None:
    """None unless all of it can be made again elsewhere, and it is small."""
    try:
        return _Describer().value(obj)
    except LookupError:
        return None


def constant_or_absent(obj: object) -> Value:
    return constant(obj) or {"kind": "absent"}
