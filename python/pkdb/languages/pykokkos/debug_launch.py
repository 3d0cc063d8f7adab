"""What both runtimes share of their kernels and debug variants."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from pkdb.common.control_block import ControlBlock
from pkdb.languages.interface import Kernel, Missed, Scope, Variant, Where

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


@functools.cache
def _load(library: str) -> ctypes.CDLL:
    probed = ctypes.CDLL(library)
    probed.pkdb_probe_use.restype = ctypes.c_bool
    probed.pkdb_probe_use.argtypes = [ctypes.c_int, ctypes.c_void_p]
    return probed


class ProbedLibrary(Variant):
    """A variant whose probes find their control block in a variable of its library."""

    def __init__(self, where: Where, probes: ThreadProbes, is_outer: bool = False) -> None:
        self.where, self.probes, self.is_outer = where, probes, is_outer
        self._use = _load(where.library).pkdb_probe_use

    def attach(self, block: ControlBlock, until_end: contextlib.ExitStack) -> None:
        placement = _OUTER if self.is_outer else _ON_HOST if self.where.device == "cpu" else _ON_GPU
        until_end.callback(self._use, placement, None)
        if not self._use(placement, block.address):
            raise Missed("the GPU did not take its probes")
