"""Launches a kernel, and is then slow to die: its main thread ends 3 s before its last one."""

import ctypes
import os
import platform
import threading

import numpy as np
import pykokkos as pk

EXIT_THREAD = {"x86_64": 60, "aarch64": 93}[platform.machine()]


@pk.workunit
def fill(i: int, v: pk.View1D[float]):
    v[i] = 1.0


pk.parallel_for(4, fill, v=np.zeros(4))
print("done", flush=True)
threading.Timer(3, os._exit, [3]).start()
ctypes.CDLL(None).syscall(EXIT_THREAD, 3)
