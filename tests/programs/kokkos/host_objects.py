"""Host variables that share objects and memory, or that are more than their contents."""
import collections

import numpy as np
import pykokkos as pk


@pk.workunit
def shift(i: int, src: pk.View1D[float], dst: pk.View1D[float], m: pk.View2D[float]):
    dst[i] = src[i] + m[0][0]  # kernel


class Settings:
    def __init__(self, history):
        self.history, self.rate = history, 0.5


class Fallback(dict):
    def __missing__(self, key):
        return 7


class Doubling(list):
    def count(self, item):
        return 2 * super().count(item)


def kind_of(value):
    return "array" if isinstance(value, np.ndarray) else "list" if isinstance(value, list) else "other"


buf = np.arange(9.0)
a, b, same = buf[:8], buf[1:], buf
table, cube = np.arange(12.0).reshape(3, 4).T, np.arange(24).reshape(2, 3, 4)[:, ::-1, ::2]
fixed = np.frombuffer(bytes(range(8)), np.uint8)
square = np.matrix([[1, 2], [3, 4]])
old = new = [1, 2]
twin, long, nan = [1, 2], list(range(1000)), float("nan")
nested = [old, (a, nan), {"new": new, "deep": [[[[twin]]]]}, long]
loop = [1]
loop.append(loop)
settings = Settings(old)
tally, groups = collections.Counter("abracadabra"), collections.defaultdict(list, a=old)
ordered, reordered = collections.OrderedDict(a=1, b=2), collections.OrderedDict(b=2, a=1)
recent, fallback, doubling = collections.deque([1, 2], 2), Fallback(a=1), Doubling([1, 1])
pk.parallel_for(8, shift, src=a, dst=b, m=table)  # launch
