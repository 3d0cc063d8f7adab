"""A launch in which nothing stops gives the plain run's bits, wherever a multiply-add is fused."""

import os
import random
import re
import subprocess
import sys

from driver import PROGRAMS, run

HEAD = """import zlib
import numpy as np
import triton
import triton.language as tl
from device import host, tensor
"""
KERNEL = """
@triton.jit
def kernel{seed}(x, y, out, r, n):
    at = tl.arange(0, 128)
    if n < 0:
        tl.store(out, 0)  # never
    a, b = tl.load(x + at), tl.load(y + at)
    {statements}
    tl.store(out + at, {result})

x, y, out = (tensor(each) for each in np.random.default_rng(1).uniform(-1, 1, (3, 128)).astype(np.{kind}))
kernel{seed}[(1,)](x, y, out, 0.7, 3)
print("bits of", {seed}, zlib.crc32(host(out).tobytes()))
"""


def kernel(seed):
    choose, names = random.Random(seed).choice, ["a", "b"]

    def operand():
        return choose([*names, *names[-2:], "r", "0.3", "tl.load(out + at)"])

    def term():
        return choose([names[-1], f"{choose(names)} * {operand()}", f"{operand()} * {names[-1]}"])

    lines = []
    for number in range(3):
        lines.append(
            f"v{number} = " + choose([f"{term()} * {operand()}", f"{term()} {choose('+-')} {term()}"])
        )
        names.append(f"v{number}")
    lines += choose([[], ["for _ in range(n):", f"    step = v2 * {operand()}", "    v2 += step"]])
    result, kind = f"v2 {choose('+-')} {choose(names[:-1])}", choose(["float32", "float64"])
    return KERNEL.format(seed=seed, statements="\n    ".join(lines), result=result, kind=kind)


def bits(output):
    return re.findall("bits of .*", output)


def test_random_kernels(env, tmp_path):
    seeds = (1, 3)
    script = tmp_path / "random_kernels.py"
    path = f"import sys; sys.path.append({str(PROGRAMS / 'triton')!r})\n"
    script.write_text(path + HEAD + "".join(map(kernel, seeds)))
    lines = [n for n, line in enumerate(script.read_text().splitlines(), 1) if line.endswith("# never")]
    plain = subprocess.check_output([sys.executable, script], env=os.environ | env, text=True)
    assert len(bits(plain)) == len(seeds)
    checked = run("--batch", "--check=bounds,nan", script, env=env)
    assert (checked.status, bits(checked.output)) == (0, bits(plain)), checked.output
    debugged = run(script, commands=[*(f"break {line}" for line in lines), "continue"], env=env)
    assert bits(debugged.output) == bits(plain) and "pkdb:" not in debugged.output, debugged.output
