"""The host's objects, as an expression reaches them.

They stay in a copy of the program, made at the stop when one is first named, and the expression has proxies.
Each operation on a proxy is done to the real object there. The copy's worker is ended after each request, so
nothing that an expression changes is seen again; only a condition's lasts, since it comes many times.

A copy cannot use CUDA. An operation that fails there with a RuntimeError, in a program that uses a GPU, is
done again in gpu_process.py, on objects that are moved there. What it gives stays there, and whatever is then
combined with that is moved there too.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from pkdb.common import constants
from pkdb.common.errors import Refusal, Unavailable, host_variable_refusal
from pkdb.evaluate import object_server, servers, tensors
from pkdb.evaluate.memory import Memory
from pkdb.evaluate.object_server import Found
from pkdb.evaluate.proxies import Handle, Proxy
from pkdb.evaluate.servers import Server
from pkdb.evaluate.stand_ins import kernel_module

if TYPE_CHECKING:
    from pkdb.protocol.evaluator import Context
    from pkdb.protocol.values import Array

# An older copy is brought up to date with this much of the kernel's arrays. For more, a new one is quicker.
_MOST_REFRESHED = 1 << 18
_ITEMS_AT_ONCE = 256
_MOST_COPIES = 4096
_PLAIN_KEYS = (int, str, bool, slice, type(None), type(...))


class OutOfReach(Refusal):
    """There can be no copy at this stop."""


class Host:
    def __init__(self, memory: Memory) -> None:
        self.for_condition = False  # of this request
        self.calls = 0  # that the copy has made for expressions
        self.kernel_members: Callable[[], dict[str, Callable[[], Any]]] = dict  # what `tl` has at this stop
        self._memory = memory
        self._context: Context = {"type": "context", "frames": [], "own_frames": 0, "has_run_on": False}
        self._serial = 0
        self._channel = servers.to_copy(memory)
        self._channels: dict[int, servers.Channel] = {}  # by serial; several ranks may each have a copy
        self.requests = 0
        self._copy: Server | None = None
        self._is_open = False  # in this request
        self._why_not = ""
        self._kernel_spans: list[tuple[int, int]] | None = None  # None if there is too much
        self._returned: set[int] = set()
        self._uses_gpu = False
        self._process: servers.GpuProcess | None = None
        self._gpu: Server | None = None
        self._has_adopted = False
        self._moved: dict[int, Any] = {}  # by the number in the copy
        self.holds_gpu = False

    # --- The servers' lives ---

    def enter(self, context: Context) -> None:
        self._context, self._kernel_spans = context, None
        if self._copy is not None:  # The engine may now speak for another rank.
            self._copy.is_alive, self._copy = False, None

    def _end_worker(self) -> None:
        if self._copy is not None:
            self._copy.is_alive, self._copy = False, None
            with contextlib.suppress(Refusal):
                self._channel.renew()

    def copy(self) -> Server:
        if not self._is_open and not self._why_not:
            try:
                self._open()
            except Refusal as why:
                self._why_not = str(why)
        if self._why_not:
            raise OutOfReach(self._why_not)
        assert self._copy is not None
        if not self._copy.is_alive:
            raise Refusal("the program's copy has ended")
        if self._memory.host_writes:
            writes, self._memory.host_writes = self._memory.host_writes, []
            self._copy.request("overwrite", writes)
        return self._copy

    def _open(self) -> None:
        may_keep = self._serial if self.for_condition and self._kernel_spans is not None else 0
        request = {"thread": self._context.get("thread", 0), "for_condition": self.for_condition}
        opened = self._memory.ask_engine({"type": "open_copy", "may_keep": may_keep, **request})
        if self._copy is not None and (opened["serial"] != self._serial or not self.for_condition):
            self._copy.is_alive, self._copy = False, None
        self._serial, self._is_open = opened["serial"], True
        self._channel = self._channels.get(self._serial) or servers.to_copy(self._memory)
        self._channels[self._serial] = self._channel
        if len(self._channels) > _MOST_COPIES:
            del self._channels[next(iter(self._channels))]
        if self._copy is None:
            if self._channel.is_used:
                self._channel.renew()
            self._copy = Server(self._channel, self, self._memory)
            self._returned, spans, self._uses_gpu = self._copy.request("begin", self._context)
            self._kernel_spans = spans if sum(size for _, size in spans) <= _MOST_REFRESHED else None
        writes = [(each["address"], bytes.fromhex(each["bytes"])) for each in opened["written"]]
        for start, size in (opened["is_older"] and self._kernel_spans) or ():
            writes.append((start, bytes(self._memory.read("host", [[start, size]]))))
        self._memory.host_writes = writes

    def _on_gpu(self) -> Server:
        if self._process is None:
            self._process = servers.GpuProcess(self.copy().request("surroundings"))
        if self._gpu is None:
            self._gpu = Server(self._process, self, self._memory)
        self.holds_gpu = True
        if not self._has_adopted:
            self._has_adopted = True
            with contextlib.suppress(OutOfReach):
                self._gpu.request("adopt", self.copy().request("surroundings"))
        return self._gpu

    def leave(self) -> None:
        """At the end of each request."""
        was_open, self._is_open, self._why_not, self._has_adopted = self._is_open, False, "", False
        self.requests += 1
        self._moved.clear()
        for server in (self._copy, self._gpu):
            if server is not None:
                server.leave()
        if was_open and self._copy is not None and not (self.for_condition and self._copy.is_alive):
            self._end_worker()
        if self._gpu is not None and not self._gpu.is_alive:
            self._end_gpu_worker()
        self.for_condition = False

    def _end_gpu_worker(self) -> None:
        assert self._gpu is not None and self._process is not None
        self._gpu.is_alive, self._gpu = False, None
        if not self._process.is_broken:
            with contextlib.suppress(Refusal):
                self._process.renew()
        if self._process.is_broken:
            self._process.close()
            self._process = None

    def release_gpu(self) -> None:
        """All of it, unless the prompt's variables have objects there."""
        self.holds_gpu = False
        if self._gpu is not None:
            self._gpu.request("trim") if self._gpu.proxies else self._end_gpu_worker()

    # --- From and to the servers ---

    def decode(self, server: Server, found: Found, label: str = "") -> Any:
        number, form, content = found
        server.served.add(number)
        if form in ("proxy", "kernel code"):
            if (proxy := server.proxies.get(number)) is None:
                proxy = server.proxies[number] = Proxy(Handle(self, server, number, form != "proxy"))
                proxy._pkdb.is_own = server is self._gpu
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
        if type(value) is not Proxy or (value := self._present(value))._pkdb.server is self._gpu:
            return value
        if (number := value._pkdb.number) not in self._moved:
            data, gpu = self.copy().request("pack", value), self._on_gpu()
            self._moved[number] = self.decode(gpu, gpu.request("unpack", data))
        return self._moved[number]

    def _operate(self, name: str, function: Any, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        given, named = tensors.mapped(_by_value, (given, named))
        call = (function, given, named)
        proxies = [self._present(each) for each in tensors.leaves(call) if type(each) is Proxy]
        if not any(each._pkdb.server is self._gpu for each in proxies):
            copy = self.copy()
            try:
                return copy, copy.request(name, *call, may_repeat=self._uses_gpu)
            except RuntimeError:
                if not self._uses_gpu:
                    raise
        call = tensors.mapped(self._move, call)
        return (gpu := self._on_gpu()), gpu.request(name, *call)

    def apply(self, function: Any, /, *given: Any, **named: Any) -> Any:
        return self.decode(*self._operate("apply", function, given, named))

    def apply_in_copy(self, function: Any, *given: Any) -> Any:
        return self.decode(copy := self.copy(), copy.request("apply", function, given, {}))

    def compute(self, function: Any, /, *given: Any, **named: Any) -> Any:
        """Of a function of pkdb's, whose result comes by value."""
        return self._operate("compute", function, given, named)[1]

    # --- Names ---

    def has_returned(self, frame: int) -> bool:
        self.copy()
        return frame in self._returned

    def look_up(self, name: str, frames: range, kernel_file: str | None) -> list[Any]:
        """The variable alone, if the host has one."""
        copy = self.copy()
        found = [self.decode(copy, each, name) for each in copy.request("look_up", name, frames, kernel_file)]
        path = (self._memory.launch, lambda: self.look_up(name, frames, kernel_file)[0])
        return [_named(each, name, path) for each in found]

    def import_module(self, name: str, members: tuple[str, ...]) -> list[Any]:
        """As `__import__`. Nothing unless the program has loaded it, or it is the program's own."""
        copy = self.copy()
        found = [self.decode(copy, each) for each in copy.request("import", name, members)]
        return [_named(each, name, (None, lambda: self.import_module(name, members)[0])) for each in found]

    def identity_of(self, obj: object) -> Any:
        if type(obj) is not Proxy and id(obj) not in self.copy().numbers:
            raise Unavailable("the identity of that object")
        return self.apply(id, obj)

    def kept(self, value: Any) -> Any:
        """What a variable of the prompt's holds for it, which must outlast the worker."""
        if type(value) is not Proxy or value._pkdb.is_own:
            return value
        if (path := value._pkdb.path) and (self.locate(value) or path[1](*path[2:]) is value):
            return value
        return (self.copy().request("data", value) or [self._move(value)])[0]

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

            helper, receiver = self.copy().request("helper", callee)
            given = (*(self.decode(self.copy(), each) for each in receiver), *given)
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
        return None if proxy._pkdb.is_own else self.copy().request("locate", proxy)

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
        is_cupys = self._uses_gpu and self.compute(tensors.library_of, proxy) == "cupy"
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
