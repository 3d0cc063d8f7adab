"""The process in which PyTorch and CuPy work on a GPU for an expression, beside the parked kernel.

It has a CUDA context of its own, so it waits for nothing of the program's, and a fault in it ends only its
worker. It also holds what the prompt's variables keep of the program's objects.
"""

from __future__ import annotations

import contextlib
import importlib
import socket
import subprocess
import sys
import warnings
from types import BuiltinFunctionType
from typing import Any

from pkdb.common import constants, own_processes
from pkdb.common.errors import Refusal, describe
from pkdb.common.expendable import become_expendable
from pkdb.common.introspection import framework_class
from pkdb.common.link import Link
from pkdb.evaluate import moving, relay
from pkdb.evaluate.object_server import Found, ObjectServer, Reply


def start(surroundings: moving.Surroundings) -> tuple[subprocess.Popen[bytes], Link]:
    ours, theirs = socket.socketpair()
    preloaded = ["torch"] * (surroundings.torch is not None)
    with theirs:
        process = subprocess.Popen(
            own_processes.command(__name__, theirs.fileno(), *preloaded),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            # A module of the program's may import mpi4py, and this process is no rank.
            env=surroundings.environment | {"MPI4PY_RC_INITIALIZE": "0"},
            start_new_session=True,
        )
    return process, Link(ours.detach())


def _wait_for_gpu() -> None:
    if (torch := sys.modules.get("torch")) is not None and torch.cuda.is_initialized():
        torch.cuda.synchronize()
    elif (cupy := sys.modules.get("cupy")) is not None and cupy.get_default_memory_pool().total_bytes():
        cupy.cuda.runtime.deviceSynchronize()


class _Server(ObjectServer):
    def name_of(self, obj: Any) -> tuple[str, str] | None:
        """So that `is` holds between it and the program's."""
        if issubclass(type(obj), framework_class("torch", "dtype")):
            return "torch", str(obj).removeprefix("torch.")
        if isinstance(obj, type | BuiltinFunctionType):
            with contextlib.suppress(ImportError, AttributeError, TypeError, ValueError):
                name = obj.__module__, obj.__qualname__
                if name[0] in sys.modules and constants.imported(*name) is obj:
                    return name
        return super().name_of(obj)

    def answer(self, name: str, arguments: tuple[Any, ...]) -> Reply:
        try:
            return super().answer(name, arguments)
        finally:
            try:
                _wait_for_gpu()
                self.memory.device.close_handles()
            except RuntimeError as error:  # The context is of no more use.
                self.ask("retire")
                raise Refusal(f"{describe(error).splitlines()[0]}; the program is unharmed") from None

    def on_adopt(self, surroundings: moving.Surroundings) -> None:
        sys.path += [each for each in surroundings.path if each not in sys.path]
        if surroundings.torch is not None:
            moving.adopt(surroundings.torch)

    def on_unpack(self, data: bytes) -> Found:
        return self.found(moving.unpack(data, self.in_memory))

    def on_trim(self) -> None:
        if (torch := sys.modules.get("torch")) is not None:
            torch.cuda.empty_cache()
        if (cupy := sys.modules.get("cupy")) is not None:
            cupy.get_default_memory_pool().free_all_blocks()


def main() -> None:
    become_expendable()
    warnings.simplefilter("ignore")
    for name in sys.argv[2:]:  # once for all workers; it starts no context
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    relay.relay(Link(int(sys.argv[1])), lambda link: _Server(link).answer_calls())
