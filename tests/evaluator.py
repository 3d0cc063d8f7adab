"""Drives a real evaluator process. The test's own memory stands for the stopped program's."""

from __future__ import annotations

import ctypes
import os
import select
import socket
import subprocess
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from pkdb.agent import program_copy
from pkdb.agent.frames import place_of
from pkdb.common.arrays import describe
from pkdb.common.link import Link

Message = dict[str, Any]


def view(array: np.ndarray, **changes: Any) -> Message:
    return describe(array).exported() | {"flavour": "view"} | changes


def cell(box: np.ndarray, writable: bool = True) -> Message:
    """A kernel's scalar that lives in `box`, an array of one element."""
    place = {"address": box.ctypes.data, "space": "host"} if writable else {}
    return {"kind": "cell", "dtype": box.dtype.name, "bytes": box.tobytes().hex()} | place


def absent(reason: str = "not yet assigned") -> Message:
    return {"kind": "absent", "reason": reason}


def kernel_scope(variables: dict[str, Any], **more: Any) -> Message:
    """Arrays become views and numbers read-only cells. The caller keeps the arrays alive."""

    def convert(value: Any) -> Message:
        if isinstance(value, dict):
            return value
        return view(value) if isinstance(value, np.ndarray) else cell(np.array([value]), writable=False)

    listed = [{"name": name, "value": convert(value)} for name, value in variables.items()]
    return {"variables": listed, "file": None, "frame": 0, "launch": 1} | more


def read_own_memory(address: int, size: int) -> bytes:
    return ctypes.string_at(address, size)


class Copy:
    """Of the test's process, in place of the one that the supervisor has the program make."""

    def __init__(self) -> None:
        ours, theirs = (each.detach() for each in socket.socketpair())
        tops = sys._current_frames()
        with warnings.catch_warnings(action="ignore"):
            self._pid = os.fork()
        if self._pid == 0:
            try:
                program_copy.serve(None, theirs, tops)
            finally:
                os._exit(1)
        os.close(theirs)
        self.serial = int.from_bytes(os.urandom(4))
        self._link = Link(ours)

    def tell(self, request: Message) -> Message:
        if "message" in request:
            self._link.send(request["message"])
        is_ready = request["listens"] and (
            self._link.has_begun() or select.select([self._link.fd], [], [], 0.05)[0]
        )
        return {"message": self._link.receive()} if is_ready else {}

    def end(self) -> None:
        os.close(self._link.fd)
        os.waitpid(self._pid, 0)


class Evaluator:
    def __init__(self, prelude: str = "pass") -> None:
        ours, theirs = socket.socketpair()
        program = f"{prelude}; from pkdb.evaluate.worker import main; main()"
        self.process = subprocess.Popen(
            [sys.executable, "-c", program, str(theirs.fileno())], pass_fds=[theirs.fileno()]
        )
        theirs.close()
        self._socket = ours
        self._link = Link(ours.fileno())
        self.read: Callable[[int, int], bytes] = read_own_memory
        self.reads: list[list[list[int]]] = []  # The ranges of each `read` of the latest request.
        self.progress: list[str | None] = []
        self.share: Callable[[int], Message | None] = lambda _address: None
        self.can_copy = True
        self._copy: Copy | None = None

    def close(self) -> int:
        self._end_copy()
        self._socket.close()
        return self.process.wait()

    @property
    def bytes_read(self) -> int:
        return sum(size for ranges in self.reads for _, size in ranges)

    def request(self, kind: str, **fields: Any) -> Message:
        self.reads, self.progress = [], []
        self._link.send({"type": kind} | fields)
        while (message := self._link.receive())["type"] != "reply":
            reply: Message = {"type": "reply"}
            if message["type"] == "progress":
                self.progress.append(message["text"])
                continue
            if message["type"] == "read":
                self.reads.append(message["ranges"])
                try:
                    reply["bytes"] = b"".join(self.read(*span) for span in message["ranges"]).hex()
                except OSError as error:
                    reply["error"] = str(error)
            elif message["type"] == "share":
                reply["allocation"] = self.share(message["address"])
            elif message["type"] == "open_copy" and not self.can_copy:
                reply["error"] = "it is a core"
            elif message["type"] == "open_copy":
                self._end_copy()
                self._copy = Copy()
                reply |= {"serial": self._copy.serial, "is_older": False, "written": []}
            elif message["type"] == "tell_copy":
                reply |= self._copy.tell(message)
            else:
                data = bytes.fromhex(message["bytes"])
                ctypes.memmove(message["address"], data, len(data))
            self._link.send(reply)
        del message["type"]
        return message

    def _end_copy(self) -> None:
        if self._copy is not None:
            self._copy.end()
        self._copy = None

    def launch_from(self, frames: list[Any], **more: Any) -> None:
        places = list(map(place_of, frames))
        self.request("release")
        assert self.request("context", frames=places, own_frames=len(places), has_run_on=False, **more) == {}

    def launch_from_here(self, terms: Message | None = None) -> None:
        """Makes the caller's frame the launching one."""
        self.launch_from([sys._getframe(1)], terms=terms or {})

    def evaluate(self, expression: str, scope: Message, style: str = "repr", limit: int = 128) -> Message:
        reply = self.request(
            "evaluate", expression=expression, scopes=[scope], style=style, print_elements=limit
        )
        return reply["results"][0] if "results" in reply else reply

    def text(self, expression: str, scope: Message, **options: Any) -> str:
        """What `print` would show: the value, or `*** ` and the error."""
        result = self.evaluate(expression, scope, **options)
        return f"*** {result['error']}" if "error" in result else result["text"]

    def execute(self, statement: str, scope: Message) -> str:
        reply = self.request("execute", statement=statement, scope=scope, print_elements=128)
        return f"*** {reply['error']}" if "error" in reply else reply["text"]
