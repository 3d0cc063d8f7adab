"""Running a debug variant: the part that both runtimes share."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from pkdb.agent.launches import Launches, Plan, Policy, Where

if TYPE_CHECKING:
    from pkdb.link import Message

# pkdb::probe::Placement
_ON_HOST, _ON_GPU, _OUTER = range(3)

_SPACES = {"Cuda": ("cuda", "CUDA"), "HIP": ("hip", "HIP")}

# For testing pkdb: every launch runs its debug variant, with a control block that arms nothing if need be.
_DEBUG_ALL = os.environ.get("PKDB_DEBUG_ALL_KERNELS", "0") not in ("", "0")
_IDLE_BLOCK_BYTES = 16 << 20  # more than sizeof(pkdb::probe::Control)


def device_and_space(space: str) -> tuple[str, str]:
    """What the protocols call the member of pk.ExecutionSpace that has this name."""
    return _SPACES.get(space, ("cpu", space))


def needs_variant(plan: Plan | None) -> bool:
    return plan is not None or _DEBUG_ALL


@functools.cache
def load(library: str) -> ctypes.CDLL:
    probed = ctypes.CDLL(library)
    probed.pkdb_probe_open.restype = ctypes.c_void_p
    probed.pkdb_probe_open.argtypes = [ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_size_t]
    probed.pkdb_probe_close.restype = ctypes.c_uint64
    return probed


@contextlib.contextmanager
def probing(
    launches: Launches,
    plan: Plan | None,
    where: Where,
    policy: Policy,
    probes: Message,
    outer: bool = False,
    arguments: Iterable[object] = (),
) -> Iterator[bool]:
    """Arms the probes of the debug variant `where` for one launch. Gives whether it is to be run.

    Leaving waits for the device.
    """
    library = load(where.library)  # first, because the native debugger looks for it on attaching
    placement = _OUTER if outer else _ON_HOST if where.device == "cpu" else _ON_GPU
    with contextlib.ExitStack() as stack:
        reply = plan and stack.enter_context(
            launches.debugging(plan, where, policy, probes, outer, arguments)
        )
        if not reply and not _DEBUG_ALL:
            yield False
            return
        orders, size = (bytes.fromhex(reply["orders"]), reply["bytes"]) if reply else (b"", _IDLE_BLOCK_BYTES)
        address = library.pkdb_probe_open(placement, orders, len(orders), size)
        if address:
            stack.callback(lambda: launches.found(library.pkdb_probe_close(placement)))
            if reply:
                launches.armed(address)
        else:
            why = f"its probes need {size >> 20} MiB; free some memory, or launch a smaller range"
            launches.missed(where.kernel, why, plan.kernel if plan else None, arguments)
        yield bool(address)
