"""The Python end of a link: one JSON object a line. pkdb.protocol declares the messages."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any


class LinkClosed(BaseException):
    """The other end has gone. Not an Exception, so that no handler of the user's catches it."""


class Link:
    """Not thread-safe: whoever shares one holds a lock from a request until its reply."""

    def __init__(self, fd: int) -> None:
        os.set_inheritable(fd, False)
        self.fd = fd
        self._pending = bytearray()

    def send(self, message: Mapping[str, object]) -> None:
        text = json.dumps(message, ensure_ascii=False, allow_nan=False)
        data = memoryview(text.encode(errors="replace") + b"\n")
        try:
            while data:
                data = data[os.write(self.fd, data) :]
        except OSError as error:
            raise LinkClosed from error

    def has_begun(self) -> bool:
        """Whether some of the next message has been read, so that waiting on `fd` could be in vain."""
        return bool(self._pending)

    def receive(self) -> Any:
        """The caller knows which of pkdb.protocol's messages may come."""
        searched = 0
        while (end := self._pending.find(b"\n", searched)) < 0:
            searched = len(self._pending)
            try:
                chunk = os.read(self.fd, 1 << 16)
            except OSError as error:
                raise LinkClosed from error
            if not chunk:
                raise LinkClosed
            self._pending += chunk
        message = json.loads(self._pending[:end])
        del self._pending[: end + 1]
        return message
