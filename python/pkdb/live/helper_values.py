"""Describes a `@pk.function`, with all that it can name, for pkdb/evaluate/kernel_calls.py."""

from __future__ import annotations

import contextlib
from types import CellType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from pkdb.common.constants import constant
from pkdb.common.errors import Refusal
from pkdb.common.files import real_path
from pkdb.common.introspection import instance_dict, is_library_module
from pkdb.common.syntax import fingerprint
from pkdb.live.definitions import Definitions

if TYPE_CHECKING:
    from pkdb.evaluate.kernel_calls import Helper
    from pkdb.protocol.values import Function, Modules, Value


class _Describer:
    def __init__(self, definitions: Definitions) -> None:
        self._definitions = definitions
        self.modules: Modules = {}

    def _module(self, namespace: dict[str, Any], file: str) -> str:
        if file not in self.modules:
            members = self.modules[file] = {}
            for name, each in list(namespace.items()):
                if not name.startswith("__") and (value := self._value(each)) is not None:
                    members[name] = value
        return file

    def _value(self, obj: Any) -> Value | None:
        if self._definitions.get(obj) is not None:
            return self.function(obj)
        if issubclass(type(obj), ModuleType):
            name, file = (instance_dict(obj).get(key) for key in ("__name__", "__file__"))
            if type(file) is not str or is_library_module(str(name)):
                return {"kind": "module", "name": str(name)}
            return {"kind": "module", "name": str(name), "file": self._module(vars(obj), real_path(file))}
        if issubclass(type(obj), type | FunctionType) and is_library_module(obj.__module__ or "__main__"):
            return {"kind": "import", "module": obj.__module__, "name": obj.__qualname__}
        return None if type(obj) in (list, tuple, set, frozenset, dict) else constant(obj)

    def _cell(self, cell: CellType, function: FunctionType) -> Value:
        with contextlib.suppress(ValueError):  # It is empty.
            if cell.cell_contents is not function and (value := self._value(cell.cell_contents)):
                return value
        return {"kind": "absent"}

    def function(self, function: FunctionType) -> Function:
        code = function.__code__
        file = real_path(code.co_filename)
        return {
            "kind": "function",
            "name": code.co_qualname,
            "file": file,
            "fingerprint": fingerprint(code),
            "module": self._module(function.__globals__, file),
            "closure": [self._cell(cell, function) for cell in function.__closure__ or ()],
        }


def is_helper(definitions: Definitions, function: object) -> bool:
    definition = definitions.get(function)
    return definition is not None and not definition.launchable and definition.language.name == "pykokkos"


def describe(definitions: Definitions, function: FunctionType) -> Helper:
    from pkdb.evaluate.kernel_calls import Helper  # It needs NumPy.

    if not is_helper(definitions, function):
        raise Refusal(
            f"{function.__qualname__} is kernel code that only a launch can run; step into it, or use "
            "parallel_launch at the host prompt"
        )
    lines = {
        real_path(each.__code__.co_filename): definitions[each].lines for each in (*definitions, function)
    }
    describer = _Describer(definitions)
    value = describer.function(function)
    return Helper(value, describer.modules, {file: "".join(each) for file, each in lines.items()})
