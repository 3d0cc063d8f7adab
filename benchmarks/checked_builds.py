"""The compiler's processor time for a PyKokkos kernel of many statements, plain and checked.

python benchmarks/checked_builds.py [STATEMENTS ...]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = """\
import os
import numpy as np
import pykokkos as pk

@pk.workunit
def long(i: int, x: pk.View1D[float], y: pk.View1D[float]):
    v0: float = x[i]
{steps}
    y[i] = v{last}

pk.parallel_for(2, long, x=np.ones(2), y=np.zeros(2))
print(os.times().children_user + os.times().children_system)
"""


def compiler_seconds(statements: int, *options: str) -> float:
    steps = "\n".join(f"    v{n + 1}: float = 0.5 * v{n} + x[(i + {n}) % 2]" for n in range(statements))
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "long.py")
        program.write_text(PROGRAM.format(steps=steps, last=statements))
        command = [sys.executable, "-m", "pkdb", "--batch", "--runtime", "embedded", *options, program]
        return float(subprocess.check_output(command, env=os.environ | {"PKDB_CACHE_DIR": folder}))


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or ("20", "200", "2000")):
        plain, checked = compiler_seconds(count), compiler_seconds(count, "--check", "all")
        print(f"{count:5} statements: {plain:6.1f} s plain, {checked:6.1f} s checked", flush=True)
