"""Children with lives of their own. The first argument names a function here, and the rest are its arguments."""
import atexit
import multiprocessing
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pykokkos as pk


@pk.workunit
def double(i: int, v: pk.View1D[float]):
    v[i] = 2 * v[i]  # kernel


@pk.workunit
def spin(i: int, gate: pk.View1D[pk.int32]):
    while pk.atomic_fetch_add(gate, [0], 0) == 0:
        pass


@pk.workunit
def poke(i: int, v: pk.View1D[float], far: pk.int64):
    v[far] = 1.0


def launch(task=0):
    v = np.arange(4.0)
    pk.parallel_for(4, double, v=v)
    return float(v.sum())  # after the launch


def hang():
    pk.parallel_for(1, spin, gate=np.zeros(1, np.int32))


def fault():
    pk.parallel_for(1, poke, v=np.zeros(1), far=1 << 50)


def load(_):
    return "pkdb.agent.debug_launches" in sys.modules or sys.gettrace() is not None  # no kernel


def say(text):
    print(text, flush=True)


def child(*arguments, **options):
    return subprocess.Popen([sys.executable, __file__, *arguments], text=True, **options)


def one_task_each(way):
    context = multiprocessing.get_context(way)
    with context.Pool(1) as first, context.Pool(1) as second:
        results = [first.apply(launch, [0]), second.apply(launch, [1])]
        print(results)  # both are idle


def loaders():
    results = []
    for way in ("fork", "spawn"):
        with multiprocessing.get_context(way).Pool(1) as pool:
            results += pool.map(load, [0])
    say(results)


def in_a_pool(name):
    try:
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.apply(globals()[name])
    finally:
        say("the parent has cleaned up")


def many(count):
    with multiprocessing.get_context("fork").Pool(4, maxtasksperchild=1) as pool:
        say(sum(pool.map(launch, range(int(count)), chunksize=1)))


def obey():
    """Launches, and then does what its input says."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # which `&` would have it ignore
    say(launch())
    try:
        exec(input())
    except KeyboardInterrupt:
        say("interrupted")


def ways_to_end():
    closes = "os.closerange(3, 1 << 16); say(launch()); say(launch())"
    waits = "say('ready'); time.sleep(1000)"
    for line, number in (("sys.exit(3)", 0), (waits, signal.SIGINT), (waits, signal.SIGTERM), (closes, 0)):
        with child("obey", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            process.stdin.write(line + "\n")
            process.stdin.flush()
            said = process.stdout.readline() + process.stdout.readline()
            process.send_signal(number)
            say((said + process.stdout.read(), process.wait()))
    try:
        os.wait()
    except ChildProcessError:
        say("no other child")


def unwinding(way):
    """Its log has unwritten text when the child is made."""
    log = open("log", "a")
    log.write("the parent's line\n")
    atexit.register(say, "the parent's exit handler")
    try:
        process = multiprocessing.get_context(way).Process(target=launch_carefully)
        process.start()
        process.join()
        say("the parent has gone on")
    finally:
        say("the parent has cleaned up")


def launch_carefully():
    try:
        launch()
        say("the child has gone on")
    finally:
        say("the child has cleaned up")


def leave_a_daemon():
    launch()
    daemon = child("daemon", stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True)
    say(daemon.stdout.readline().strip())


def daemon():
    launch()
    say(os.getpid())
    with open("go") as gate:
        gate.read()
    with open("done", "w") as done:
        done.write(str([launch(), launch()]))


def worker_that_waits():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply(launch)
        say(pool.apply(wait_for_go))


def wait_for_go():
    say("waiting")
    while not os.path.exists("go"):
        time.sleep(0.01)
    return "the worker has gone on"


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
