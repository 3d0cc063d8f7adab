"""Marks what an array library's `empty` and its kin return, once the init check has been set."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Mapping, Sequence
from types import FrameType, ModuleType
from typing import Any

from pkdb import _core
from pkdb.agent.allocations import Allocation, marked_bytes
from pkdb.agent.frames import callers, locate, place_of
from pkdb.agent.launcher import Launcher
from pkdb.common import patching
from pkdb.common.array_objects import as_numpy
from pkdb.common.arrays import Array, describe
from pkdb.common.callbacks import until_exit

# A host gives a program its pages only as they are written, so marking could use up what it never would.
MOST_HOST_BYTES = 4 << 30

_TOO_LARGE = f"in an allocation of over {MOST_HOST_BYTES >> 30} GiB of host memory"
_RECORDED = "in memory that was allocated while a graph was being recorded"


class _Library:
    """What differs from one library of arrays to another."""

    functions: Sequence[str] = ("empty", "empty_like")

    def __init__(self, module: ModuleType) -> None:
        self.module = module
        self.folder = os.path.dirname(module.__file__ or "") + os.sep

    def allocators(self) -> Mapping[object, Sequence[str]]:
        return {self.module: self.functions}

    def describe(self, made: Any) -> Array | None:
        return describe(made) if type(made) is self.module.ndarray else None

    def owner(self, made: Any) -> object:
        return made

    def is_recording(self, array: Array) -> bool:
        return False

    def fill(self, made: Any, words: Array, mark: int) -> None:
        """It waits, since the program may write from another stream without waiting for this one."""
        as_numpy(words).fill(mark)


class _CuPy(_Library):
    def is_recording(self, array: Array) -> bool:
        return bool(self.module.cuda.get_current_stream().is_capturing())

    def fill(self, made: Any, words: Array, mark: int) -> None:
        self.module.ndarray(words.shape, words.dtype, made.data).fill(mark)
        self.module.cuda.get_current_stream().synchronize()


class _PyTorch(_Library):
    functions = ("empty", "empty_like", "empty_strided", "empty_permuted")

    def allocators(self) -> Mapping[object, Sequence[str]]:
        return {self.module: self.functions, self.module.Tensor: ("new_empty", "new_empty_strided")}

    def describe(self, made: Any) -> Array | None:
        torch = self.module
        with torch._C._DisableTorchDispatch():
            is_plain = type(made) is torch.Tensor and not torch._C._functorch.is_functorch_wrapped_tensor(
                made
            )
            return describe(made) if is_plain and not torch._is_functional_tensor(made) else None

    def owner(self, made: Any) -> object:
        with self.module._C.DisableTorchFunction():
            return made.untyped_storage()

    def is_recording(self, array: Array) -> bool:
        return array.on_device and bool(self.module.cuda.is_current_stream_capturing())

    def fill(self, made: Any, words: Array, mark: int) -> None:
        if not words.on_device:
            return super().fill(made, words, mark)
        torch = self.module
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            made.new_zeros(0, dtype=getattr(torch, words.dtype)).set_(made.untyped_storage()).fill_(mark)
            torch.cuda.current_stream(made.device).synchronize()


class _Warp(_Library):
    def __init__(self, module: ModuleType) -> None:
        super().__init__(module)
        self.folder += "_src" + os.sep  # Its examples are programs.

    def describe(self, made: Any) -> Array | None:
        return describe(made)

    def is_recording(self, array: Array) -> bool:
        return any(each.has_context and each.is_capturing for each in self.module.get_cuda_devices()) or bool(
            self.module.get_device("cpu").is_capturing
        )

    def fill(self, made: Any, words: Array, mark: int) -> None:
        if not words.on_device:
            return super().fill(made, words, mark)
        dtype = getattr(self.module, words.dtype)
        self.module.array(ptr=words.address, dtype=dtype, shape=words.shape, device=made.device).fill_(mark)
        self.module.synchronize_stream(made.device)


class _Marker:
    def __init__(self, library: _Library, launcher: Launcher) -> None:
        self._library, self._launcher = library, launcher
        self._is_on = self._is_hooked = False
        self._follow_orders()
        launcher.session.on_settings.append(self._resume)

    def _follow_orders(self) -> None:
        self._is_on = self._launcher.session.marks_allocations()
        if self._is_on and not self._is_hooked:
            self._is_hooked = True
            for owner, names in self._library.allocators().items():
                for name in names:
                    patching.after(owner, name, until_exit(self._note))

    def _resume(self) -> None:
        was_on = self._is_on
        self._follow_orders()
        if self._is_on and not was_on:
            self._launcher.coverage.unseen("whatever was allocated before the init check was set")

    def _note(self, made: object, keywords: tuple[str, ...]) -> None:
        session = self._launcher.session
        if not self._is_on or not session.active or "out" in keywords:
            return
        frame = _caller()
        # A library fills what it allocates for itself, as in `np.ones`.
        if frame is not None and not frame.f_code.co_filename.startswith(self._library.folder):
            with session.untraced():
                self._mark(made, frame)

    def _mark(self, made: object, frame: FrameType) -> None:
        library = self._library
        array = library.describe(made)
        if array is None or 0 in array.shape:
            return
        (low, high), width = array.span(), marked_bytes(array)
        if not width:
            obstacle = f"of type {array.dtype}, in which pkdb cannot tell an unwritten element"
        elif not array.on_device and high - low > MOST_HOST_BYTES:
            obstacle = _TOO_LARGE
        elif library.is_recording(array):
            obstacle = _RECORDED
        else:
            obstacle, dtype = "", f"int{8 * width}" if width > 1 else "uint8"
            words = Array(dtype, array.memory, "", low, width, ((high - low) // width,), (width,))
            library.fill(made, words, _core.UNWRITTEN[width])
        owner = weakref.ref(library.owner(made))
        self._launcher.allocations.add(Allocation(low, high, owner, place_of(frame), width, obstacle))


_HOOK_FILES = frozenset({__file__, patching.__file__, until_exit.__code__.co_filename})


def _caller() -> FrameType | None:
    """Of the allocator. None if that is pkdb or a kernel framework."""
    frame = next(
        (each for each in callers(sys._getframe()) if each.f_code.co_filename not in _HOOK_FILES), None
    )
    return frame if frame and locate(frame.f_code.co_filename) else None


def hook_numpy(module: ModuleType, launcher: Launcher) -> None:
    _Marker(_Library(module), launcher)


def hook_cupy(module: ModuleType, launcher: Launcher) -> None:
    _Marker(_CuPy(module), launcher)


def hook_warp(module: ModuleType, launcher: Launcher) -> None:
    _Marker(_Warp(module), launcher)


def hook_pytorch(module: ModuleType, launcher: Launcher) -> None:
    _Marker(_PyTorch(module), launcher)
