"""Faults in and round kernels, in programs that have their own ideas about signals."""
import ctypes
import faulthandler
import os
import signal
import sys
import threading

import numpy as np
import pykokkos as pk
from faults import gather, spin


@pk.function
def depth(n: int, ids: pk.View1D[pk.int64]) -> int:
    if ids[1] == 0:
        return 0
    below: int = depth(n + 1, ids)  # recurse
    ids[2] = below
    return below + 1


@pk.workunit
def descend(i: int, ids: pk.View1D[pk.int64]):
    if i == 99:
        ids[0] = depth(0, ids)


def read_far(table=None):
    ids = np.arange(100)
    if table is None:
        ids[70], table = 1 << 40, np.ones(100)
    pk.parallel_for(100, gather, out=np.zeros(100), table=table, ids=ids)


def burst():
    """So many launches, so close together, that the handlers stay on between them."""
    out, table, ids = np.zeros(1), np.ones(1), np.arange(1)
    for _ in range(2000):
        pk.parallel_for(1, gather, out=out, table=table, ids=ids)


def while_spinning(action):
    """Runs `action` on another thread once the kernel has started, and then lets the kernel end."""
    ids = np.arange(100)
    main = threading.get_ident()

    def act():
        while ids[3] == 3:
            pass
        action(main)
        ids[0] = 1

    threading.Thread(target=act).start()
    pk.parallel_for(1, spin, ids=ids)


def fork_and_fault(_=None):
    if os.fork() == 0:
        ctypes.string_at(8)
    print("child", os.waitstatus_to_exitcode(os.wait()[1]))


pk.set_default_space(pk.ExecutionSpace.OpenMP)
case = sys.argv[1]
if case == "overflow":
    pk.parallel_for(100, descend, ids=np.arange(100))
elif case == "bus":
    table = np.memmap("table", dtype=np.float64, mode="w+", shape=100)
    os.truncate("table", 0)
    read_far(np.asarray(table))
elif case == "abort":
    while_spinning(lambda main: (signal.pthread_kill(main, signal.SIGABRT), threading.Event().wait()))
elif case == "faulthandler":
    read_far(np.ones(100))
    faulthandler.enable()
    read_far()
elif case == "faulthandler in a burst":
    for _ in range(6):
        burst()
        faulthandler.enable()
        burst()
        faulthandler.disable()
    burst()
    faulthandler.enable()
    burst()
    read_far()
elif case == "own handler in a burst":
    burst()
    libc = ctypes.CDLL(None)
    libc.signal(signal.SIGSEGV, libc._exit)
    burst()
    read_far()
elif case == "after a burst":
    burst()
    faulthandler.enable()
    burst()
    ctypes.string_at(8)
elif case == "own handler":
    libc = ctypes.CDLL(None)
    libc.signal(signal.SIGSEGV, libc._exit)
    read_far()
elif case == "outside":
    read_far(np.ones(100))
    print("caught", int(open("/proc/self/status").read().split("SigCgt:")[1].split()[0], 16) >> 10 & 1, flush=True)
    ctypes.string_at(8)
elif case == "other thread":
    while_spinning(lambda _: ctypes.string_at(8))
elif case == "child":
    while_spinning(fork_and_fault)
