"""The host's objects, as an expression reaches them.

They stay in a copy of the program, made at the stop when one is first named, and the expression has proxies.
Each operation on a proxy is done to the real object there.

A copy cannot use CUDA. An operation that fails there with a RuntimeError, in a program that uses a GPU, is
done again in gpu_process.py, on objects that are moved there. What it gives stays there, and whatever is then
combined with that is moved there too.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from pkdb.common import constants
from pkdb.common.errors import Refusal, Unavailable, host_variable_refusal
from pkdb.evaluate import object_server, tensors
from pkdb.evaluate.connections import Connections
from pkdb.evaluate.memory import Memory
from pkdb.evaluate.object_server import Found
from pkdb.evaluate.proxies import Handle, Proxy
from pkdb.evaluate.servers import Server
from pkdb.evaluate.stand_ins import kernel_module

if TYPE_CHECKING:
    from pkdb.protocol.values import Array

_ITEMS_AT_ONCE = 256
_PLAIN_KEYS = (int, str, bool, slice, type(None), type(...))


class Host:
    def __init__(self, memory: Memory) -> None:
        self.connections = Connections(memory, self)
        self.calls = 0  # that the copy has made for expressions
        self.kernel_members: Callable[[], dict[str, Callable[[], Any]]] = dict  # what `tl` has at this stop
        self._memory = memory

    # --- From and to the servers ---

    def decode(self, server: Server, found: Found, label: str = "") -> Any:
        number, form, content = found
        server.served.add(number)
        if form in ("proxy", "kernel code"):
            if (proxy := server.proxies.get(number)) is None:
                proxy = server.proxies[number] = Proxy(Handle(self, server, number, form != "proxy"))
                proxy._pkdb.is_own = server is self.connections.gpu
            return proxy
        if form == "import":
            is_local = content[0].partition(".")[0] in constants.STATELESS_MODULES
            return (
                constants.imported(*content) if is_local else self.apply_in_copy(constants.imported, *content)
            )
        if form == "module":
            return kernel_module(content, self.kernel_members, lambda name: self._member(content, name))
        if number not in server.values:
            if form == "tuple":
                content = tuple(
                    self.decode(server, each, f"{label}[{at}]") for at, each in enumerate(content)
                )
            elif form == "array":
                content = self._in_memory(content, label)
            server.values[number], server.numbers[id(content)] = content, number
        return server.values[number]

    def _member(self, module: str, name: str) -> Any:
        return self.apply_in_copy(constants.imported, module, name)

    def _in_memory(self, value: Array, label: str) -> Any:
        from pkdb.evaluate.arrays import MemoryArray

        return MemoryArray(value, label or "the array", self._memory, value["flavour"])

    def _present(self, proxy: Proxy) -> Proxy:
        """A variable of the prompt's may have outlived its worker."""
        handle = proxy._pkdb
        if handle.server.is_alive:
            return proxy
        if handle.path is None or handle.path[0] not in (None, self._memory.launch):
            why = "an earlier launch; next time keep a copy of it" if handle.path else "an earlier command"
            raise Refusal(f"{handle.label} belongs to {why}")
        again = handle.path[1](*handle.path[2:])
        if type(again) is not Proxy:
            raise Refusal(f"{handle.label} is no longer what it was")
        return again

    def renewed(self, value: Any) -> Any:
        """For a variable of the prompt's."""
        return self._present(value) if type(value) is Proxy else value

    def number_at(self, server: Server, proxy: Proxy) -> int:
        handle = self._present(proxy)._pkdb
        if handle.server is not server:
            raise Refusal(f"{handle.label} was made on the GPU, and cannot be used within the program's code")
        return handle.number

    def _move(self, value: Any) -> Any:
        if type(value) is not Proxy or (value := self._present(value))._pkdb.server is self.connections.gpu:
            return value
        if (number := value._pkdb.number) not in self.connections.moved:
            data, gpu = self.connections.copy().request("pack", value), self.connections.on_gpu()
            self.connections.moved[number] = self.decode(gpu, gpu.request("unpack", data))
        return self.connections.moved[number]

    def _operate(self, name: str, function: Any, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        given, named = tensors.mapped(_by_value, (given, named))
        call = (function, given, named)
        proxies = [self._present(each) for each in tensors.leaves(call) if type(each) is Proxy]
        if not any(each._pkdb.server is self.connections.gpu for each in proxies):
            copy = self.connections.copy()
            try:
                return copy, copy.request(name, *call, may_repeat=self.connections.uses_gpu)
            except RuntimeError:
                if not self.connections.uses_gpu:
                    raise
        call = tensors.mapped(self._move, call)
        return (gpu := self.connections.on_gpu()), gpu.request(name, *call)

    def apply(self, function: Any, /, *given: Any, **named: Any) -> Any:
        return self.decode(*self._operate("apply", function, given, named))

    def apply_in_copy(self, function: Any, *given: Any) -> Any:
        return self.decode(copy := self.connections.copy(), copy.request("apply", function, given, {}))

    def compute(self, function: Any, /, *given: Any, **named: Any) -> Any:
        """Of a function of pkdb's, whose result comes by value."""
        return self._operate("compute", function, given, named)[1]

    # --- Names ---

    def has_returned(self, frame: int) -> bool:
        self.connections.copy()
        return frame in self.connections.returned

    def look_up(self, name: str, frames: range, kernel_file: str | None) -> list[Any]:
        """The variable alone, if the host has one."""
        copy = self.connections.copy()
        found = [self.decode(copy, each, name) for each in copy.request("look_up", name, frames, kernel_file)]
        path = (self._memory.launch, lambda: self.look_up(name, frames, kernel_file)[0])
        return [_named(each, name, path) for each in found]

    def import_module(self, name: str, members: tuple[str, ...]) -> list[Any]:
        """As `__import__`. Nothing unless the program has loaded it, or it is the program's own."""
        copy = self.connections.copy()
        found = [self.decode(copy, each) for each in copy.request("import", name, members)]
        return [_named(each, name, (None, lambda: self.import_module(name, members)[0])) for each in found]

    def identity_of(self, obj: object) -> Any:
        if type(obj) is not Proxy and id(obj) not in self.connections.copy().numbers:
            raise Unavailable("the identity of that object")
        return self.apply(id, obj)

    def kept(self, value: Any) -> Any:
        """What a variable of the prompt's holds for it, which must outlast the worker."""
        if type(value) is not Proxy or value._pkdb.is_own:
            return value
        if (path := value._pkdb.path) and (self.locate(value) or path[1](*path[2:]) is value):
            return value
        return (self.connections.copy().request("data", value) or [self._move(value)])[0]

    # --- For proxies ---

    def reach(self, owner: Proxy, step: Callable[[Any, Any], Any], key: Any) -> Any:
        server, found = self._operate("apply", step, (owner, key), {})
        is_plain = all(type(each) in _PLAIN_KEYS for each in (key if type(key) is tuple else [key]))
        label = owner._pkdb.label + (f".{key}" if step is getattr else f"[{key!r}]" if is_plain else "[...]")
        path = owner._pkdb.path if is_plain else None
        return _named(
            self.decode(server, found, label), label, path and (path[0], self.reach, owner, step, key)
        )

    def call(self, callee: Proxy, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        handle = callee._pkdb
        if handle.is_kernel_code:
            from pkdb.evaluate import kernel_calls

            helper, receiver = self.connections.copy().request("helper", callee)
            given = (*(self.decode(self.connections.copy(), each) for each in receiver), *given)
            return kernel_calls.call(helper, given, named, self._for_numpy)
        if handle.path:
            self.compute(object_server.refuse_change, callee, handle.label.rpartition(".")[0])
        self.calls += not handle.is_own
        return self.apply(callee, *given, **named)

    def items(self, iterable: Proxy) -> Iterator[Any]:
        iterator = self.apply(iter, iterable)
        server, most = iterator._pkdb.server, 1
        # Another may take from the same iterator, so none is taken ahead.
        growth = 1 if iterator is iterable else 4

        def taken() -> Iterator[Any]:
            nonlocal most
            while found := server.request("take", iterator, most):
                yield from [self.decode(server, each) for each in found]
                most = min(growth * most, _ITEMS_AT_ONCE)

        return taken()

    def locate(self, proxy: Proxy) -> Array | None:
        return None if proxy._pkdb.is_own else self.connections.copy().request("locate", proxy)

    def as_array(self, proxy: Proxy) -> Any:
        """One that NumPy takes. If the program has it, it is read there, and can be assigned to."""
        array = self.locate(proxy)
        return self._in_memory(array, proxy._pkdb.label) if array else self.compute(tensors.to_numpy, proxy)

    def store(self, proxy: Proxy, key: Any, value: Any) -> None:
        handle = proxy._pkdb
        if handle.is_own:
            self.apply(operator.setitem, proxy, key, value)
        elif self.locate(proxy):
            key, value = tensors.mapped(self._for_numpy, (key, value))
            self.as_array(proxy)[key] = value
        elif self.compute(object_server.is_array, proxy):
            raise Refusal(
                f"{handle.label} is not known to lie in the program; assign to the array it comes from"
            )
        else:
            raise host_variable_refusal(handle.label)

    def _for_numpy(self, value: Any) -> Any:
        return self.as_array(value) if type(value) is Proxy else value

    def hash_of(self, proxy: Proxy) -> int:
        return hash(self.compute(object_server.hashed_as, proxy))

    def _cupy_in_memory(self, proxy: Proxy) -> Any:
        """Reading a few elements needs no GPU."""
        is_cupys = self.connections.uses_gpu and self.compute(tensors.library_of, proxy) == "cupy"
        return self.as_array(proxy) if is_cupys and self.locate(proxy) else None

    def show(self, proxy: Proxy, limit: int, pretty: bool, from_view: bool) -> tuple[str, str]:
        from_view = from_view and proxy._pkdb.path is None
        if (array := self._cupy_in_memory(proxy)) is not None:
            return object_server.shown(array, limit, pretty, from_view)
        return self.compute(object_server.shown, proxy, limit, pretty, from_view)  # type: ignore[no-any-return]

    def brief(self, proxy: Proxy, limit: int) -> tuple[str, str]:
        if (array := self._cupy_in_memory(proxy)) is not None:
            return object_server.brief(array, limit)
        return self.compute(object_server.brief, proxy, limit)  # type: ignore[no-any-return]


def _named(value: Any, label: str, path: tuple[Any, ...] | None) -> Any:
    if type(value) is Proxy and value._pkdb.path is None and not value._pkdb.is_own:
        value._pkdb.label, value._pkdb.path = label, path
    return value


def _by_value(value: Any) -> Any:
    """An array that is computed here, and lies nowhere in the program."""
    return value.copy("K") if tensors.is_lazy(value) and not hasattr(type(value), "described") else value
