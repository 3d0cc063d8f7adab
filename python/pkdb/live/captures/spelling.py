"""Values as Python expressions."""

from __future__ import annotations

import dataclasses
import enum
import math
import sys
from types import MethodType, ModuleType
from typing import Any, Protocol

import numpy as np

from pkdb.common.errors import Refusal
from pkdb.live.captures.scribe import Scribe
from pkdb.live.captures.source_files import File

_EVERYONES = ("numpy", "ml_dtypes", "torch", *sys.stdlib_module_names)
_MOST_ITEMS = 1 << 16


class Unsayable(Refusal):
    pass


class Originals(Protocol):
    """What has the objects that no library has."""

    def array(self, value: object, spell: Spelling, name: str) -> str | None: ...
    def own(self, value: object, spell: Spelling, name: str) -> str: ...
    def mention(self, attribute: str) -> None: ...


class Spelling:
    """For one file. Raises Unsayable."""

    def __init__(self, scribe: Scribe, originals: Originals, file: File) -> None:
        self._scribe, self._originals, self.file = scribe, originals, file
        self.uses_sources = False  # since it was last reset

    def state(self, statement: str) -> None:
        self.file.tail.append(statement)

    def module(self, name: str) -> str:
        if name not in self.file.modules:
            self.file.first(f"import {name}")
            self.file.modules[name] = name
            self.file.bound.setdefault(top := name.partition(".")[0], sys.modules.get(top))
        return self.file.modules[name]

    def is_imported(self, module: object) -> bool:
        return type(module) is str and module.partition(".")[0] in (*self._scribe.packages, *_EVERYONES)

    def library_name(self, module: ModuleType) -> str | None:
        """By which the script can import it."""
        public = (name for name in self._scribe.namespaces if sys.modules.get(name) is module)
        return next(public, module.__name__ if self.is_imported(module.__name__) else None)

    def __call__(self, value: Any, name: str = "") -> str:
        kind = type(value)
        if value is None or kind in (bool, int, str, bytes, range):
            return repr(value)
        if kind is float:
            return repr(value) if math.isfinite(value) else f"float('{value}')"
        if kind is complex:
            return f"complex({self(value.real)}, {self(value.imag)})"
        if id(value) in self.file.variables:
            return self.file.variables[id(value)]
        return (
            self._scribe.spelling(value, self, name)
            or self._originals.array(value, self, name)
            or self._named(value)
            or self._made(value, name)
            or self._originals.own(value, self, name)
        )

    def _named(self, value: Any) -> str | None:
        if isinstance(value, ModuleType):
            return (library := self.library_name(value)) and self.module(library)
        inner = self._scribe.decorated(value) or value
        module, path = getattr(inner, "__module__", None), getattr(inner, "__qualname__", None)
        if module == "builtins" and getattr(sys.modules[module], str(path), None) is value:
            return str(path)
        own_name = str(value) if type(value).__module__ == "torch" else str(path)
        for public in (*self._scribe.namespaces, "numpy", "torch"):
            members = list(vars(sys.modules[public]).items()) if public in sys.modules else []
            if names := [each for each, member in members if member is value and not each.startswith("_")]:
                best = next((each for each in names if own_name.endswith(each)), names[0])
                return f"{self.module(public)}.{best}"
        if self.is_imported(module) and type(path) is str:
            found: Any = sys.modules.get(str(module))
            for part in path.split("."):
                found = getattr(found, part, None)
            return f"{self.module(str(module))}.{path}" if found is value else None
        return None

    def _made(self, value: Any, name: str) -> str | None:
        kind = type(value)
        if isinstance(value, enum.Enum):
            return f"{self(kind)}.{value.name}"
        if isinstance(value, np.generic):
            return f"{self(kind)}({self(value.item())})"
        if isinstance(value, np.dtype):
            return f"{self.module('numpy')}.dtype({self(value.type)})"
        if kind is MethodType:
            self._originals.mention(value.__name__)
            return f"{self(value.__self__, 'functor')}.{value.__name__}"
        if isinstance(value, tuple | list | dict | set | frozenset):
            return self._container(value, name)
        if dataclasses.is_dataclass(kind) and self.is_imported(kind.__module__):
            fields = [each.name for each in dataclasses.fields(value) if each.init]
            return (
                f"{self(kind)}({', '.join(f'{each}={self(getattr(value, each), name)}' for each in fields)})"
            )
        return None

    def _container(self, value: Any, name: str) -> str:
        if len(value) > _MOST_ITEMS:
            raise Unsayable(f"it has {len(value)} items")
        if isinstance(value, dict):
            return "{" + ", ".join(f"{self(key)}: {self(each, name)}" for key, each in value.items()) + "}"
        items = ", ".join(self(each, name) for each in value)
        if hasattr(value, "_fields"):
            return f"{self(type(value))}({items})"
        if isinstance(value, tuple):
            return f"({items}{',' * (len(value) == 1)})"
        return f"[{items}]" if isinstance(value, list) else f"{type(value).__name__}([{items}])"
