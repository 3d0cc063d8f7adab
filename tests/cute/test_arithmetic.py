"""The prompt's integer arithmetic, and that of conditions, against CuTe DSL's own."""

import integer_expressions as generated
import pytest

PROGRAM = """\
import json
import cutlass
import cutlass.cute as cute
import torch
from cutlass.cute.runtime import from_dlpack

@cute.kernel
def compute(given: cute.Tensor, out: cute.Tensor, K: cutlass.Constexpr):
    row, _, _ = cute.arch.block_idx()
{loads}
{statements}

@cute.jit
def launch(given, out):
    compute(given, out, 3).launch(grid=({rows}, 1, 1), block=(1, 1, 1))

given = torch.tensor({inputs}, dtype=torch.int64, device="cuda")
out = torch.zeros({rows}, {count}, dtype=torch.int64, device="cuda")
launch(from_dlpack(given), from_dlpack(out))
print("results", json.dumps(out.tolist()))
launch(from_dlpack(given), from_dlpack(out))  # again
"""
TEXTS = [
    *("(c - 9) % b", "a * a // 7", "c * K * K", "(c + (K - 10) % 4) % 5"),
    *generated.expressions(seed=3, count=50),
    *("c >> (g & 7)", "c < 3000000000", "g > -1", "h + -5", "c + 3000000000", "given[2, row] % 7"),
]


@pytest.mark.parametrize("checked", ["print", "conditions"])
def test_the_prompt_computes_what_the_kernel_does(start, device, tmp_path, checked):
    program, variables = tmp_path / "computing.py", enumerate(generated.VARIABLES.items())
    texts = TEXTS if checked == "print" else TEXTS[:6]
    rows = generated.inputs(seed=3).values()
    source = PROGRAM.format(
        loads="\n".join(
            f"    {name} = cutlass.{dtype.title()}(given[{n}, row])" for n, (name, dtype) in variables
        ),
        statements=generated.statements(texts, "out[row, {k}] = cutlass.Int64({text})"),
        inputs=[list(map(generated.as_int64, row)) for row in rows],
        rows=generated.ROWS,
        count=len(texts),
    )
    program.write_text(source)
    pkdb = start(program, env=device)
    table = generated.results(pkdb, program)
    if checked == "print":
        generated.check_print(pkdb, program, texts, table)
    else:
        generated.check_conditions(pkdb, program, texts, table, range(len(texts)))
