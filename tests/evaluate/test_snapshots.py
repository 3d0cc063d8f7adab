"""Which bytes are an array's own, judged by NumPy's own walk over random views."""

import numpy as np
from pkdb.common.arrays import describe
from pkdb.common.snapshots import Room, Snapshot


def random_view(seed):
    """A buffer, a view of it, and which of the buffer's elements are the view's."""
    random = np.random.default_rng(seed)
    buffer = np.arange(360, dtype=np.int32)
    view = buffer.reshape(3, 4, 5, 6)
    key = tuple(slice(random.choice([None, 1]), None, random.choice([1, 1, 2, -1, 7])) for _ in view.shape)
    view = view[key].transpose(random.permutation(4))
    return buffer, view, np.isin(buffer, view)


def test_only_a_views_own_elements_are_put_back():
    room = Room(None)
    for seed in range(200):
        buffer, view, is_own = random_view(seed)
        snapshot = Snapshot([describe(view)], room)
        buffer[:] = -1
        snapshot.restore()
        assert np.array_equal(buffer, np.where(is_own, np.arange(360), -1)), seed


def test_the_gaps_tell_a_views_elements_from_the_rest():
    for seed in range(200):
        buffer, view, is_own = random_view(seed)
        low, high = describe(view).span()
        offsets = buffer.ctypes.data + 4 * np.arange(360) - low
        inside = (offsets >= 0) & (offsets < high - low)
        for period, length in describe(view).gaps():
            offsets %= period
            inside &= offsets < length
        assert np.array_equal(inside, is_own), seed
