"""Takes a launch to an entry's process, which must not run the program.

So the program's own functions, classes and modules go by value, as they are now, reloads included. Libraries
are imported there, and arrays travel apart. cloudpickle takes functions apart and makes them again. What is
here chooses what goes with them: a kernel needs the globals that its *source* mentions, which are more than
its bytecode's, and nothing else of a program whose objects may be huge or may not pickle.
"""

from __future__ import annotations

import ast
import collections
import contextlib
import importlib
import io
import linecache
import marshal
import pickle
import sys
from collections.abc import Iterable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from pkdb.common.arrays import Array
from pkdb.common.files import is_library_file
from pkdb.common.introspection import is_library_module
from pkdb.common.source_text import pin
from pkdb.common.syntax import code_names
from pkdb.evaluate import sources
from pkdb.languages.interface import Call, LiveSupport
from pkdb.live.definitions import Definitions
from pkdb.live.revisions import mentioned

_PLAIN = (bool, int, float, complex, str, bytes, type(None))
_SMALL_OBJECTS_FROM = (
    "builtins",
    "cutlass",
    "numpy",
    "pkdb",
    "pykokkos",
    "torch",
    "triton",
    "types",
    "typing",
    "warp",
)


class _GlobalsOf:
    """Arrives as a module's own namespace. cloudpickle would give a function a dict that no module has."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._module = _module_identity(namespace)

    def __reduce__(self) -> Any:
        return _namespace, self._module


class Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """`arrays` lists each array that `pack` has met, with the object that holds it."""

    def __init__(self, definitions: Definitions, language: LiveSupport) -> None:
        self._stream = io.BytesIO()
        super().__init__(self._stream)
        self._definitions = definitions
        self._language = language
        self._numbers: dict[int, int] = {}
        self.arrays: list[tuple[object, Array]] = []

    def pack(self, call: Call) -> bytes:
        self.dump(call)
        return self._stream.getvalue()

    def persistent_id(self, value: Any) -> int | None:
        if isinstance(value, (*_PLAIN, tuple, list, dict, type, FunctionType, ModuleType)):
            return None
        if id(value) not in self._numbers:
            if (array := self._language.describe(value)) is None:
                return None
            self._numbers[id(value)] = len(self.arrays)
            self.arrays.append((value, array))
        return self._numbers[id(value)]

    def reducer_override(self, value: Any) -> Any:
        if (reduced := self._language.reduce(value)) is not NotImplemented:
            return reduced
        if isinstance(value, ModuleType):
            return _module, _module_identity(vars(value))
        if type(value) is FunctionType and self._goes_by_value(value):
            return self._function(value)
        if isinstance(value, type) and not is_library_module(value.__module__):
            return self._class(value)
        if isinstance(value, type) and value.__module__ == "builtins":  # `method` cannot be imported
            return super().reducer_override(value)
        if type(value) is CodeType:  # with its file's name, by which frameworks find its source
            return marshal.loads, (marshal.dumps(value),)
        if not is_library_module(type(value).__module__) and not isinstance(value, tuple):
            # Its class arrives without any methods for pickling that it may have.
            state: Any = object.__getstate__(value)
            fields = {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state or {}
            fields = {name: each for name, each in fields.items() if self._can_be_sent(each)}
            return object.__new__, (type(value),), fields, None, None, _set_all
        return NotImplemented

    def _can_be_sent(self, field: Any) -> bool:
        """An object may keep much that its kernels do not use, such as the remains of an earlier trace."""
        is_users = not is_library_module(type(field).__module__)
        return is_users or self._language.describe(field) is not None or self._is_of_use(field)

    def _goes_by_value(self, function: FunctionType) -> bool:
        is_kernel_code = self._definitions.get(function) is not None
        return (
            is_kernel_code
            or not is_library_file(function.__code__.co_filename)
            or "<" in function.__qualname__
        )

    def _function(self, function: FunctionType) -> Any:
        definition = self._definitions.get(function)
        code = self._language.code_of(function) if definition else function.__code__
        is_read = definition is None and self._language.only_reads(function)
        lines = definition.lines if definition else linecache.getlines(code.co_filename) if is_read else []
        node = sources.from_text(code.co_filename, "".join(lines)).definition_of(code) if lines else None
        if node is None:
            names = code_names(code)
        elif is_read:
            annotations = (getattr(each, "annotation", None) for each in ast.walk(node))
            names = set[str]().union(*map(mentioned, filter(None, annotations)))
        else:
            names = set[str]().union(*map(mentioned, (node.args, *node.body, node.returns or ast.Pass())))
        if is_read:
            trimmed = FunctionType(code, {}, closure=tuple(CellType() for _ in code.co_freevars))
        else:
            trimmed = FunctionType(code, {}, None, function.__defaults__, function.__closure__)
            trimmed.__kwdefaults__ = function.__kwdefaults__
        trimmed.__module__ = _module_identity(function.__globals__)[0]
        trimmed.__annotations__ = self._picklable(function.__annotations__.items())
        self.globals_ref[id(trimmed.__globals__)] = _GlobalsOf(function.__globals__)
        make, arguments, state, *_, fill = super().reducer_override(trimmed)
        mentioned_globals = self._globals(function.__globals__, names, trimmed.__closure__ or ())
        ours = (fill, state, mentioned_globals, lines, definition and definition.launchable)
        return make, arguments, ours, None, None, _complete_function

    def _globals(
        self, namespace: dict[str, Any], names: set[str], closure: Iterable[CellType]
    ) -> list[tuple[tuple[str, str | None], dict[str, Any]]]:
        """Those of the names that are in the namespace, or in one of the program's modules among them."""
        found = []
        namespaces = [namespace]
        for cell in closure:
            with contextlib.suppress(ValueError):  # It is empty.
                namespaces += [vars(cell.cell_contents)] if isinstance(cell.cell_contents, ModuleType) else []
        for each in namespaces:  # grows as it is read
            if _module_identity(each)[1] is None and not any(
                self._definitions.get(each.get(name)) for name in names if each is namespace
            ):
                continue
            values = self._picklable((name, each[name]) for name in sorted(names & each.keys()))
            found.append((_module_identity(each), values))
            modules = (vars(value) for value in values.values() if isinstance(value, ModuleType))
            namespaces += [module for module in modules if not any(module is seen for seen in namespaces)]
        return found

    def _picklable(self, pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        """A kernel's own variable may well share its name with a global: a file, say, or a huge list."""
        return {name: value for name, value in pairs if self._is_of_use(value)}

    def _is_of_use(self, value: Any) -> bool:
        if type(value) is FunctionType and not self._language.runs_host_code:
            return self._definitions.get(value) is not None or not self._goes_by_value(value)
        if isinstance(value, (*_PLAIN, FunctionType, ModuleType, type)) or self._language.function_of(value):
            return True
        if isinstance(value, tuple | list):
            return len(value) <= 256 and all(map(self._is_of_use, value))
        if isinstance(value, dict):
            return self._is_of_use(list(value.items()))
        if type(value).__module__.partition(".")[0] not in _SMALL_OBJECTS_FROM:
            return False
        with contextlib.suppress(Exception):
            trial = Packer(self._definitions, self._language)
            trial.dump(value)
            return not trial.arrays
        return False

    def _class(self, cls: type) -> Any:
        if issubclass(cls, tuple) and hasattr(cls, "_fields"):
            return collections.namedtuple, (cls.__name__, cls._fields)

        def is_needed(name: str, member: Any) -> bool:
            function = self._language.function_of(getattr(member, "__func__", member))
            if function is not None and self._definitions.get(function) is not None:
                return True
            if type(member) is FunctionType:
                return self._language.only_reads(member) or self._language.runs_host_code
            return isinstance(member, _PLAIN) and not name.startswith("__")

        members = {name: member for name, member in vars(cls).items() if is_needed(name, member)}
        bases = tuple(base for base in cls.__bases__ if not is_library_module(base.__module__))
        module = _module_identity(vars(sys.modules.get(cls.__module__, sys.modules["__main__"])))
        return _bare_class, (cls.__name__, cls.__qualname__, bases, module), members, None, None, _set_all


def _module_identity(namespace: dict[str, Any]) -> tuple[str, str | None]:
    """Its name; and for one of the program's own, its file."""
    name = namespace.get("__name__", "__main__")
    return name, None if is_library_module(name) else namespace.get("__file__") or ""


# The rest runs in the entry's process.

_stand_ins: dict[str, ModuleType] = {}
_language: LiveSupport


def _module(name: str, file: str | None) -> ModuleType:
    if file is None:
        return importlib.import_module(name)
    if name not in _stand_ins:
        sys.modules[name] = _stand_ins[name] = ModuleType(name)
        _stand_ins[name].__file__ = file
    return _stand_ins[name]


def _namespace(name: str, file: str | None) -> dict[str, Any]:
    return vars(_module(name, file))


def _complete_function(function: FunctionType, ours: tuple[Any, ...]) -> None:
    fill, state, mentioned_globals, lines, launchable = ours
    fill(function, state)
    for module, values in mentioned_globals:
        _namespace(*module).update(values)
    if lines:
        pin(function.__code__.co_filename, lines)
    if launchable is not None:
        _language.declare(function, lines, launchable)


def _bare_class(name: str, qualified: str, bases: tuple[type, ...], module: tuple[str, str | None]) -> type:
    return type(name, bases, {"__module__": _module(*module).__name__, "__qualname__": qualified})


def _set_all(target: object, members: dict[str, Any]) -> None:
    for name, value in members.items():
        setattr(target, name, value)


def unpack(data: bytes, language: LiveSupport, arrays: list[Any]) -> Call:
    global _language
    _language = language
    unpickler = _Unpacker(io.BytesIO(data))
    unpickler.arrays = arrays
    call: Call = unpickler.load()
    return call


class _Unpacker(pickle.Unpickler):
    arrays: list[Any]

    def persistent_load(self, number: int) -> Any:
        return self.arrays[number]
