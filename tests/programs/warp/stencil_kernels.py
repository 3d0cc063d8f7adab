import warp as wp


@wp.kernel
def shift(source: wp.array[float], target: wp.array[float], offset: float):
    i = wp.tid()
    target[i] = source[i - 2] + offset
