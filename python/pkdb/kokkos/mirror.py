"""The memory of a pk.View on a GPU.

Programs fill and read such a view from Python, one element at a time, so it has a copy on the host, as in
PyKokkos. PyKokkos copies both ways at every launch. Here a copy is made only when the other side has changed:
a loop of launches copies nothing and stays asynchronous.

The host's copy can also escape, as `view.data` or a row. Such NumPy arrays are tracked by weak reference, and
while one lives, every launch copies both ways, so that it never shows old values and no write to it is lost.
"""

import contextlib
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pkdb.common.gpu import Gpu
from pkdb.kokkos.errors import KernelError


class _Loan:
    """The base of an escaped array, and of all arrays made from that."""

    def __init__(self, part: NDArray[Any]) -> None:
        self.part = part
        self.__array_interface__ = part.__array_interface__


class Mirror:
    def __init__(self, host: NDArray[Any], gpu: Gpu) -> None:
        self._host = host
        self._gpu = gpu
        self._address = gpu.allocate(max(host.nbytes, 1))
        self._host_changed = True
        self._device_changed = False
        self._loans: weakref.WeakSet[_Loan] = weakref.WeakSet()
        # At exit the driver frees everything, and waiting for it could hang on a kernel that never ends.
        weakref.finalize(self, _free, gpu, self._address).atexit = False

    def device_address(self, part: NDArray[Any]) -> int:
        """Where a slice of the host's copy lies on the device."""
        return self._address + part.ctypes.data - self._host.ctypes.data

    def before_reading(self) -> None:
        if self._device_changed:
            self._copy(self._host.ctypes.data, self._address)
            self._device_changed = False

    def before_writing(self) -> None:
        self.before_reading()
        self._host_changed = True

    def lend(self, part: NDArray[Any]) -> NDArray[Any]:
        """A slice of the host's copy that the program may keep."""
        self.before_writing()
        loan = _Loan(part)
        self._loans.add(loan)
        return np.asarray(loan)

    def before_launch(self) -> None:
        if self._host_changed:
            self._copy(self._address, self._host.ctypes.data)
            self._host_changed = False

    def after_launch(self) -> None:
        self._device_changed = True
        if self._loans:
            self.before_writing()

    def _copy(self, target: int, source: int) -> None:
        if self._host.nbytes:
            self._gpu.copy(target, source, self._host.nbytes)


def _free(gpu: Gpu, address: int) -> None:
    # After a fault every call fails. The program hears of that from its next launch or read.
    with contextlib.suppress(KernelError):
        gpu.free(address)
