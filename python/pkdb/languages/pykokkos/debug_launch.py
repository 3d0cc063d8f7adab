"""What both runtimes share of their kernels and debug variants."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from pkdb.agent.shadows import ShadowMemory
from pkdb.common.arrays import Array
from pkdb.common.control_block import ControlBlock
from pkdb.languages.interface import Kernel, Launch, Missed, Scope, Variant, Where
from pkdb.languages.pykokkos.arithmetic import with_undeclared_types

if TYPE_CHECKING:
    from pkdb.agent.launcher import Launcher
    from pkdb.languages.pykokkos.effects import Effects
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
    return Kernel((name,), find_scopes, lacks={}, idle_block_bytes=_IDLE_BLOCK_BYTES)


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
    _shadows: ShadowMemory | None = None

    def __init__(self, where: Where, probes: ThreadProbes, launch: Launch, is_outer: bool = False) -> None:
        self.where, self.build, self.is_outer = where, probes, is_outer
        self._launch, self._library = launch, _load(where.library)
        self._placement = _OUTER if is_outer else _ON_HOST if where.device == "cpu" else _ON_GPU

    def probes(self) -> ThreadProbes:
        return with_undeclared_types(self.build, self._launch)

    def add_shadows(
        self,
        launcher: Launcher,
        effects: Effects | None,
        describe: Callable[[object], object],
        gapped: dict[str, Array] | None = None,
    ) -> None:
        """For a checked variant. `describe` gives an argument's `Array`, as the kernel sees it."""
        launch, checks = self._launch, launcher.session.settings["checks"]
        if (
            self.is_outer
            or not checks
            or not (gapped or "race" in checks["kinds"] or "init" in checks["kinds"])
        ):
            return
        given = ((launch.prefix + name, describe(value)) for name, value in launch.arguments.items())
        shadows = self._shadows = ShadowMemory(launcher, launch, self.where.device)
        shadows.arrays = {name: each for name, each in given if isinstance(each, Array)}
        shadows.written = effects.written if effects else set(shadows.arrays)
        shadows.read = effects.read if effects else shadows.written
        shadows.gapped = gapped or {}
        shadows.has_scratch = bool(effects and effects.has_scratch)
        if effects and effects.may_lock:
            shadows.race_obstacle = "the race check cannot follow a lock made with atomic_compare_exchange"

    def attach(self, block: ControlBlock) -> None:
        if self._shadows is not None:
            self._shadows.attach(block)
        library, given = self._library, (block, block.address)
        if library.given != given:
            library.given, self._stays = (), not (self.is_outer or block.is_enclosed)
            if not library.use(self._placement, block.address):
                raise Missed("the GPU did not take its probes")
            library.given = given if self._stays else ()

    def detach(self) -> None:
        if self._shadows is not None:
            self._shadows.detach()
        if not self._stays:
            self._library.use(self._placement, None)
