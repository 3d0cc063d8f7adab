"""A host with things that a careless fork, or a careless expression, would harm."""
import contextvars
import mmap
import os
import random
import signal
import tempfile
import threading

import numpy as np
import pykokkos as pk


@pk.workunit
def count(i: int, v: pk.View1D[float]):
    v[i] = i + 1.0  # first
    v[i] *= 2.0  # second


def multiply():
    square = np.ones((300, 300))
    while not done.is_set():
        square @ square


def spin():
    print("spinning")
    while True:
        pass


def filled():
    return int(np.count_nonzero(grid))


heard, done = [], threading.Event()
signal.signal(signal.SIGCHLD, lambda *_: heard.append("child"))
grid = np.zeros(8)
pk.parallel_for(1, count, v=np.zeros(1))  # Any compiler, which is a child, has run by now.
os.register_at_fork(before=lambda: heard.append("fork"), after_in_child=lambda: os._exit(1))
random.seed(5)
local, variable = threading.local(), contextvars.ContextVar("variable", default="unset")
local.name = "main's"
variable.set("set")
shared = mmap.mmap(-1, 8)
with tempfile.TemporaryFile(buffering=0) as file:
    file.write(b"contents")
    file.seek(0)
    worker = threading.Thread(target=multiply)
    worker.start()
    heard.clear()
    pk.parallel_for(8, count, v=grid)  # launch
    done.set()
    worker.join()
    print("after", heard, file.read(), shared[0], random.random() == random.Random(5).random(), grid.sum())
