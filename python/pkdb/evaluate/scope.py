"""What the names in an expression mean.

A name is looked for among the kernel frame's variables, then the host's from the selected frame outwards, in
the order of pkdb/agent/host_names.py, then the prompt's scratch variables, and last among `np`, `math`,
`device_sum` and the builtins. A value is fetched when its name is first used. The namespace is a dict, as
`eval` needs for globals, so that comprehensions and lambdas see the same names.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
import importlib
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from pkdb.common import constants
from pkdb.common.errors import Absent, Refusal, host_variable_refusal, present
from pkdb.common.scalars import decode_scalar, find_dtype
from pkdb.common.syntax import LAUNCH
from pkdb.evaluate import bindings, routing, sources, tensors
from pkdb.evaluate.connections import OutOfReach
from pkdb.evaluate.host import Host
from pkdb.evaluate.memory import Memory
from pkdb.evaluate.past import PastMemory
from pkdb.evaluate.proxies import Proxy
from pkdb.evaluate.values import Decoder

if TYPE_CHECKING:
    from pkdb.protocol import evaluator as messages
    from pkdb.protocol.launches import HostFrame
    from pkdb.protocol.values import Names


class Context:
    """What outlasts a request."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.host = Host(memory)
        self.frames: list[HostFrame] = []
        self.terms: Names = {}
        self.has_run_on = False
        self.scratch: dict[str, Any] = {}

    def enter(self, request: messages.Context) -> None:
        self.frames, self.has_run_on = request["frames"], request["has_run_on"]
        self.terms = request.get("terms", {})
        self.memory.launch += 1
        self.memory.offer(request.get("process"))
        self.host.connections.enter(request)


def _bound_in(file: str | None, line: int = 0) -> dict[str, bindings.Import | None]:
    """By the source: the names of the function round a line, or else the file's globals."""
    with contextlib.suppress(Refusal):
        if file:
            source = sources.load(file)
            return bindings.bound(source.function_around(line) or source.tree)
    return {}


def _device_sum(array: Any) -> Any:
    from pkdb.evaluate.reductions import device_sum

    return device_sum(array._pkdb.host.as_array(array) if type(array) is Proxy else array)


_PROVIDED: dict[str, Callable[[], Any]] = {
    "np": lambda: importlib.import_module("numpy"),
    "math": lambda: math,
    "device_sum": lambda: _device_sum,
}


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


class Scope(dict[str, Any]):
    def __init__(self, context: Context, scope: messages.Scope) -> None:
        self.context = context
        self.past = PastMemory(context.memory, scope["past"]) if "past" in scope else None
        self._memory = self.past or context.memory
        self.decoder = Decoder(scope, self._memory)
        self._host = context.host
        self._host.kernel_members = self.decoder.language
        ours = {"id": self._host.identity_of, "__import__": self._import, routing.ROUTE: routing.route}
        super().__init__(__builtins__=vars(builtins) | ours)
        context.memory.stop = scope.get("stop", context.memory.stop)
        self.in_kernel = scope.get("variables") is not None
        self.variables = {entry["name"]: entry["value"] for entry in scope.get("variables") or ()}
        self.is_later = False  # It has used a variable of a host that has run on.
        self._launch = scope.get("launch")
        self._decoded: dict[str, Any] = {}
        self._of_host: dict[str, list[Any]] = {}
        self._request = self._host.connections.requests
        index = scope.get("frame")
        self._frames = range(index, len(context.frames)) if index is not None and index >= 0 else range(0)
        self._kernel_file = scope.get("file") if self.in_kernel else None

    # --- The host's variables ---

    def _in_source(self) -> Iterator[dict[str, bindings.Import | None]]:
        frames = [self.context.frames[index] for index in self._frames]
        yield from (_bound_in(frame["file"], frame["line"]) for frame in frames)
        yield from map(_bound_in, [self._kernel_file, *(frame["file"] for frame in frames)])

    def _out_of_reach(self, name: str, why: str) -> list[Any]:
        """The source still says which names are the host's, and which of those are libraries'."""
        for bound in self._in_source():
            if name in bound:
                origin = bound[name]
                if origin is not None and origin.module.partition(".")[0] in constants.STATELESS_MODULES:
                    module = importlib.import_module(origin.module)
                    return [getattr(module, origin.member) if origin.member else module]
                return [Absent(name, f"out of reach: {why}")]
        return []

    def _find_in_host(self, name: str) -> list[Any]:
        if not self._frames and not self._kernel_file:
            return []
        try:
            for index in self._frames:
                frame = self.context.frames[index]
                is_gone = self._host.has_returned(index) and frame["function"] != "<module>"
                if is_gone and name in _bound_in(frame["file"], frame["line"]):
                    return [Absent(name, f"gone: {frame['function']} has returned")]
            found = self._host.look_up(name, self._frames, self._kernel_file)
        except OutOfReach as why:
            return self._out_of_reach(name, str(why))
        self.is_later |= self.context.has_run_on and bool(found)
        if self.past is not None and found and self._is_array(found[0]):
            self.past.has_read_present = True
        return found

    def _is_array(self, value: Any) -> bool:
        return bool(self._host.locate(value)) if type(value) is Proxy else tensors.is_lazy(value)

    def _in_host(self, name: str) -> list[Any]:
        """The variable alone, if the host has one."""
        # A function that was typed earlier has this scope still.
        if self._request != self._host.connections.requests:
            self._of_host, self._request = {}, self._host.connections.requests
        if name not in self._of_host:
            self._of_host[name] = self._find_in_host(name)
        return self._of_host[name]

    def _import(
        self, name: str, _globals: Any = None, _locals: Any = None, members: Any = (), level: int = 0
    ) -> Any:
        with contextlib.suppress(OutOfReach):
            if name.partition(".")[0] not in constants.STATELESS_MODULES and not level:
                for module in self._host.import_module(name, tuple(members or ())):
                    return module
        return __import__(name, {}, None, members, level)

    def method_named(self, name: str) -> Any:
        """For `self.NAME` in a kernel: the one such method among the classes of the kernel's file."""
        try:
            found = (copy := self._host.connections.copy()).request("methods", name, self._kernel_file)
        except OutOfReach:
            return None
        if len(found) > 1:
            raise Refusal(f"{name} could be any of {', '.join(found)}; call it as CLASS.{name}(self, ...)")
        return self._host.decode(copy, found.popitem()[1]) if found else None

    # --- Any name ---

    def _has_fields(self, name: str) -> bool:
        prefix = name + "."
        return any(variable.startswith(prefix) for variable in self.variables)

    def is_kernel_name(self, name: str) -> bool:
        return name in self.variables or self._has_fields(name)

    def own_names(self) -> list[str]:
        """Those of the scope's own frame."""
        if self.in_kernel:
            names = (name for name in self.variables if not self._has_fields(name))
            return sorted(names, key=lambda name: name == "__return__")
        with contextlib.suppress(OutOfReach):
            if self._frames and not self._host.has_returned(self._frames[0]):
                return list(self._host.connections.copy().request("own_names", self._frames[0]))
        return list(next(self._in_source())) if self._frames else []

    def all_names(self) -> set[str]:
        try:
            host = self._host.connections.copy().request("all_names", self._frames, self._kernel_file)
        except OutOfReach:
            host = set().union(*self._in_source())
        kernel = (name.partition(".")[0] for name in self.variables)
        return set(kernel).union(host, self.context.scratch, _PROVIDED, dir(builtins))

    def _found(self, name: str) -> list[Any]:
        if self._has_fields(name):
            return [Fields(self, name)]
        if name in self.variables:
            if name not in self._decoded:
                self._decoded[name] = self.decoder.decode(self.variables[name], name)
            return [self._decoded[name]]
        if name in ("program_id", "num_programs") and "program" in self.decoder.scope:
            return [self.decoder.language()[name]()]
        if name == LAUNCH:
            return [Absent("$launch", "not known") if self._launch is None else self._launch]
        if name != routing.ROUTE and (found := self._in_host(name)):
            return found
        if name in self.context.scratch:
            return [self._host.renewed(self.context.scratch[name])]
        return [_PROVIDED[name]()] if name in _PROVIDED else []

    def look_up(self, name: str) -> Any:
        """The value, which may be Absent. Raises KeyError for a builtin or an unknown name."""
        for value in self._found(name):
            return value
        raise KeyError(name)

    def __missing__(self, name: str) -> Any:
        for value in self._found(name):
            return present(value)
        # Without an argument, the builtins would show this module's workings instead of the program.
        if name in ("locals", "vars"):
            return self._vars
        if name == "dir":
            return lambda *of: routing.route(dir)(*of) if of else sorted(self.own_names())
        raise KeyError(name)

    def _vars(self, *of: object) -> Any:
        if of and type(of[0]) is Proxy:
            return self._host.apply(vars, *of)
        if of:
            return {name: getattr(of[0], name) for name in dir(*of) if not name.startswith("__")}
        return {name: self.look_up(name) for name in self.own_names()}

    def assign(self, name: str, value: Any) -> None:
        if self.is_kernel_name(name):
            self._assign_variable(name, value)
        elif name == LAUNCH:
            raise Refusal("$launch cannot be assigned to")
        elif found := self._in_host(name):
            # `a += 1` has written an array's elements, and `import numpy as np` changes nothing.
            is_module = type(value) is type(math) and getattr(found[0], "__name__", "") == value.__name__
            if value is not found[0] and not is_module:
                raise host_variable_refusal(name)
        elif name in _PROVIDED or name in vars(builtins):
            # The agent, which tries conditions before a launch, would go on taking the name as it was.
            if value is not (_PROVIDED[name]() if name in _PROVIDED else vars(builtins)[name]):
                raise Refusal(f"{name} is built in; give the variable another name")
        else:
            # To compare a tile with what it becomes is the usual reason to name it.
            self.context.scratch[name] = value.copy() if type(value).__name__ == "Tile" else value

    def keep(self, name: str) -> None:
        """Makes a scratch variable outlast the request."""
        if any(type(each) is Proxy for each in tensors.leaves(self.context.scratch.get(name))):
            self.context.scratch[name] = tensors.mapped(self._host.kept, self.context.scratch.pop(name))

    def _assign_variable(self, name: str, value: Any) -> None:
        from pkdb.evaluate.fitting import fit

        if self.past is not None:
            self.past.refuse_change()
        if (variable := self.variables.get(name)) is None:  # It only has fields.
            raise Refusal(f"{name} is read-only")
        if variable["kind"] == "tile" or (variable["kind"] == "array" and variable["flavour"] == "list"):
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
        self._memory.write(variable["space"], variable["address"], fitted.tobytes())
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
