"""Times how much later a child process starts under pkdb, and what its first launch costs.

python benchmarks/children.py
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

PARENT = """
import importlib.util, multiprocessing, subprocess, sys, time
import numpy as np, pykokkos as pk

@pk.workunit
def fill(i: int, v: pk.View1D[float]):
    v[i] = i

def launch():
    pk.parallel_for(4, fill, v=np.zeros(4))

def fork(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()

def python(code):
    subprocess.run([sys.executable, "-c", code], check=True)

cases = {"fork": lambda: fork(int), "fork that launches": lambda: fork(launch), "python": lambda: python("")}
for name in filter(importlib.util.find_spec, ["triton", "torch"]):
    cases[f"python that imports {name}"] = lambda name=name: python(f"import {name}")
launch()
for name, case in cases.items():
    for _ in range(21):
        start = time.perf_counter()
        case()
        print(name, time.perf_counter() - start, sep=":", flush=True)
"""


def medians(*command):
    times = {}
    for line in subprocess.check_output([sys.executable, *command], text=True).splitlines():
        name, seconds = line.split(":")
        times.setdefault(name, []).append(float(seconds))
    return {name: 1000 * statistics.median(each) for name, each in times.items()}


with tempfile.TemporaryDirectory() as folder:
    (parent := Path(folder, "parent.py")).write_text(PARENT)
    plain = medians("-m", "pkdb.kokkos", parent)
    debugged = medians("-m", "pkdb", "--batch", "--runtime=embedded", parent)
for name, time in plain.items():
    print(f"{name}: {time:.1f} ms plain, {debugged[name] - time:+.1f} ms under pkdb")
