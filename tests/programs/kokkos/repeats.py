"""One kernel, launched again and again. An argument says what happens after the first hundred launches."""
import os
import signal
import sys
import threading

import pykokkos as pk
from place import xp


@pk.workunit
def bump(i: int, v: pk.View1D[float], shift: int):
    v[i + shift] += 1.0  # bump
    while v[i] < 0:
        v[i] = v[i] - 0.5  # spin


def launch(size=8, shift=0):
    pk.parallel_for(size, bump, v=v, shift=shift)  # launch


def deep(levels):
    return deep(levels - 1) if levels else launch()  # deep


def threads():
    return len(os.listdir("/proc/self/task"))


threads_at_start = threads()
whole = xp.zeros(16)
v = whole[:8]
for step in range(100):
    launch()  # early
print("repeated", flush=True)  # repeated
if "deep" in sys.argv:
    deep(200)  # descend
if "long" in sys.argv:
    for step in range(3000):
        launch()
if "sizes" in sys.argv:
    for step in range(600):  # more kinds of launch than the board has slots
        big = xp.zeros(300)
        pk.parallel_for(step % 300 + 1, bump, v=big, shift=0)
if "threads" in sys.argv:
    workers = [threading.Thread(target=lambda: [launch() for _ in range(200)]) for _ in range(3)]
    for each in workers:
        each.start()
    for each in workers:
        each.join()
if "outside" in sys.argv:
    for step in range(10):
        launch(shift=2)
if "spin" in sys.argv:
    v[3] = -5.0
    launch()  # stuck
if "killed" in sys.argv:
    os.kill(os.getpid(), signal.SIGKILL)
if "fork" in sys.argv:
    if os.fork() == 0:
        os._exit(0)
    print("new threads", threads() - threads_at_start)  # Python warns of a fork if there are any.
    os.wait()
    launch()
if "close" in sys.argv:
    os.closerange(3, 1000)
    files = [open(f"file{number}", "w+") for number in range(20)]
    for step in range(100):
        launch()
    print("written", sum(os.fstat(each.fileno()).st_size for each in files))
print("sum", float(v.sum()))
