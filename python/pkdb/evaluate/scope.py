"""What the names in an expression mean.

A name is looked for among the kernel frame's variables, then the host's from the selected frame outwards, in
the order of pkdb/agent/host_names.py, then the prompt's scratch variables, and last among `np`, `math`,
`device_sum` and the builtins. A value is decoded when its name is first used. The namespace is a dict, as
`eval` needs for globals, so that comprehensions and lambdas see the same names.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
import importlib
import itertools
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from pkdb.common.errors import Absent, Refusal, Unavailable, present
from pkdb.common.scalars import decode_scalar, find_dtype
from pkdb.common.syntax import LAUNCH
from pkdb.evaluate import bindings, sources
from pkdb.evaluate.host_objects import host_variable_refusal, is_instance
from pkdb.evaluate.memory import Memory
from pkdb.evaluate.values import STATELESS_MODULES, Decoder

if TYPE_CHECKING:
    from pkdb.protocol import evaluator as messages
    from pkdb.protocol.agent import LaunchingFrame
    from pkdb.protocol.values import Modules, Names, Value


class Context:
    """What outlasts a request."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.frames: list[LaunchingFrame] = []
        self.modules: Modules = {}
        self.terms: Names = {}
        self.scratch: dict[str, Any] = {}
        self.named: dict[int, Value] = {}  # the host's variables, by their objects' identity

    def enter(self, request: messages.Context) -> None:
        self.frames = request["frames"]
        self.modules = request.get("modules", {})
        self.terms = request.get("terms", {})
        namespaces = [*self.modules.values(), *(frame["locals"] for frame in self.frames)]
        variables: list[Any] = [each for names in namespaces for each in names.values()]
        self.named = {each["id"]: each for each in variables if "id" in each}
        self.memory.launch += 1
        self.memory.offer(request.get("shared"))

    def globals_of(self, file: str | None) -> Names:
        """A frame's globals. After a fault or a hang none were recorded, but the source names them."""
        if file and file not in self.modules:
            self.modules[file] = {}
            with contextlib.suppress(Refusal):
                names = bindings.bound(sources.load(file).tree)
                self.modules[file] = {name: _unrecorded(origin) for name, origin in names.items()}
        return self.modules[file] if file else {}


def _unrecorded(origin: bindings.Import | None) -> Value:
    if origin is None or origin.module.partition(".")[0] not in STATELESS_MODULES | {"cupy"}:
        return {"kind": "absent"}
    if origin.member is None:
        return {"kind": "module", "name": origin.module}
    return {"kind": "import", "module": origin.module, "name": origin.member}


def _device_sum(array: Any) -> Any:
    from pkdb.evaluate.reductions import device_sum

    return device_sum(array)


_PROVIDED: dict[str, Callable[[], Any]] = {
    "np": lambda: importlib.import_module("numpy"),
    "math": lambda: math,
    "device_sum": lambda: _device_sum,
}


def _builtins(decoder: Decoder) -> dict[str, Any]:
    """Python's own would answer for the stand-ins, and not for the program's objects."""
    return vars(builtins) | {"id": decoder.identity_of, "isinstance": is_instance}


class Fields:
    """The object that dotted variables, such as `self.x`, belong to."""

    __scope: Scope
    __name: str

    def __init__(self, scope: Scope, name: str) -> None:
        object.__setattr__(self, "_Fields__scope", scope)
        object.__setattr__(self, "_Fields__name", name)

    def __dir__(self) -> list[str]:
        prefix = self.__name + "."
        inner = (name.removeprefix(prefix) for name in self.__scope.variables if name.startswith(prefix))
        return list(dict.fromkeys(name.partition(".")[0] for name in inner))

    def __full_name(self, field: str) -> str:
        if not self.__scope.is_kernel_name(name := f"{self.__name}.{field}"):
            raise AttributeError(f"{self.__name} has no field '{field}' in this kernel")
        return name

    def __getattr__(self, field: str) -> Any:
        is_field = self.__scope.is_kernel_name(f"{self.__name}.{field}")
        if not is_field and (method := self.__scope.method_named(field)) is not None:
            return functools.partial(method, self)
        return self.__scope[self.__full_name(field)]

    def __setattr__(self, field: str, value: object) -> None:
        self.__scope.assign(self.__full_name(field), value)

    def __repr__(self) -> str:
        from pkdb.evaluate.display import brief

        fields = (
            f"{name}={brief(self.__scope.look_up(f'{self.__name}.{name}'))[0]}" for name in self.__dir__()
        )
        return f"{self.__name}({', '.join(fields)})"


class _Globals(dict[str, Any]):
    """The globals of one of the program's functions."""

    def __init__(self, values: Names | None, decoder: Decoder) -> None:
        super().__init__(__builtins__=_builtins(decoder))
        self._values = values
        self._decoder = decoder

    def __missing__(self, name: str) -> Any:
        if self._values is None and not hasattr(builtins, name):
            raise Unavailable(name)
        self[name] = present(self._decoder.decode((self._values or {})[name], name))
        return self[name]


class Scope(dict[str, Any]):
    def __init__(self, context: Context, scope: messages.Scope) -> None:
        self.context = context
        self.decoder = Decoder(scope, context.memory, context.modules, self._module_globals, context.named)
        super().__init__(__builtins__=_builtins(self.decoder))
        context.memory.stop = scope.get("stop", context.memory.stop)
        self.in_kernel = scope.get("variables") is not None
        self.variables = {entry["name"]: entry["value"] for entry in scope.get("variables") or ()}
        self._launch = scope.get("launch")
        self._decoded: dict[str, Any] = {}
        self._globals: dict[str, _Globals] = {}
        index = scope.get("frame")
        self._frames = context.frames[index:] if index is not None and index >= 0 else []
        self._kernel_file = scope.get("file") if self.in_kernel else None

    def _host(self) -> Iterator[Names]:
        globals_of = self.context.globals_of
        for frame in self._frames:
            yield frame["locals"]
            if frame["function"] == "<module>":
                yield globals_of(frame["module"])
        files = [frame["module"] for frame in self._frames]
        yield from map(globals_of, [*files[:1], self._kernel_file, *files[1:]])

    def _module_globals(self, file: str) -> dict[str, Any]:
        return self._globals.setdefault(file, _Globals(self.context.modules.get(file), self.decoder))

    def _has_fields(self, name: str) -> bool:
        prefix = name + "."
        return any(variable.startswith(prefix) for variable in self.variables)

    def is_kernel_name(self, name: str) -> bool:
        return name in self.variables or self._has_fields(name)

    def method_named(self, name: str) -> Any:
        """For `self.NAME` in a kernel: the one such method among the classes of the kernel's file."""
        objects = (
            each for each in self.context.globals_of(self._kernel_file).values() if each["kind"] == "object"
        )
        members = (each["attributes"].get(name) for each in objects if each["class"] == "type")
        found = {each["name"]: each for each in members if each and each["kind"] == "function"}
        if len(found) > 1:
            raise Refusal(f"{name} could be any of {', '.join(found)}; call it as CLASS.{name}(self, ...)")
        return self.decoder.decode(found.popitem()[1], name) if found else None

    def own_names(self) -> list[str]:
        """Those of the scope's own frame."""
        if self.in_kernel:
            names = [name for name in self.variables if not self._has_fields(name)]
        elif not self._frames:
            names = []
        elif (frame := self._frames[0])["function"] == "<module>":
            names = [name for name in self.context.globals_of(frame["module"]) if not name.startswith("__")]
        else:
            names = list(frame["locals"])
        return sorted(names, key=lambda name: name == "__return__")

    def all_names(self) -> set[str]:
        kernel = (name.partition(".")[0] for name in self.variables)
        return set(kernel).union(*self._host(), self.context.scratch, _PROVIDED, dir(builtins))

    def look_up(self, name: str) -> Any:
        """The value, which may be Absent. Raises KeyError for a builtin or an unknown name."""
        if name not in self._decoded:
            if self._has_fields(name):
                return Fields(self, name)
            is_languages = name in ("program_id", "num_programs") and "program" in self.decoder.scope
            for values in itertools.chain([self.variables], () if is_languages else self._host()):
                if name in values:
                    self._decoded[name] = self.decoder.decode(values[name], name)
                    break
            else:
                if is_languages:
                    return self.decoder.language()[name]()
                if name == LAUNCH:
                    return Absent("$launch", "not known") if self._launch is None else self._launch
                return self.context.scratch[name] if name in self.context.scratch else _PROVIDED[name]()
        return self._decoded[name]

    def __missing__(self, name: str) -> Any:
        try:
            return present(self.look_up(name))
        except KeyError:
            # The builtins of these names would show this module's workings instead of the program.
            if name in ("locals", "vars"):
                return self._vars
            if name == "dir":
                return lambda *of: dir(*of) if of else sorted(self.own_names())
            raise

    def _vars(self, *of: object) -> dict[str, Any]:
        if of:
            return {name: getattr(of[0], name) for name in dir(*of) if not name.startswith("__")}
        return {name: self.look_up(name) for name in self.own_names()}

    def assign(self, name: str, value: Any) -> None:
        if self.is_kernel_name(name):
            self._assign_variable(name, value)
        elif name == LAUNCH:
            raise Refusal("$launch cannot be assigned to")
        elif any(name in values for values in self._host()):
            # `a += 1` has written an array's elements, and `import numpy as np` changes nothing.
            same = value is self.look_up(name) and not isinstance(value, list | dict | set)
            if not same:
                raise host_variable_refusal(name)
        elif name in _PROVIDED or name in vars(builtins):
            # The agent, which tries conditions before a launch, would go on taking the name as it was.
            if value is not (_PROVIDED[name]() if name in _PROVIDED else vars(builtins)[name]):
                raise Refusal(f"{name} is built in; give the variable another name")
        else:
            # To compare a tile with what it becomes is the usual reason to name it.
            self.context.scratch[name] = value.copy() if type(value).__name__ == "Tile" else value

    def _assign_variable(self, name: str, value: Any) -> None:
        from pkdb.evaluate.fitting import fit

        if (variable := self.variables.get(name)) is None:  # It only has fields.
            raise Refusal(f"{name} is read-only")
        if variable["kind"] == "tile":
            self.look_up(name)[...] = value
            return
        if why := variable.get("why"):
            raise Refusal(f"{name} cannot be changed: {why}")
        if variable["kind"] == "array":
            if value is not self._decoded.get(name, self):  # Else it is the end of `v += 1`.
                raise Refusal(
                    f"{name} cannot become another array; to change its elements, use {name}[:] = ..."
                )
            return
        if variable["kind"] == "absent":
            raise Refusal(f"{name} is {Absent(name, variable.get('reason'))!r}, so it cannot be changed here")
        if variable["kind"] != "cell" or variable.get("address") is None:
            raise Refusal(f"{name} is read-only")
        fitted = fit(value, find_dtype(variable["dtype"]), name)
        if fitted.ndim:
            raise Refusal(f"{name} holds one {variable['dtype']}, not {fitted.size} in a sequence")
        self.context.memory.write(variable["space"], variable["address"], fitted.tobytes())
        self._decoded[name] = decode_scalar(variable["dtype"], fitted.tobytes())


class Assignments:
    """The locals of a statement: storing to a name changes the kernel's variable or a scratch variable."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def __getitem__(self, name: str) -> Any:
        return self._scope[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._scope.assign(name, value)

    def __delitem__(self, name: str) -> None:
        del self._scope.context.scratch[name]
