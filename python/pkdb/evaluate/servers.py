"""The evaluator's ends of its links to the program's copy and to the process for a GPU's work."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import sys
import weakref
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import TYPE_CHECKING, Any, Protocol

from pkdb.common.errors import Refusal
from pkdb.common.introspection import framework_class
from pkdb.common.link import LinkClosed
from pkdb.evaluate.memory import Memory
from pkdb.evaluate.object_server import Found
from pkdb.evaluate.peers import Failure, InMemory, Lent, Peer, Served
from pkdb.evaluate.proxies import Proxy

if TYPE_CHECKING:
    from pkdb.evaluate.moving import Surroundings
    from pkdb.protocol.copies import Message

_SIZED = (str, bytes, tuple)


def _is_unique(obj: Any) -> bool:
    """Whether every process has just one such object. A token may itself be made of these."""
    cls = type(obj)
    return -5 <= obj <= 256 if cls is int else len(obj) <= (cls is not tuple) if cls in _SIZED else False


class Decoder(Protocol):
    def decode(self, server: Server, found: Found, label: str = "") -> Any: ...
    def number_at(self, server: Server, proxy: Proxy) -> int: ...


class Server(Peer):
    """One worker's life. Its objects go with it."""

    def __init__(self, channel: Channel, decoder: Decoder, memory: Memory) -> None:
        self.channel = channel
        self.proxies: weakref.WeakValueDictionary[int, Proxy] = weakref.WeakValueDictionary()
        self.values: dict[int, Any] = {}  # what has come by value in this request, by its number
        self.numbers: dict[int, int] = {}  # of the same, by `id`
        self.served: set[int] = set()
        self.is_alive = True
        self._decoder = decoder
        self._memory = memory
        self._lent: list[Any] = []
        self._depth = 0
        self._has_entered = False

    def send(self, message: Message) -> None:
        self.channel.send(message)

    def receive(self) -> tuple[bytes, bool]:
        message = self.channel.receive()
        if message["type"] == "piece":
            return bytes.fromhex(message["bytes"]), message["is_last"]
        self.is_alive = False
        number = message["signal"] if message["type"] == "died" else 0
        how = f"was killed by {signal.Signals(number).name}" if number else "ended its process"
        raise Refusal(f"The expression {how}; the program is unharmed")

    def persistent_id(self, obj: Any) -> Served | Lent | InMemory | None:
        cls = type(obj)
        if cls is Proxy:
            return Served(self._decoder.number_at(self, obj))
        if id(obj) in self.numbers and not _is_unique(obj):
            return Served(self.numbers[id(obj)])
        if issubclass(cls, framework_class("pkdb.evaluate.arrays", "MemoryArray")):
            obj.live_memory()  # which refuses one of an earlier stop's
            return InMemory(obj.described(), obj.label)
        is_typed_here = cls is FunctionType and ("<" in obj.__qualname__ or type(obj.__globals__) is not dict)
        if is_typed_here or issubclass(cls, Iterator):
            self._lent.append(obj)
            return Lent(len(self._lent) - 1, not is_typed_here)
        return None

    def request(self, name: str, *arguments: object, may_repeat: bool = False) -> Any:
        """With `may_repeat`, what is printed before a RuntimeError is dropped, since it will come again."""
        if not self._has_entered:
            self._has_entered, released = True, self.served - set(self.proxies)
            self.served -= released
            self.request("enter", self._memory.process, self._memory.launch, list(released))
        self._depth += 1
        try:
            result, printed = self.ask(name, *arguments)
        except Refusal as error:
            self._depth -= 1
            if isinstance(error, Failure) and self.is_alive and name != "printed":
                printed = self.request("printed")
                sys.stdout.write("" if may_repeat and isinstance(error, RuntimeError) else printed)
            raise
        self._depth -= 1
        sys.stdout.write(printed)
        return result

    def leave(self) -> None:
        """At the end of a request of the engine's. One that was interrupted may have left the worker busy."""
        self.is_alive &= self._depth == 0
        self._has_entered = False
        for each in (self.values, self.numbers, self._lent):
            each.clear()

    def on_engine(self, request: Any) -> Any:
        if request["type"] != "write":
            return self._memory.ask_engine(request)
        return self._memory.write(request["space"], request["address"], bytes.fromhex(request["bytes"]))

    def on_call(self, number: int, found: Found) -> Any:
        given, named = self._decoder.decode(self, found)
        return self._lent[number](*given, **dict(named))

    def on_next(self, number: int) -> Any:
        return next(self._lent[number])

    def on_retire(self) -> None:
        self.is_alive = False


class Channel:
    """To a relay (relay.py), over a function that sends a message or waits a little for one."""

    def __init__(self, exchange: Callable[[Message | None], Message | None]) -> None:
        self._exchange = exchange
        self.is_used = False  # Its worker is no longer as it was forked.
        self._renewals = 0
        self._is_renewing = False

    def renew(self) -> None:
        self._renewals += 1
        self.is_used = True  # in case this fails
        self._exchange({"type": "renew", "serial": self._renewals})
        self._is_renewing, self.is_used = True, False

    def send(self, message: Message) -> None:
        while self._is_renewing:
            self._is_renewing = self.receive() != {"type": "renew", "serial": self._renewals}
        self.is_used = True
        self._exchange(message)

    def receive(self) -> Message:
        while (message := self._exchange(None)) is None:
            pass
        return message


def to_copy(memory: Memory) -> Channel:
    heard: list[Message] = []

    def exchange(message: Message | None) -> Message | None:
        if message is None and heard:
            return heard.pop()
        # The answer to a last piece saves a turn.
        listens = message is None or (message["type"] == "piece" and message["is_last"])
        request = {"type": "tell_copy", "listens": listens, **({"message": message} if message else {})}
        answer: Message | None = memory.ask_engine(request).get("message")
        heard[:] = [answer] if message and answer else []
        return answer

    return Channel(exchange)


class GpuProcess(Channel):
    def __init__(self, surroundings: Surroundings) -> None:
        from pkdb.evaluate import gpu_process

        super().__init__(self._talk)
        self.is_broken = False
        self._process, self._link = gpu_process.start(surroundings)

    def _talk(self, message: Message | None) -> Message | None:
        if message is None and not self._link.has_begun():
            select.select([self._link.fd], [], [])
        self.is_broken = True  # if Ctrl-C comes in the middle of a message
        try:
            if message is not None:
                self._link.send(message)
            answer: Message | None = None if message else self._link.receive()
        except LinkClosed:
            raise Refusal("the process for the GPU's work has ended; the program is unharmed") from None
        self.is_broken = False
        return answer

    def close(self) -> None:
        with contextlib.suppress(OSError):
            os.close(self._link.fd)
        self._process.kill()
        self._process.wait()
