"""Running a debug variant: the part that both runtimes share."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from pkdb.agent.launches import Launches, Plan, Policy, Where
from pkdb.common.control_block import ControlBlock

if TYPE_CHECKING:
    from pkdb.common.link import Message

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
    probed.pkdb_probe_use.restype = ctypes.c_bool
    probed.pkdb_probe_use.argtypes = [ctypes.c_int, ctypes.c_void_p]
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
    use = load(where.library).pkdb_probe_use
    placement = _OUTER if outer else _ON_HOST if where.device == "cpu" else _ON_GPU
    with contextlib.ExitStack() as stack:
        armed = plan and stack.enter_context(
            launches.debugging(plan, where, policy, probes, outer, arguments)
        )
        if armed:
            block = armed.block
        elif _DEBUG_ALL:
            device = where.device if placement == _ON_GPU else "cpu"
            block = stack.enter_context(contextlib.closing(ControlBlock(device, _IDLE_BLOCK_BYTES)))
        else:
            yield False
            return
        stack.callback(use, placement, None)
        is_in_use = use(placement, block.address)
        if plan and not is_in_use:
            launches.missed(where.kernel, "the GPU did not take its probes", plan.kernel, arguments)
        yield is_in_use
