"""Calls between the evaluator and a process that has objects for it.

Either end may call the other, also in the middle of a call. Arguments and results are pickled, except what an
end's `persistent_id` sends as a token.
"""

from __future__ import annotations

import io
import pickle
from typing import TYPE_CHECKING, Any, NamedTuple

from pkdb.common.errors import Refusal, describe

if TYPE_CHECKING:
    from pkdb.protocol.copies import Message
    from pkdb.protocol.values import Array

_PIECE_BYTES = 4 << 20
# An expression, or Python itself, may be waiting for one of these.
_CAUGHT = (
    *(StopIteration, AttributeError, KeyError, IndexError, TypeError, ValueError, ImportError),
    *(ZeroDivisionError, RuntimeError),
)


class Served(NamedTuple):
    """An object of the server's."""

    number: int


class Lent(NamedTuple):
    """A function or an iterator of the evaluator's."""

    number: int
    is_iterator: bool


class InMemory(NamedTuple):
    """An array that either end reads from the program."""

    value: Array
    label: str


class Failure(Refusal):
    """An exception of the other end's, in its words."""

    def __str__(self) -> str:
        return str(self.args[0])


_FAILURES = {cls.__name__: type(cls.__name__, (Failure, cls), {}) for cls in _CAUGHT}


class _Pickler(pickle.Pickler):
    def __init__(self, peer: Peer, stream: io.BytesIO) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self._peer = peer

    def persistent_id(self, obj: Any) -> Any:
        return self._peer.persistent_id(obj)


class _Unpickler(pickle.Unpickler):
    def __init__(self, peer: Peer, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self._peer = peer

    def persistent_load(self, token: Any) -> Any:
        return self._peer.persistent_load(token)


class Peer:
    """A subclass has the link, and a method `on_NAME` for each call that it answers."""

    def send(self, message: Message) -> None:
        raise NotImplementedError

    def receive(self) -> tuple[bytes, bool]:
        """A piece, and whether it is the last."""
        raise NotImplementedError

    def persistent_id(self, obj: Any) -> Any:
        return None

    def persistent_load(self, token: Any) -> Any:
        raise NotImplementedError

    def _pickled(self, *content: object) -> bytes:
        _Pickler(self, stream := io.BytesIO()).dump(content)
        return stream.getvalue()

    def _write(self, data: bytes) -> None:
        for start in range(0, len(data), _PIECE_BYTES):
            end = start + _PIECE_BYTES
            self.send({"type": "piece", "bytes": data[start:end].hex(), "is_last": end >= len(data)})

    def _read(self) -> Any:
        stream, is_last = io.BytesIO(), False
        while not is_last:
            piece, is_last = self.receive()
            stream.write(piece)
        stream.seek(0)
        return _Unpickler(self, stream).load()

    def ask(self, name: str, *arguments: object) -> Any:
        try:
            data = self._pickled("call", name, arguments)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise Refusal(f"that cannot be handed to the program's objects ({error})") from None
        self._write(data)
        return self.answer_calls()

    def answer_calls(self) -> Any:
        """Until the result of its own call comes."""
        while True:
            kind, first, second = self._read()
            if kind == "result":
                return first
            if kind == "failure":
                raise _FAILURES.get(first, Failure)(second)
            try:
                data = self._pickled("result", self.answer(first, second), None)
            except (Exception, SystemExit) as error:
                caught = next((cls.__name__ for cls in _CAUGHT if isinstance(error, cls)), "")
                data = self._pickled("failure", caught, describe(error))
            self._write(data)

    def answer(self, name: str, arguments: tuple[Any, ...]) -> Any:
        return getattr(self, f"on_{name}")(*arguments)
