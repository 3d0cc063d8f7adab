"""A kernel that never ends, one that faults, or one whose constant changes. The argument chooses."""
import sys

import warp as wp

LIMIT = 1


@wp.kernel
def stray(flags: wp.array[int], far: int):
    while wp.atomic_add(flags, far, 0) < LIMIT:  # wait
        wp.atomic_add(flags, 1, 1)


def advance(flags):
    wp.launch(stray, 1, [flags, -(2**31) if sys.argv[1] == "fault" else 0], device="cpu")  # launch


flags = wp.full(2, int(sys.argv[1] == "changed"), dtype=int, device="cpu")
advance(flags)
LIMIT = 2
advance(flags)
print("ended")
