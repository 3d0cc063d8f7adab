"""The prompt's integer arithmetic, and that of compiled-in conditions, against Triton's own."""

import os

import integer_expressions as generated
import pytest
from driver import PROGRAMS

PROGRAM = """\
import json
import numpy as np
import triton
import triton.language as tl
from device import host, tensor

@triton.jit
def compute(out, {parameters}, K: tl.constexpr):
    row = tl.program_id(0)
    lanes = {lanes}
{loads}
{statements}

given = [tensor(np.array(values, {types}[name])) for name, values in {inputs}.items()]
out = tensor(np.zeros(({rows}, {count}), np.int64))
compute[({rows},)](out, *given, K=3)
print("results", json.dumps(host(out).tolist()))
compute[({rows},)](out, *given, K=3)  # again
"""
# What a filter can compute comes first.
FILTERED = ["(c - 9) % b", "a * a // 7", "c < g", "-g // f", "(c + (K - 10) // 2) % 5", "(e * 100 + a) * b"]
TEXTS = [
    *FILTERED,
    *generated.expressions(seed=2, count=35, divides_mixed=False),
    *("c >> (g & 7)", "c < 3000000000", "g > -1", "d + 3000000000", "(c + tl.program_id(0) - 3) // 2"),
]


@pytest.mark.parametrize("checked", ["print", "conditions"])
@pytest.mark.parametrize(
    ("lanes", "form"), [("0", "({})"), ("tl.arange(0, 2) * 0", "({})[1]")], ids=["scalars", "tiles"]
)
def test_the_prompt_computes_what_the_kernel_does(start, env, tmp_path, checked, lanes, form):
    program = tmp_path / "computing.py"
    texts = TEXTS if checked == "print" else FILTERED
    store = f"tl.store(out + row * {len(texts)} + {{k}} + lanes, ({{text}}).to(tl.int64))"
    source = PROGRAM.format(
        parameters=", ".join(f"{name}_in" for name in generated.VARIABLES),
        lanes=lanes,
        loads="\n".join(f"    {name} = tl.load({name}_in + row + lanes)" for name in generated.VARIABLES),
        statements=generated.statements(texts, store),
        types=generated.VARIABLES,
        inputs=generated.inputs(seed=2),
        rows=generated.ROWS,
        count=len(texts),
    )
    program.write_text(source)
    folders = [env.get("PYTHONPATH", os.environ.get("PYTHONPATH")), str(PROGRAMS / "triton")]
    pkdb = start(program, env=env | {"PYTHONPATH": os.pathsep.join(filter(None, folders))})
    table = generated.results(pkdb, program)
    if checked == "print":
        generated.check_print(pkdb, program, texts, table, form)
    else:
        generated.check_conditions(pkdb, program, texts, table, range(len(texts)), form)
