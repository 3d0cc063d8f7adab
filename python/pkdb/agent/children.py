"""The two sides of the door (src/supervisor/door.hpp): the program has it opened, and its children knock."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable
from typing import NamedTuple

from pkdb.agent.session import Session
from pkdb.children import mark, spawning
from pkdb.common.callbacks import until_exit
from pkdb.common.descriptors import set_aside
from pkdb.common.link import Link

_CREDENTIALS = struct.Struct("iII")


class Door(NamedTuple):
    name: str
    token: str
    # It opens anew for each test or cell, so a child that finds it shut tries again at its next launch.
    reopens: bool

    @classmethod
    def new(cls, reopens: bool = False) -> Door:
        return cls(f"pkdb-door-{os.urandom(8).hex()}", os.urandom(16).hex(), reopens)

    def __str__(self) -> str:
        return f"{self.name}:{self.token}:{self.reopens:d}"

    @classmethod
    def parse(cls, text: str) -> Door:
        name, token, reopens = text.split(":")
        return cls(name, token, reopens == "1")

    def knock(self) -> Link:
        """Raises OSError if the run is over."""
        import socket

        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(None)  # whatever the program's default
            connection.connect("\0" + self.name)
            peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
            if _CREDENTIALS.unpack(peer)[1] != os.geteuid():  # Anyone may take the name once it is free.
                raise PermissionError(self.name)
            connection.sendall(
                b'{"type":"knock","token":"%b","pid":%d}\n' % (self.token.encode(), os.getpid()),
                socket.MSG_NOSIGNAL,
            )
            return Link(set_aside(connection.detach()))


class Children:
    """Of the process that the run is about."""

    def __init__(self, session: Session, door: Door) -> None:
        self._session = session
        self._door = door
        self._is_watched: bool | None = None  # None until the door is open
        mark.show()  # Every child is a copy of this process until its exec.
        session.on_settings.append(self._note_checks)
        session.on_linked.append(lambda: setattr(self, "_is_watched", None))

    def tell_them_the_way(self, before_each: Callable[[], None] = lambda: None) -> None:
        session, door = self._session, self._door

        def address() -> str | None:
            before_each()
            return str(door) if session.active or door.reopens else None

        def attention() -> str | None:
            can_stop = any(each["kernel"] and each["enabled"] for each in session.breakpoints)
            if session.expects_init or session.marks_allocations():
                return "init"
            return (
                "any"
                if can_stop or session.is_checking() or session.settings["hang_timeout"] > 0 or door.reopens
                else None
            )

        spawning.install(
            session.runtime or "auto",
            until_exit(address),
            until_exit(attention),
        )

    def open_door(self) -> None:
        self._session.send({"type": "open_door", "name": self._door.name, "token": self._door.token})
        self._is_watched = False
        self._note_checks()

    def _note_checks(self) -> None:
        if self._is_watched not in (None, self._session.is_checking()):
            self._is_watched = not self._is_watched
            self._session.send({"type": "watch_children", "on": self._is_watched})
