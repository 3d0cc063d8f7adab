"""Sends itself signals between and during launches, and prints what its handlers have heard."""
import os
import signal
import sys
import threading
import time

import numpy as np
import pykokkos as pk


@pk.workunit
def wait(i: int, flags: pk.View1D[pk.int32], out: pk.View1D[float]):
    flags[1] = 1
    while pk.atomic_fetch_add(flags, [0], 0) != 0:
        out[i] += 0.0
    out[i] += 1.0


def send_during_launch():
    while not flags[1]:
        time.sleep(0.01)
    signal.raise_signal(signal.SIGTRAP)
    flags[0] = 0


heard = []
if "unhandled" not in sys.argv:
    for name in ("TRAP", "INT", "URG", "WINCH", "CONT", "USR1", "ALRM"):
        signal.signal(signal.Signals["SIG" + name], lambda number, _: heard.append(signal.Signals(number).name))
flags, out = np.zeros(2, np.int32), np.zeros(2)
flags[0] = "hangs" in sys.argv
pk.parallel_for(2, wait, flags=flags, out=out)
if "hangs" not in sys.argv:
    for name in ("TRAP", "URG", "WINCH", "USR1", "ALRM"):
        os.kill(os.getpid(), signal.Signals["SIG" + name])
        while "SIG" + name not in heard:
            time.sleep(0.01)
    flags[:] = 1, 0
    threading.Thread(target=send_during_launch).start()
    pk.parallel_for(2, wait, flags=flags, out=out)
    while heard.count("SIGTRAP") < 2:
        time.sleep(0.01)
print("heard", *heard)
