"""The prompt's integer arithmetic, and that of conditions, against Numba's own."""

import integer_expressions as generated
from driver import NO_DEBUGGER

PROGRAM = """\
import json
import numpy as np
from numba import njit

@njit
def compute(given, out, row):
{loads}
{statements}

def launch():
    for row in range({rows}):
        compute(given, out, row)

given, out = np.array({inputs}), np.zeros(({rows}, {count}), np.int64)
launch()
print("results", json.dumps(out.tolist()))
launch()  # again
"""
TEXTS = [
    *("(c - 9) % b", "-c // 7", "h - d", "g - 5", "given[2, row - 3] % -7", "g > -1", "h * h >> 3"),
    *(each for each in generated.expressions(seed=3, count=30) if "min" not in each and "max" not in each),
]


def test_the_prompt_computes_what_the_function_does(start, tmp_path):
    program, variables = tmp_path / "computing.py", enumerate(generated.VARIABLES.items())
    program.write_text(
        PROGRAM.format(
            loads="\n".join(f"    {name} = np.{dtype}(given[{n}, row])" for n, (name, dtype) in variables),
            statements=generated.statements(TEXTS, "out[row, {k}] = {text}"),
            inputs=[list(map(generated.as_int64, row)) for row in generated.inputs(seed=3).values()],
            rows=generated.ROWS,
            count=len(TEXTS),
        )
        + "launch()\n"
    )
    pkdb = start(program, env=NO_DEBUGGER)
    table = generated.results(pkdb, program)
    generated.check_print(pkdb, program, TEXTS, table)
    pkdb.send("delete")
    pkdb.send(f"tbreak {len(program.read_text().splitlines())}")
    pkdb.send("continue")
    generated.check_conditions(pkdb, program, TEXTS, table, range(5))
