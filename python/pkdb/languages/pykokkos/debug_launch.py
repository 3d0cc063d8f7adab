"""What both runtimes share of their kernels and debug variants."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from pkdb.common.control_block import ControlBlock
from pkdb.languages.interface import Kernel, Launch, Missed, Scope, Variant, Where
from pkdb.languages.pykokkos.arithmetic import with_undeclared_types

if TYPE_CHECKING:
    from pkdb.protocol.basics import Device
    from pkdb.protocol.probes import ThreadProbes

# pkdb::probe::Placement
_ON_HOST, _ON_GPU, _OUTER = range(3)

_SPACES: dict[str, tuple[Device, str]] = {"Cuda": ("cuda", "CUDA"), "HIP": ("hip", "HIP")}

# See `Kernel.idle_block_bytes`. It is more than sizeof(pkdb::probe::Control).
_IDLE_BLOCK_BYTES = 16 << 20 if os.environ.get("PKDB_DEBUG_ALL_KERNELS", "0") not in ("", "0") else 0


def device_and_space(space: str) -> tuple[Device, str]:
    """What the protocols call the member of pk.ExecutionSpace that has this name."""
    return _SPACES.get(space, ("cpu", space))


def gpu_of(space: str) -> Device | None:
    return _SPACES[space][0] if space in _SPACES else None


def new_kernel(name: str, find_scopes: Callable[[], Sequence[Scope]]) -> Kernel:
    return Kernel((name,), find_scopes, idle_block_bytes=_IDLE_BLOCK_BYTES)


class _Library:
    def __init__(self, path: str) -> None:
        self.use = ctypes.CDLL(path).pkdb_probe_use
        self.use.restype, self.use.argtypes = ctypes.c_bool, [ctypes.c_int, ctypes.c_void_p]
        self.given: tuple[object, ...] = ()  # the control block that it has, and where that was


_load = functools.cache(_Library)


class ProbedLibrary(Variant):
    """A variant whose probes find their control block in a variable of its library.

    Setting that waits for a GPU, so it stays set, unless the library may next be run without `attach`: by
    outer code, or by a launch that encloses this one.
    """

    build: ThreadProbes
    _stays = True

    def __init__(self, where: Where, probes: ThreadProbes, launch: Launch, is_outer: bool = False) -> None:
        self.where, self.build, self.is_outer = where, probes, is_outer
        self._launch, self._library = launch, _load(where.library)
        self._placement = _OUTER if is_outer else _ON_HOST if where.device == "cpu" else _ON_GPU

    def probes(self) -> ThreadProbes:
        return with_undeclared_types(self.build, self._launch)

    def attach(self, block: ControlBlock) -> None:
        library, given = self._library, (block, block.address)
        if library.given != given:
            library.given, self._stays = (), not (self.is_outer or block.is_enclosed)
            if not library.use(self._placement, block.address):
                raise Missed("the GPU did not take its probes")
            library.given = given if self._stays else ()

    def detach(self) -> None:
        if not self._stays:
            self._library.use(self._placement, None)
