"""Summaries of the program's variables, for the evaluator to use at a stop in a kernel.

A summary is made just before a debug launch, so it must be quick and must change nothing: it runs none of the
user's code (no `repr`, property, `__len__` or metaclass), imports no framework, keeps no reference and never
raises. It is bounded by depth, by items a container, and by a budget for each variable and for the whole.
What is cut is marked, and a container keeps its true length, so that the evaluator never shows a wrong value.
Arrays travel as addresses. pkdb/protocol/values.py declares the kinds.
"""

from __future__ import annotations

import collections
import enum
import itertools
import sys
from collections.abc import Callable, Iterable, Mapping
from types import (
    BuiltinFunctionType,
    FrameType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import TYPE_CHECKING, Any, Literal, TypedDict, cast

from pkdb.agent.host_names import is_public, is_variable, variables_of
from pkdb.common.arrays import dtype_name, export_array
from pkdb.common.files import is_library_file, real_path
from pkdb.common.introspection import (
    class_member,
    framework_class,
    instance_dict,
    is_library_module,
    module_of,
    type_field,
)
from pkdb.common.syntax import fingerprint

if TYPE_CHECKING:
    from pkdb.protocol import values
    from pkdb.protocol.agent import LaunchingFrame
    from pkdb.protocol.values import Value

MAX_DEPTH = 4
MAX_ITEMS = 256
MAX_TEXT = 4096
MAX_MODULES = 32
VARIABLE_BUDGET = 1000
TOTAL_BUDGET = 20_000
LEAST_LIBRARY_BUDGET = 5000

_SEQUENCES: tuple[Any, ...] = (list, tuple, set, frozenset, collections.deque)
_DICTS: tuple[Any, ...] = (collections.Counter, collections.OrderedDict, collections.defaultdict, dict)
# A container's subclass may define these, and still give its base's answers.
_NOT_BEHAVIOUR = frozenset(
    f"__{name}__"
    for name in (
        *("class_getitem", "dict", "doc", "firstlineno", "getnewargs", "getstate", "init", "init_subclass"),
        *("module", "new", "reduce", "reduce_ex", "repr", "setattr", "static_attributes"),
    )
)
_SELF_DESCRIBING = ("pathlib", "datetime", "decimal", "fractions", "uuid")


def _not_recorded() -> Value:
    return {"kind": "absent"}


def _literal(text: str) -> Value:
    return {"kind": "literal", "text": text}


def _scalar(obj: Any) -> Value | None:
    cls = type(obj)
    if obj is None or cls is bool or cls is float:
        return _literal(repr(obj))
    if cls is int:
        if obj.bit_length() > 16 * MAX_TEXT:
            return _not_recorded()
        return _literal(repr(obj) if obj.bit_length() < 2000 else hex(obj))  # Decimal text has a limit.
    if cls is str or cls is bytes:
        if len(obj) <= MAX_TEXT:
            return _literal(repr(obj))
        return {"kind": "text", "head": repr(obj[:128]), "length": len(obj)}
    if cls is complex:
        return {"kind": "complex", "parts": [repr(obj.real), repr(obj.imag)]}
    return None


class _Exporter:
    def __init__(self, max_items: int = MAX_ITEMS, variable_budget: int = VARIABLE_BUDGET) -> None:
        self.arrays: list[object] = []
        self.modules: dict[str, dict[str, Any]] = {}  # The namespaces that values have referred to, by file.
        self.identified: list[object] | None = None  # It keeps their identities taken. None: give no `id`.
        self._max_items = max_items
        self._variable_budget = variable_budget
        self._total_left = TOTAL_BUDGET
        self._left = 0
        # By identity and depth: the object, which keeps its identity taken, its summary and what that cost.
        self._whole: dict[tuple[int, int], tuple[object, Value, int]] = {}

    def variable(self, obj: object) -> Value:
        # Once the total is spent each variable still gets a little, which is enough for any array.
        granted = self._left = max(8, min(self._variable_budget, self._total_left))
        value = self._value(obj, 0)
        self._total_left -= granted - self._left
        return value

    def variables(self, namespace: Mapping[str, Any]) -> dict[str, Value]:
        return {name: self.variable(obj) for name, obj in list(namespace.items()) if is_variable(name)}

    def note_module(self, namespace: dict[str, Any], fallback: str) -> str:
        file = namespace.get("__file__")
        key = real_path(file) if type(file) is str else fallback
        self.modules.setdefault(key, namespace)
        return key

    def note_globals(self, frame: FrameType) -> str:
        """A file that has been run twice, as a script and as a module, has two namespaces."""
        key = self.note_module(frame.f_globals, real_path(frame.f_code.co_filename))
        while self.modules.setdefault(key, frame.f_globals) is not frame.f_globals:
            key += "'"
        return key

    def turn_to_libraries(self) -> None:
        self._total_left = max(self._total_left, LEAST_LIBRARY_BUDGET)

    def _value(self, obj: object, depth: int) -> Value:
        value = self._summary(obj, depth)
        if self.identified is not None and value["kind"] != "absent":
            self.identified.append(obj)
            cast("values.Identified", value).setdefault("id", id(obj))
        return value

    def _summary(self, obj: object, depth: int) -> Value:
        self._left -= 1
        try:
            if (scalar := _scalar(obj)) is not None:
                self._left -= len(scalar["text"]) // 64 if scalar["kind"] == "literal" else 0
                return scalar
            return self._compound_once(obj, depth) if self._left >= 0 else _not_recorded()
        except Exception:  # Such as a container that another thread is changing.
            return _not_recorded()

    def _items(self, items: Iterable[Any], depth: int, export: Callable[[Any, int], Any]) -> list[Any]:
        exported = []
        for item in itertools.islice(items, self._max_items if depth < MAX_DEPTH else 0):
            if self._left <= 0:
                break
            exported.append(export(item, depth + 1))
        return exported

    def _pair(self, pair: tuple[object, object], depth: int) -> tuple[Value, Value]:
        return self._value(pair[0], depth), self._value(pair[1], depth)

    def _compound_once(self, obj: object, depth: int) -> Value:
        """An application's parts refer to each other, and its modules import the same classes."""
        known = self._whole.get((id(obj), depth))
        if known is not None and known[2] < self._left:
            self._left -= known[2]
            return known[1]
        before = self._left
        value = self._compound(obj, depth)
        if self._left > 0:
            self._whole[id(obj), depth] = (obj, value, before - self._left)
        return value

    def _compound(self, obj: Any, depth: int) -> Value:
        cls = type(obj)
        if cls is framework_class("triton.language.core", "constexpr"):
            return self._value(obj.value, depth)
        for base in _SEQUENCES:
            if issubclass(cls, base) and self._behaves_as(cls, base):
                items = self._items(base.__iter__(obj), depth, self._value)
                value: values.Sequence = {
                    "kind": "sequence",
                    "type": base.__name__,
                    "items": items,
                    "length": base.__len__(obj),
                }
                fields = class_member(cls, "_fields")[1]
                if base is tuple and type(fields) is tuple and all(type(name) is str for name in fields):
                    value |= {"class": type_field(cls, "__name__"), "fields": list(fields)}
                if base is collections.deque and (maxlen := base.maxlen.__get__(obj)) is not None:
                    value["maxlen"] = maxlen
                return value
        for base in _DICTS:
            if issubclass(cls, base) and self._behaves_as(cls, base):
                return self._dict(obj, base, depth)
        if cls is range or cls is slice:
            parts = [self._value(part, depth + 1) for part in (obj.start, obj.stop, obj.step)]
            return {"kind": "range" if cls is range else "slice", "parts": parts}
        if issubclass(cls, ModuleType):
            return self._module(obj)
        if cls is FunctionType and not self._is_library_function(obj):
            return self._function(obj, depth)
        if cls is MethodType and depth < MAX_DEPTH:
            return {"kind": "method", "parts": list(self._pair((obj.__func__, obj.__self__), depth + 1))}
        if issubclass(cls, type) and not is_library_module(module_of(obj)):
            return self._class(obj, depth)
        return (
            self._numpy_value(obj) or self._import(obj) or self._array(obj, depth) or self._object(obj, depth)
        )

    def _dict(self, obj: Any, base: Any, depth: int) -> Value:
        pairs = self._items(base.items(obj), depth, self._pair)
        value: values.Dict = {
            "kind": "dict",
            "type": base.__name__,
            "items": pairs,
            "length": dict.__len__(obj),
        }
        if base is collections.defaultdict:
            value["factory"] = self._value(vars(base)["default_factory"].__get__(obj), depth + 1)
        return value

    def _array(self, obj: object, depth: int) -> Value | None:
        array = export_array(obj)
        if array is None:
            return None
        self.arrays.append(obj)
        if self.identified is None or not issubclass(
            type(obj), ndarray := framework_class("numpy", "ndarray")
        ):
            return array
        host_array: values.HostArray = {
            **array,
            "base": self._value(ndarray.base.__get__(obj), MAX_DEPTH),
            "is_matrix": issubclass(type(obj), framework_class("numpy", "matrix")),
        }
        return host_array

    @staticmethod
    def _behaves_as(cls: type, base: type) -> bool:
        """Whether the container that the class derives from would give the same answers."""
        bases = type_field(cls, "__mro__")
        own = itertools.takewhile(lambda each: each is not base, bases)
        names = {name for each in own for name in type_field(each, "__dict__")} - _NOT_BEHAVIOUR
        if base is tuple and type(fields := class_member(cls, "_fields")[1]) is tuple:
            names.difference_update(field for field in fields if type(field) is str)
        return "__missing__" not in names and not any(class_member(base, name)[0] for name in names)

    @staticmethod
    def _is_library_function(function: FunctionType) -> bool:
        name = function.__globals__.get("__name__")
        return is_library_file(function.__code__.co_filename) or (
            type(name) is str and is_library_module(name)
        )

    @staticmethod
    def _numpy_value(obj: Any) -> Value | None:
        cls = type(obj)
        if issubclass(cls, framework_class("numpy", "dtype")) and (name := dtype_name(obj)):
            return {"kind": "dtype", "dtype": name}
        if issubclass(cls, generic := framework_class("numpy", "generic")):
            name = dtype_name(generic.dtype.__get__(obj))
            data = generic.tobytes(obj)
            if name and len(data) <= MAX_TEXT:
                return {"kind": "scalar", "dtype": name, "bytes": data.hex()}
        return None

    @staticmethod
    def _import(obj: Any) -> Value | None:
        """A library's function or class, by the name under which it can be imported."""
        cls = type(obj)
        if issubclass(cls, type):
            return {"kind": "import", "module": module_of(obj), "name": type_field(obj, "__qualname__")}
        if module_of(cls).partition(".")[0] == "numpy" and cls.__name__ in (
            "ufunc",
            "_ArrayFunctionDispatcher",
        ):
            return {"kind": "import", "module": getattr(obj, "__module__", ""), "name": obj.__name__}
        if cls is FunctionType and "__wrapped__" not in obj.__dict__:
            return {"kind": "import", "module": str(obj.__module__), "name": obj.__qualname__}
        if cls is BuiltinFunctionType and type(obj.__self__) is ModuleType:
            return {"kind": "import", "module": str(obj.__module__), "name": obj.__name__}
        return None

    def _module(self, module: ModuleType) -> Value:
        namespace = instance_dict(module)
        name = namespace["__name__"]
        value: values.Module = {"kind": "module", "name": str.__str__(name)}
        if module is sys:
            value["attributes"] = {
                key: self._value(namespace[key], 1) for key in ("argv", "maxsize", "platform")
            }
        elif type(namespace.get("__file__")) is str and not is_library_module(name):
            value["file"] = self.note_module(namespace, "")
        return value

    def _function(self, function: FunctionType, depth: int) -> Value:
        code = function.__code__
        file = real_path(code.co_filename)
        value: values.Function = {
            "kind": "function",
            "name": code.co_qualname,
            "file": file,
            "line": code.co_firstlineno,
            "fingerprint": fingerprint(code),
            "module": self.note_module(function.__globals__, file),
        }
        if function.__defaults__:
            value["defaults"] = self._value(function.__defaults__, depth + 1)
        if function.__kwdefaults__:
            value["keyword_defaults"] = self._value(function.__kwdefaults__, depth + 1)
        if function.__closure__:
            value["closure"] = self._value(
                tuple(cell.cell_contents for cell in function.__closure__), depth + 1
            )
        return value

    def _members(self, members: Mapping[str, Any], depth: int) -> tuple[dict[str, Value], bool]:
        """As many of the named values as the limits allow, and whether that is all of them."""
        public = [pair for pair in list(members.items()) if is_public(pair[0])]
        pairs = self._items(public, depth, lambda pair, deeper: (pair[0], self._value(pair[1], deeper)))
        return dict(pairs), len(pairs) == len(public)

    @staticmethod
    def _user_members(cls: type) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for base in reversed(type_field(cls, "__mro__")):
            if not is_library_module(module_of(base)):
                members.update(type_field(base, "__dict__"))
        return members

    def _class(self, cls: type, depth: int) -> Value:
        members = {
            name: member.__func__ if type(member) is staticmethod else member
            for name, member in self._user_members(cls).items()
            if type(member) not in (MemberDescriptorType, property, classmethod)
        }
        name = f"<class '{module_of(cls)}.{type_field(cls, '__qualname__')}'>"
        return {
            "kind": "object",
            "class": "type",
            "text": name,
            "attributes": self._members(members, depth)[0],
        }

    def _object(self, obj: Any, depth: int) -> Value:
        cls = type(obj)
        name, module = type_field(cls, "__name__"), module_of(cls)
        stored = dict(instance_dict(obj))
        if issubclass(cls, enum.Enum):
            return {
                "kind": "enum",
                "class": name,
                "name": str(stored["_name_"]),
                "value": self._value(stored["_value_"], depth + 1),
                "plain": issubclass(cls, int | str | float),
            }
        value: values.Object = {"kind": "object", "class": name, "attributes": {}}
        library = is_library_module(module)
        if library and module.partition(".")[0] in _SELF_DESCRIBING and getattr(obj, "tzinfo", None) is None:
            return value | {"text": ascii(obj)}
        if library and "Namespace" not in name:
            # A library's internals are large and rarely wanted: its public fields, one level deep.
            stored = {key: field for key, field in stored.items() if is_public(key) and key[0] != "_"}
            depth = max(depth, MAX_DEPTH - 1)
        shared: dict[Literal["constants", "methods", "properties"], dict[str, Any]]
        shared = {"constants": {}, "methods": {}, "properties": {}}
        for key, member in self._user_members(cls).items():
            kind = type(member)
            if kind is MemberDescriptorType:
                try:
                    stored[key] = member.__get__(obj)
                except AttributeError:  # An empty slot.
                    continue
            elif kind is property:
                stored.pop(key, None)
                shared["properties"][key] = member.fget
            elif key in stored:
                continue
            elif kind is FunctionType:
                shared["methods"][key] = member
            elif kind is staticmethod or class_member(kind, "__get__")[0] is None:
                shared["constants"][key] = member.__func__ if kind is staticmethod else member
        value["attributes"], value["whole"] = self._members(stored, depth)
        if depth < 2 and value["whole"]:
            for group, members in shared.items():
                if members:
                    value[group] = self._members(members, depth)[0]
            named = {*stored, *(name for group in shared for name in value.get(group, ()))}
            value["complete"] = self._has_only(cls, named)
        return value

    def _has_only(self, cls: type, names: set[str]) -> bool:
        """Whether the class adds no attribute to these."""
        if any(is_library_module(module_of(base)) for base in type_field(cls, "__mro__")[:-1]):
            return False
        others = self._user_members(cls).keys() - names
        return all(name.startswith("__") and not name.startswith("__getattr") for name in others)


def export_value(obj: object, max_items: int = MAX_ITEMS) -> Value:
    return _Exporter(max_items, max(VARIABLE_BUDGET, 4 * max_items)).variable(obj)


class Exported(TypedDict):
    frames: list[LaunchingFrame]
    modules: values.Modules


def _is_library(file: str, namespace: dict[str, Any]) -> bool:
    return is_library_file(file) and namespace.get("__name__") != "__main__"


def export_frames(
    frames: Iterable[FrameType],
    kernel_globals: Mapping[str, dict[str, Any]] | Iterable[dict[str, Any]] = (),
    kept: list[object] | None = None,
) -> Exported:
    """The `frames` and `modules` of a `launch` message.

    `frames` are the user's, innermost first. `kernel_globals` holds the globals of each file with kernel
    code: by file, or just the dicts. A frame at module level has no `locals`: its variables are its module's.
    `kept` is given the arrays whose addresses the message holds.
    """
    exporter = _Exporter()
    exporter.identified = []
    if isinstance(kernel_globals, Mapping):
        exporter.modules |= {file: namespace for file, namespace in kernel_globals.items() if namespace}
    else:
        for namespace in kernel_globals:
            exporter.note_module(namespace, "")
    exported: list[LaunchingFrame] = []
    variables = []  # All are read at once, since the main thread's frames run on.
    for frame in frames:
        code = frame.f_code
        variables.append(variables_of(frame, is_launching=not exported))
        exported.append(
            {
                "file": real_path(code.co_filename),
                "line": frame.f_lineno or code.co_firstlineno,
                "function": code.co_name,
                "locals": {},
                "module": exporter.note_globals(frame),
            }
        )
    limit = len(exporter.modules) + MAX_MODULES
    modules: dict[str, dict[str, Value]] = {}
    # The program's own variables have the first claim on the budget.
    for libraries in (False, True):
        for each, its_variables in zip(exported, variables, strict=True):
            if _is_library(each["file"], exporter.modules[each["module"]]) == libraries:
                each["locals"] = exporter.variables(its_variables)
        # Exporting a module finds more: the user's modules that it imports, and those of its functions.
        while waiting := [
            (file, namespace)
            for file, namespace in itertools.islice(exporter.modules.items(), limit)
            if file not in modules and (libraries or not _is_library(file, namespace))
        ]:
            modules |= {file: exporter.variables(namespace) for file, namespace in waiting}
        exporter.turn_to_libraries()
    if kept is not None:
        kept += exporter.arrays
    return {"frames": exported, "modules": modules}
