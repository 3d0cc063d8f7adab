"""Writes a line a step to buffered files, and notes its clean-up. Step 90 goes as the arguments say."""
import atexit
import gzip
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pykokkos as pk

if "cuda" in sys.argv:
    import cupy as xp
    space = pk.ExecutionSpace.Cuda
else:
    xp, space = np, pk.ExecutionSpace.OpenMP


@pk.workunit
def advance(i: int, v: pk.View1D[float], spins: pk.View1D[pk.int32], offset: pk.int64):
    v[i + offset] += 1.0  # store
    while pk.atomic_fetch_add(spins, [0], 0) != 0:
        v[i] += 0.0


def note(text):
    with open(folder / "notes", "a") as notes:
        notes.write(text + "\n")


def launch(step):
    last = step == 90
    spins[0] = last and "hangs" in sys.argv
    offset = 0 if not last else 1 << 40 if "faults" in sys.argv else 8 if "overruns" in sys.argv else 0
    pk.parallel_for(pk.RangePolicy(space, 0, 8), advance, v=v[:8], spins=spins, offset=offset)
    float(v[0])


def run_step(step):
    if step == 90 and "sleeps" in sys.argv:
        print("sleeping", flush=True)
        time.sleep(3600)
    if "thread" in sys.argv:
        thread = threading.Thread(target=launch, args=[step])
        thread.start()
        thread.join()
    elif "future" in sys.argv:
        with ThreadPoolExecutor() as pool:
            kept.append(pool.submit(launch, step))
        while kept[-1].exception():
            time.sleep(0.01)
    else:
        launch(step)
    if "mpi" in sys.argv:
        MPI.COMM_WORLD.Barrier()


folder = Path()
if "mpi" in sys.argv:
    from mpi4py import MPI
    folder = Path(str(MPI.COMM_WORLD.rank))
    folder.mkdir()
v, spins, kept = xp.zeros(16), xp.zeros(1, dtype=xp.int32), []
never_closed = open(folder / "global.csv", "w")
atexit.register(note, "atexit")
try:
    with open(folder / "results.csv", "w") as log, gzip.open(folder / "results.gz", "wt") as packed:
        for step in range(100):
            run_step(step)
            for file in (log, packed, never_closed):
                file.write(f"{step}\n")
finally:
    if "slow" in sys.argv and folder.name in ("", "0"):
        time.sleep(6)
    if "overruns" in sys.argv:
        note(f"beyond {float(v[8:].sum())}")
    note("finally")
