"""Drives a real evaluator process. The test's own memory stands for the stopped program's."""

from __future__ import annotations

import ctypes
import socket
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from pkdb.agent.export import export_frames, export_value
from pkdb.common.link import Link

Message = dict[str, Any]


def view(array: np.ndarray, **changes: Any) -> Message:
    return export_value(array) | {"flavour": "view"} | changes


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

    def close(self) -> int:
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
            else:
                data = bytes.fromhex(message["bytes"])
                ctypes.memmove(message["address"], data, len(data))
            self._link.send(reply)
        del message["type"]
        return message

    def launch_from_here(self, terms: Message | None = None) -> None:
        """Makes the caller's frame the launching one."""
        assert self.request("context", **export_frames([sys._getframe(1)]), terms=terms or {}) == {}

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
