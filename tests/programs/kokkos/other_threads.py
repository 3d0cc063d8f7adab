"""While one thread's kernel is stopped, another frees an array, copies from the device, and launches too."""
import os
import threading
import time

import pykokkos as pk
from place import xp


@pk.workunit
def count(i: int, v: pk.View1D[float], rounds: int):
    for k in range(rounds):
        v[i] += 1.0  # add


def meddle():
    global large
    while not os.path.exists("go"):
        time.sleep(0.01)
    large = None
    junk = [bytearray(1 << 20) for _ in range(4)]
    open("copying", "w").close()
    float(second[0])  # On a GPU this waits for the stopped kernel, inside the driver.
    pk.parallel_for(1, count, v=second, rounds=1)


first, second, large = xp.zeros(64), xp.full(1, 100.0), xp.full(1 << 16, 7.0)
other = threading.Thread(target=meddle, daemon=True)
other.start()
pk.parallel_for(64, count, v=first, rounds=150)
open("go", "w").close()
other.join()
print("sums", first.sum(), second.sum())
