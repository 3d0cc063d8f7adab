"""One entry of a side-by-side launch, as the program's process sees it."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
from typing import Any

import pkdb
from pkdb.children.spawning import Exempt
from pkdb.common.arrays import Array
from pkdb.common.descriptors import memory_file
from pkdb.common.errors import Refusal, explain
from pkdb.live import buffers
from pkdb.live.definitions import Definitions
from pkdb.live.entries import Entry
from pkdb.live.job import Inquiry, Job
from pkdb.live.shipping import Packer

_MOST_OUTPUT = 1 << 14
_START = (
    "import os, sys; os.sched_setaffinity(0, map(int, sys.argv.pop().split())); "
    "sys.path.append(sys.argv.pop()); from pkdb.live.entry_process import {0}; {0}()"
)


class Trial:
    """Its `state` goes through starting, ready, running and ran to done, or from any of them to failed."""

    def __init__(self, definitions: Definitions, entry: Entry, inquiry: Inquiry | None = None) -> None:
        self.name, self._inquiry = entry.name, inquiry
        self.found: dict[str, Any] = {}  # the answer to the inquiry
        self.language = language = definitions.languages[entry.call.language]
        self.space = language.describe_space(entry.call)
        self.gpu = language.gpu_of(entry.call)
        self.is_threaded = entry.call.space in ("OpenMP", "Threads")
        self.state = "starting"
        self.is_given_up = False
        self.failure = self.output = self.result = ""
        self.seconds = self.started_at = 0.0
        self._call = call = language.portable(entry.call)
        packer = Packer(definitions, language)
        try:
            self._packed = packer.pack(call)
        except Exception as error:
            raise Refusal(f"{self.name} cannot be given a copy of its arguments: {explain(error)}") from None
        self._held = packer.arrays
        self.regions = buffers.lay_out([array for _, array in self._held])
        found = {id(value): array for value, array in self._held}
        given = dict(flatten(language.named(call)))
        self.arrays: dict[str, Array] = {name: found[id(v)] for name, v in given.items() if id(v) in found}
        self.mutable: dict[str, Any] = {}
        for name in entry.mutable:
            full = name if name in given else f"self.{name}"
            if full not in self.arrays or not self.arrays[full].writable:
                raise Refusal(f"mut:{name} is not an array that can be written")
            self.mutable[full] = given[full]
        self._unread = bytearray()

    def start(self, stack: contextlib.ExitStack, environment: dict[str, str], cores: set[int]) -> None:
        """Leaving the stack ends the process and frees the copy."""
        self.copy = stack.enter_context(contextlib.closing(buffers.Copy(self.regions)))
        self.copy.fill()
        self._output = stack.enter_context(open(memory_file("pkdb-entry-output"), "rb"))  # noqa: SIM115
        self.link, theirs = socket.socketpair()
        stack.enter_context(self.link)
        changed = {**environment, **self.language.environment(self._call)}
        with Exempt(), theirs, open(memory_file("pkdb-entry"), "w+b") as job:
            pickle.dump(self._job(), job)
            job.seek(0)
            fds = (theirs.fileno(), job.fileno(), self.copy.fd)
            folder, allowed = os.path.dirname(os.path.dirname(pkdb.__file__)), " ".join(map(str, cores))
            start = _START.format(
                "main_under_pkdb" if self._inquiry and self._inquiry.needs_probes else "main"
            )
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", start, *map(str, (*fds, os.getpid())), folder, allowed],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=fds,
                env={name: value for name, value in changed.items() if value is not None},
                start_new_session=True,  # Ctrl-C is for the prompt
            )
        stack.callback(self._end)

    def _job(self) -> Job:
        embedded = getattr(sys.modules.get("pykokkos"), "__name__", "") == "pkdb.kokkos"
        inquiry = self._inquiry
        if inquiry and inquiry.element:
            inquiry = dataclasses.replace(inquiry, element=self._in_copy(inquiry.element))
        return Job(
            dataclasses.replace(self._call, kernel=None, policy=None, arguments={}, positional=()),
            self.language.module,
            "embedded" if embedded else "stock",
            [os.path.abspath(folder) for folder in sys.path if isinstance(folder, str)],
            self.gpu,
            self._packed,
            [self._in_copy(array) for _, array in self._held],
            self.regions,
            inquiry,
        )

    def _in_copy(self, array: Array) -> Array:
        return array._replace(address=buffers.offset_of(array, self.regions))

    @property
    def is_over(self) -> bool:
        return self.state in ("done", "failed")

    def go(self, now: float) -> None:
        self.state, self.started_at = "running", now
        with contextlib.suppress(OSError):  # `listen` will find out why
            self.link.send(b'{"type": "go"}\n', socket.MSG_NOSIGNAL)

    def listen(self) -> None:
        """Call when the link is readable."""
        try:
            received = self.link.recv(1 << 16)
        except OSError:
            received = b""
        if not received:
            return self.fail(_describe_end(self._end()))
        self._unread += received
        *lines, self._unread = self._unread.split(b"\n") if b"\n" in received else [self._unread]
        for message in map(json.loads, lines):
            if message["type"] == "failed":
                return self.fail(message["text"])
            self.state = message["type"]
            if self.state == "done":
                self.seconds, self.result = message["seconds"], message["result"]
                self.found = message["found"]
                self._read_output()

    def fail(self, reason: str, is_given_up: bool = False) -> None:
        self.state, self.failure, self.is_given_up = "failed", reason, is_given_up
        self._end()
        self._read_output()

    def _read_output(self) -> None:
        data = os.pread(self._output.fileno(), _MOST_OUTPUT + 1, 0)
        self.output = data[:_MOST_OUTPUT].decode(errors="replace") + "\n..." * (len(data) > _MOST_OUTPUT)

    def _end(self) -> int:
        # Not yet waited for, so the id is still its own. The group has any compiler that it has started.
        if self._process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        return self._process.wait()


def flatten(values: dict[str, Any]) -> list[tuple[str, Any]]:
    flat = []
    for name, value in values.items():
        if isinstance(value, tuple | list):
            flat += flatten({f"{name}[{index}]": item for index, item in enumerate(value)})
        else:
            flat.append((name, value))
    return flat


def _describe_end(status: int) -> str:
    if status >= 0:
        return f"its process exited with status {status}"
    name = signal.Signals(-status).name if -status in list(signal.Signals) else f"signal {-status}"
    return f"it crashed with {name} ({signal.strsignal(-status)})"
