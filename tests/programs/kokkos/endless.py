"""A kernel that runs until someone sets its flag, which only a debugger can. Argument: perhaps `cuda`."""
import pykokkos as pk
from place import space, xp


@pk.workunit
def spin(i: int, flag: pk.View1D[pk.int32], limit: int):
    turns: int = 0  # start
    while pk.atomic_fetch_add(flag, [0], 0) < limit:
        turns = (turns + 1) % 1000  # turn


flag = xp.zeros(1, dtype=xp.int32)
for limit in range(3):
    print("launching", limit, flush=True)
    pk.parallel_for(pk.RangePolicy(space, 0, 2), spin, flag=flag, limit=limit)  # launch
print("released", int(flag[0]))
