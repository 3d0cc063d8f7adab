"""Random correct programs: kernels that race but have one result, among host code that leaves traces."""

import contextlib
import random

import numpy as np
from embedded.random_kernels import PARAMETERS, REFERENCE_GLOBALS, Generator, Undefined

SIZE = 64

_START = f"""\
import atexit, math, os, signal, sys
import numpy as np
import pykokkos as pk
n = {SIZE}
reals, table = np.linspace(0.1, 0.9, n), np.zeros((n, 600))
shared, counts = np.zeros(n), np.zeros(n, np.int64)
total = 0
log = open("log.csv", "w")
"""
_ARRAYS = "reals=reals, table=table, shared=shared, counts=counts"

_HOST_CODE = [
    "print(sum(len(line) for line in sys.stdin))",
    "print(repr(sys.stdin.readline()), file=sys.stderr)",
    "atexit.register(lambda: np.save('at_exit.npy', reals))",
    "signal.signal(signal.SIGTRAP, lambda *_: print('trap')); os.kill(os.getpid(), signal.SIGTRAP)",
    "signal.signal(signal.SIGUSR1, lambda *_: print('user')); os.kill(os.getpid(), signal.SIGUSR1)",
    "print(sys.argv[1:], __name__, os.path.basename(sys.argv[0]))",
]
_ENDINGS = ["", "sys.exit(3)", "raise ValueError('no')", "log.close(); sys.stdout.flush(); os._exit(5)"]


def _statements(choice):
    """Lines of a kernel. Each gives the same arrays in whatever order the iterations interleave."""
    slots, constant, rate = choice.randint(1, 16), choice.randint(1, 9), choice.uniform(3.6, 3.9)
    return [
        [
            f"shared[i % {slots}] = {constant}.0",
            "for j in range(table.extent(1)):",
            f"    table[i][j] += shared[i % {slots}]",
        ],
        [f"if reals[i] > {choice.random():.2f}:", f"    shared[{SIZE - 1 - slots}] = {constant}.5"],
        [f"pk.atomic_fetch_add(counts, [i % {slots}], i * {constant})"],
        [f"pk.atomic_fetch_max(counts, [{SIZE - 1 - slots}], i % {constant + 1})"],
        [f"reals[i] = {rate:.3f} * (reals[i] - reals[i] * reals[i])"],
        ["row = table[i, :]", f"row[{slots}] += math.sqrt(reals[i])"],
    ]


def _arithmetic(seed):
    """A kernel round a random function, which runs on the inputs for which C++ defines its result."""
    function, text = Generator(seed).function("formula")
    reference = dict(REFERENCE_GLOBALS)
    exec(text, reference)
    inputs = [(np.arange(SIZE) * 2.75).astype(kind).tolist() for kind in PARAMETERS.values()]
    defined = [0] * SIZE
    for i in range(SIZE):
        with contextlib.suppress(Undefined):
            reference["formula"](*(values[i] for values in inputs))
            defined[i] = 1
    return (
        f"{function}@pk.workunit\ndef apply(i, out, defined, {', '.join(PARAMETERS)}):\n"
        f"    if defined[i] != 0: out[i] += formula({', '.join(f'{name}[i]' for name in PARAMETERS)})\n"
        f"inputs = {{name: (np.arange(n) * 2.75).astype(kind) for name, kind in {PARAMETERS}.items()}}\n"
        f"pk.parallel_for(n, apply, out=shared, defined=np.array({defined}), **inputs)\n"
    )


def random_program(seed):
    choice = random.Random(seed)
    statements = _statements(choice)
    choice.shuffle(statements)
    first, second = (
        "".join(f"    {line}\n" for each in half for line in each)
        for half in (statements[:3], statements[3:])
    )
    host = choice.sample(_HOST_CODE, 4)
    return (
        f"{_START}{host[0]}\n"
        f"@pk.workunit\ndef update(i, reals, table, shared, counts):\n{first}"
        f"@pk.workunit\ndef tally(i, acc: pk.Acc[pk.int64], reals, table, shared, counts):\n{second}"
        "    acc += int(1000 * reals[i])\n"
        f"for step in range({choice.randint(20, 40)}):\n"
        "    shared[:] = 0\n"
        f"    pk.parallel_for(n, update, {_ARRAYS})\n"
        f"    total += pk.parallel_reduce(n, tally, {_ARRAYS})\n"
        "    log.write(f'{step},{total},{table.sum()!r}\\n')\n"
        f"{host[1]}\n{_arithmetic(seed)}{host[2]}\n{host[3]}\n"
        "np.savez('arrays.npz', reals, table, shared, counts)\n"
        "print(total, reals.sum().hex(), shared.tolist(), counts.tolist())\n"
        f"{_ENDINGS[seed % len(_ENDINGS)]}\n"
    )
