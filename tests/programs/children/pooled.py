"""Three launches in child processes. The first argument says how they are started; `own` adds one here first.

With $BAD_TASK, that task also reads past the end of an array.
"""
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


@pk.workunit
def shift(i: int, v: pk.View1D[float], w: pk.View1D[float]):
    v[i] = w[i + 1]  # overrun


def work(n):
    v = np.arange(4.0) + n
    pk.parallel_for(4, scale, v=v)
    if os.environ.get("BAD_TASK") == str(n):
        pk.parallel_for(4, shift, v=np.zeros(4), w=np.arange(8.0)[:4])
    return float(v.sum())  # result


def pool(method):
    with multiprocessing.get_context(method).Pool(2) as workers:
        return workers.map(work, range(3))


def futures():
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as workers:
        return list(workers.map(work, range(3)))


def script(*arguments, **options):
    done = subprocess.run([sys.executable, __file__, *arguments], stdout=subprocess.PIPE, text=True, **options)
    return done.stdout.strip()


def in_a_thread():
    """Even the import is not the main thread's."""
    code = "import pooled; print([pooled.work(n) for n in range(3)])"
    code = f"import threading; threading.Thread(target=exec, args=({code!r}, {{}})).start()"
    return subprocess.check_output([sys.executable, "-c", code], cwd=os.path.dirname(__file__), text=True).strip()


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
    "thread": in_a_thread,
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
