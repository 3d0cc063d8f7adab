"""Launches from a functor, from threads and from a forked child."""
import os
import sys
import threading
import weakref

import numpy as np
import pykokkos as pk


@pk.functor
class Rows:
    def __init__(this):
        this.huge = 2**80
        this.first = np.zeros(4)
        this.second = np.ones(6)

    @pk.function
    def size(this) -> int:
        return this.second.extent(0)  # method

    @pk.workunit
    def pick(this, i: int):
        row = this.first
        row = this.second
        size: int
        if i > 0:
            size = this.size()
        row[i] += size  # rebound


@pk.workunit
def fill(i: int, data, value: int):
    data[i] = value  # fill


def launch(value):
    data = np.zeros(4)
    pk.parallel_for(pk.RangePolicy(pk.Serial, 0, 4), fill, data=data, value=value)  # launch
    return weakref.ref(data)


if "functor" in sys.argv:
    pk.parallel_for(2, Rows().pick)
elif "threads" in sys.argv:
    threads = [threading.Thread(target=launch, args=(value,)) for value in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
elif "fork" in sys.argv:
    if os.fork() == 0:
        os._exit(7 if launch(1)() is None else 1)
    print("child", os.waitstatus_to_exitcode(os.wait()[1]))
else:
    for step in range(3):
        print("freed", launch(step)() is None)
print("done")
