"""Three launches in child processes. The first argument says how they are started; `own` adds one here first."""
import concurrent.futures
import multiprocessing
import os
import signal
import subprocess
import sys

import numpy as np
import pykokkos as pk


@pk.function
def doubled(x: float) -> float:
    return 2 * x  # helper


@pk.workunit
def scale(i: int, v: pk.View1D[float]):
    v[i] = doubled(v[i])  # kernel


@pk.workunit
def unused(i: int, v: pk.View1D[float]):
    v[i] = 0  # unused


def work(n):
    v = np.arange(4.0) + n
    pk.parallel_for(4, scale, v=v)
    return float(v.sum())


def pool(method):
    with multiprocessing.get_context(method).Pool(2) as workers:
        return workers.map(work, range(3))


def futures():
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as workers:
        return list(workers.map(work, range(3)))


def script(*arguments, **options):
    done = subprocess.run([sys.executable, __file__, *arguments], stdout=subprocess.PIPE, text=True, **options)
    return done.stdout.strip()


def killed():
    print([work(n) for n in range(3)], flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


def bare_environment():
    return script("here", env={name: os.environ[name] for name in ("PATH", "PKDB_CACHE_DIR")})


WAYS = {
    "here": lambda: [work(n) for n in range(3)],
    "fork": lambda: pool("fork"),
    "spawn": lambda: pool("spawn"),
    "forkserver": lambda: pool("forkserver"),
    "futures": futures,
    "subprocess": lambda: script("here"),
    "grandchildren": lambda: script("spawn"),
    "bare_environment": bare_environment,
    "killed": lambda: script("kill"),
    "kill": killed,
    "idle": lambda: script("nothing"),
    "nothing": list,
}

if __name__ == "__main__":
    if "own" in sys.argv:
        work(0)
    print(WAYS[sys.argv[1]](), flush=True)
    if "abruptly" in sys.argv:
        os._exit(0)
    if "wait" in sys.argv:
        input()
