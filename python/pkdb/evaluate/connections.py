"""When the program is copied, and when the workers that serve objects begin and end.

The copy's worker is ended after each request, so nothing that an expression changes is seen again. Only a
condition's lasts, since it comes many times. The worker for the GPU lasts until the launch ends, or for as
long as a variable of the prompt's has an object there.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pkdb.common.arrays import Array
from pkdb.common.errors import Refusal
from pkdb.common.scalars import find_dtype
from pkdb.evaluate import servers
from pkdb.evaluate.memory import Memory
from pkdb.evaluate.servers import Server

if TYPE_CHECKING:
    from pkdb.protocol.evaluator import Context

# An older copy is brought up to date with this much of the kernel's arrays. For more, a new one is quicker.
_MOST_REFRESHED = 1 << 18
# The same for one array, where there can be no new copy.
_MOST_CAUGHT_UP = 16 << 20
_MOST_COPIES = 4096


class OutOfReach(Refusal):
    """There can be no copy at this stop."""


class Connections:
    def __init__(self, memory: Memory, decoder: servers.Decoder) -> None:
        self.requests = 0  # of the engine's
        self.for_condition = False  # this one is
        self.moved: dict[int, Any] = {}  # to the GPU's worker in this request, by the number in the copy
        self.returned: set[int] = set()  # which of the context's frames have
        self.uses_gpu = False  # the program may
        self.holds_gpu = False
        self.gpu: Server | None = None
        self._memory = memory
        self._decoder = decoder
        self._context: Context = {"type": "context", "frames": [], "own_frames": 0, "has_run_on": False}
        self._serial = 0
        self._channel = servers.to_copy(memory)
        self._channels: dict[int, servers.Channel] = {}  # by serial; several ranks may each have a copy
        self._copy: Server | None = None
        self._is_open = False  # in this request
        self._why_not = ""
        self._kernel_spans: list[tuple[int, int]] | None = None  # None if there is too much
        self._process: servers.GpuProcess | None = None
        self._has_adopted = False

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
            self._copy = Server(self._channel, self._decoder, self._memory)
            self.returned, spans, self.uses_gpu = self._copy.request("begin", self._context)
            self._kernel_spans = spans if sum(size for _, size in spans) <= _MOST_REFRESHED else None
        writes = [(each["address"], bytes.fromhex(each["bytes"])) for each in opened["written"]]
        for start, size in [*((opened["is_older"] and self._kernel_spans) or ()), *self._late_spans()]:
            writes.append((start, bytes(self._memory.read("host", [[start, size]]))))
        self._memory.host_writes = writes

    def _late_spans(self) -> Iterator[tuple[int, int]]:
        """A kernel that hangs or faults has run on a little between the copy and the debugger's attach."""
        for variable in self._context.get("arguments", ()):
            if (value := variable["value"])["kind"] == "array" and value["space"] == "host":
                item_size = find_dtype(value["dtype"]).itemsize
                place = value["address"], item_size, value["shape"], value["strides"]
                first, end = Array(value["dtype"], "host", "", *place).span()
                yield from [(first, end - first)] * (end - first <= _MOST_CAUGHT_UP)

    def on_gpu(self) -> Server:
        if self._process is None:
            self._process = servers.GpuProcess(self.copy().request("surroundings"))
        if self.gpu is None:
            self.gpu = Server(self._process, self._decoder, self._memory)
        self.holds_gpu = True
        if not self._has_adopted:
            self._has_adopted = True
            with contextlib.suppress(OutOfReach):
                self.gpu.request("adopt", self.copy().request("surroundings"))
        return self.gpu

    def leave(self) -> None:
        """At the end of each request."""
        was_open, self._is_open, self._why_not, self._has_adopted = self._is_open, False, "", False
        self.requests += 1
        self.moved.clear()
        for server in (self._copy, self.gpu):
            if server is not None:
                server.leave()
        if was_open and self._copy is not None and not (self.for_condition and self._copy.is_alive):
            self._end_worker()
        if self.gpu is not None and not self.gpu.is_alive:
            self._end_gpu_worker()
        self.for_condition = False

    def _end_gpu_worker(self) -> None:
        assert self.gpu is not None and self._process is not None
        self.gpu.is_alive, self.gpu = False, None
        if not self._process.is_broken:
            with contextlib.suppress(Refusal):
                self._process.renew()
        if self._process.is_broken:
            self._process.close()
            self._process = None

    def release_gpu(self) -> None:
        """All of it, unless the prompt's variables have objects there."""
        self.holds_gpu = False
        if self.gpu is not None:
            self.gpu.request("trim") if self.gpu.proxies else self._end_gpu_worker()
