"""Does to real objects what an expression does to their proxies. It runs in a worker (relay.py)."""

from __future__ import annotations

import collections
import contextlib
import io
import itertools
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from pkdb.common import arrays, constants
from pkdb.common.errors import Refusal, host_variable_refusal
from pkdb.common.introspection import framework_class, instance_dict
from pkdb.common.link import Link
from pkdb.evaluate import display, tensors
from pkdb.evaluate.memory import Memory
from pkdb.evaluate.peers import InMemory, Lent, Peer, Served

if TYPE_CHECKING:
    from pkdb.protocol.copies import Message
    from pkdb.protocol.values import Array, Process

_SCALARS = (type(None), bool, int, float, complex, str, bytes, range, type(...), type(NotImplemented))
_LONGEST_TUPLE = 256
_CONTAINERS = (list, dict, set, collections.deque)


class Found(NamedTuple):
    """A result, and its number at the server."""

    number: int
    form: str  # "value", "tuple", "import", "module", "array", "proxy" or "kernel code"
    content: Any = None


class Reply(NamedTuple):
    result: Any
    printed: str


def _is_scalar(obj: object) -> bool:
    cls = type(obj)
    if cls.__module__ in ("numpy", "numpy.dtypes", "ml_dtypes"):
        is_number = issubclass(cls, framework_class("numpy", "generic")) and cls.__name__ != "void"
        return is_number or issubclass(cls, framework_class("numpy", "dtype"))
    return cls in _SCALARS


def _is_data(obj: Any, seen: set[int]) -> bool:
    """Whether it means the same in the evaluator, which has NumPy but none of the program's classes."""
    cls = type(obj)
    if id(obj) in seen or _is_scalar(obj):
        return True
    if cls is framework_class("numpy", "ndarray"):
        return not obj.dtype.hasobject
    seen.add(id(obj))
    parts = itertools.chain(obj, obj.values()) if cls is dict else obj
    return cls in (*_CONTAINERS, tuple, frozenset) and all(_is_data(each, seen) for each in parts)


class ObjectServer(Peer):
    def __init__(self, link: Link) -> None:
        self._link = link
        self._objects: dict[int, Any] = {}
        self._numbers: dict[int, int] = {}  # by `id`
        self._serials = itertools.count()
        self.memory = Memory(lambda request: self.ask("engine", request))
        self.printed = sys.stdout = sys.stderr = io.StringIO()
        sys.stdin = io.StringIO()

    # --- What a subclass may know ---

    def address_of(self, obj: object) -> Array | None:
        """Of an array that lies in the program itself."""
        return None

    def is_kernel_code(self, obj: object) -> bool:
        return False

    def name_of(self, obj: object) -> tuple[str, str] | None:
        """For what is better imported than served."""
        return constants.stateless_name(obj)

    # --- The link ---

    def send(self, message: Message) -> None:
        self._link.send(message)

    def receive(self) -> tuple[bytes, bool]:
        message = self._link.receive()
        return bytes.fromhex(message["bytes"]), message["is_last"]

    def persistent_load(self, token: Served | Lent | InMemory) -> Any:
        if isinstance(token, Served):
            return self._objects[token.number]
        if isinstance(token, InMemory):
            return self.in_memory(*token)
        if token.is_iterator:
            return iter(lambda: self.ask("next", token.number), object())
        return lambda *given, **named: self.ask(
            "call", token.number, self.found((given, tuple(named.items())))
        )

    def in_memory(self, value: Array, label: str) -> Any:
        from pkdb.evaluate.arrays import MemoryArray

        return MemoryArray(value, label, self.memory, value["flavour"])

    def answer(self, name: str, arguments: tuple[Any, ...]) -> Reply:
        self.memory.forget()
        return Reply(super().answer(name, arguments), self.on_printed())

    def found(self, obj: Any) -> Found:
        if id(obj) not in self._numbers:
            self._objects[number := next(self._serials)] = obj
            self._numbers[id(obj)] = number
        number, cls = self._numbers[id(obj)], type(obj)
        if _is_scalar(obj):
            return Found(number, "value", obj)
        if cls is framework_class("triton.language.core", "constexpr"):
            return self.found(obj.value)
        if cls is tuple and len(obj) <= _LONGEST_TUPLE:
            return Found(number, "tuple", list(map(self.found, obj)))
        if (name := self.name_of(obj)) is not None:
            return Found(number, "import", name)
        if issubclass(cls, ModuleType) and instance_dict(obj).get("__name__") in constants.KERNEL_MODULES:
            return Found(number, "module", obj.__name__)
        # Those of PyKokkos, and others that can do little themselves, act as the kernel's arrays do.
        array = self.address_of(obj)
        if array and (
            array["flavour"] == "view" or (array["space"] != "host" and not tensors.library_of(obj))
        ):
            return Found(number, "array", array)
        return Found(number, "kernel code" if self.is_kernel_code(obj) else "proxy")

    # --- Calls ---

    def on_enter(self, process: Process | None, launch: int, released: list[int]) -> None:
        """Begins each request of the engine's."""
        self.memory.launch = launch
        self.memory.offer(process)
        for number in released:
            del self._numbers[id(self._objects.pop(number))]

    def on_printed(self) -> str:
        text = self.printed.getvalue()
        self.printed.seek(0)
        self.printed.truncate()
        return text

    def on_apply(self, function: Callable[..., Any], given: tuple[Any, ...], named: dict[str, Any]) -> Found:
        return self.found(tensors.call(function, given, named))

    def on_compute(self, function: Callable[..., Any], given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        """For a function of pkdb's, whose result is plain."""
        return function(*given, **named)

    def on_take(self, iterator: Iterator[Any], most: int) -> list[Found]:
        return list(map(self.found, itertools.islice(iterator, most)))

    def on_data(self, obj: Any) -> list[Any]:
        """It alone, if it is plain data."""
        return [obj.copy()] if tensors.is_lazy(obj) else [obj] * _is_data(obj, set())

    def on_locate(self, obj: object) -> Array | None:
        return self.address_of(obj)


# These are for `on_compute`.


def shown(obj: Any, limit: int, pretty: bool, from_view: bool) -> tuple[str, str]:
    return display.show(obj.get() if tensors.library_of(obj) == "cupy" else obj, limit, pretty, from_view)


def brief(obj: Any, limit: int) -> tuple[str, str]:
    with contextlib.suppress(Exception):
        if tensors.library_of(obj) and obj.ndim > 1:
            return f"<{' x '.join(map(str, obj.shape))} array of {obj.dtype}>", type(obj).__name__
    return display.brief(obj.get() if tensors.library_of(obj) == "cupy" else obj, limit)


def is_array(obj: object) -> bool:
    return arrays.describe(obj) is not None


def hashed_as(obj: Any) -> Any:
    """What hashes in the evaluator as an equal object does there. A text's hash is each process's own."""
    cls, own = type(obj), hash(obj)
    if issubclass(cls, str) and own == str.__hash__(obj):
        return str.__str__(obj)
    for kind in (tuple, frozenset):
        if issubclass(cls, kind) and own == kind.__hash__(obj):
            return kind(map(hashed_as, obj))
    return obj if _is_scalar(obj) else own


def refuse_change(method: Any, label: str) -> None:
    """A call that only changes its object would be lost with the worker."""
    owner, name = getattr(method, "__self__", None), getattr(method, "__name__", "")
    changes = {
        *("add", "append", "appendleft", "clear", "discard", "extend", "extendleft", "insert", "move_to_end"),
        *(
            "pop",
            "popitem",
            "popleft",
            "remove",
            "reverse",
            "rotate",
            "setdefault",
            "sort",
            "subtract",
            "update",
        ),
    }
    if isinstance(owner, _CONTAINERS) and (name in changes or name.endswith("_update")):
        raise host_variable_refusal(label)
    if tensors.library_of(owner) == "torch":
        is_in_place = name.endswith("_") and not name.endswith("__")
    else:
        is_in_place = name in ("fill", "partition", "put", "resize", "sort")
    if is_in_place and is_array(owner):
        raise Refusal(f"{name} cannot change the host's {label} at a kernel stop; use {label}[...] = VALUE")
