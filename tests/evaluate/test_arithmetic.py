"""The kernel's integer arithmetic at the prompt: its rules, and real PyKokkos kernels as their judge."""

import integer_expressions as generated
import numpy as np
import pytest
from backends import only_on
from driver import NO_DEBUGGER
from evaluator import kernel_scope
from pkdb.languages.cute.table import ARITHMETIC as CUTE
from pkdb.languages.pykokkos.arithmetic import EMBEDDED, STOCK
from pkdb.languages.triton.arithmetic import ARITHMETIC as TRITON

PROGRAM = """\
import json
import numpy as np
import pykokkos as pk

@pk.workunit
def compute(row: int, out: pk.View2D[pk.int64], given: pk.View2D[pk.int64]):
{loads}
{statements}

given = np.array({inputs}, np.int64)
out = np.zeros(({rows}, {count}), np.int64)
pk.parallel_for({rows}, compute, out=out, given=given)
print("results", json.dumps(out.tolist()))
pk.parallel_for({rows}, compute, out=out, given=given)  # again
"""
TEXTS = [
    *generated.expressions(seed=1, count=100),
    *("c + 3000000000", "g + -5", "(c - 1) % out.extent(0)", "abs(e) - 9", "abs(a) // -2", "int(a) % 5"),
]


# Signed overflow is undefined in C++, and only a checked variant on the CPU is sure to wrap.
@only_on(space="OpenMP")
@pytest.mark.parametrize("checked", ["print", "conditions"])
def test_the_prompt_computes_what_the_kernel_does(start, backend, tmp_path, checked):
    variables, program = enumerate(generated.VARIABLES.items()), tmp_path / "computing.py"
    source = PROGRAM.format(
        loads="\n".join(f"    {name}: pk.{dtype} = given[{n}][row]" for n, (name, dtype) in variables),
        statements=generated.statements(TEXTS, "out[row][{k}] = {text}"),
        inputs=[list(map(generated.as_int64, row)) for row in generated.inputs(seed=1).values()],
        rows=generated.ROWS,
        count=len(TEXTS),
    )
    program.write_text(source)
    pkdb = start(*backend.options, "--check", "bounds", program, env=NO_DEBUGGER)
    table = generated.results(pkdb, program)
    if checked == "print":
        generated.check_print(pkdb, program, TEXTS, table)
    else:
        generated.check_conditions(pkdb, program, TEXTS, table, range(6))


@pytest.fixture
def variables():
    scalars = {"i": np.int32(0), "n": np.int32(4), "u": np.uint32(1), "wide": np.int64(2**40), "x": -7.5}
    arrays = {"v": np.arange(1.0, 5.0), "w": np.array([-7, 100], np.int8), "A": np.eye(2)}
    return scalars | arrays | {"self.k": np.int16(-7)}


@pytest.mark.parametrize(
    ("rules", "expression", "text", "in_python"),
    [
        (EMBEDDED, "(i - 1) % n", "-1", "3"),
        (EMBEDDED, "(i + 1) % n", "1", None),
        (EMBEDDED, "self.k // 2, -7 // 2, 1 << 40", f"(-3, -3, {2**40})", f"(-4, -4, {2**40})"),
        (EMBEDDED, "n << 29", str(-(2**31)), str(2**31)),
        (EMBEDDED, "u - 2, u > -1, 0 <= i - 1 < u", f"({2**32 - 1}, False, False)", "(-1, True, False)"),
        (EMBEDDED, "min(u, -1), max(i, -1) - 1", "(1, -1)", "(-1, -1)"),
        (EMBEDDED, "x // 2, x % 2, int(x) % 2, n / 8, n ** 40", f"(-4.0, 0.5, -1, 0.5, {4**40})", ...),
        (EMBEDDED, "w % 4, w * 2", "([-3, 0], [-14, 200])", ...),
        (EMBEDDED, "[each // 2 for each in w], [(k - 1) % n for k in (0, 1)]", "([-3, 50], [-1, 0])", ...),
        (EMBEDDED, "(w[0] if n else 0) % 4, w.min() % 4", "(-3, -3)", "(1, 1)"),
        (EMBEDDED, "v[-1], v[[0, -1]], v[i - 1:], A[-1, i]", "(4.0, [1.0, 4.0], [4.0], 0.0)", None),
        (EMBEDDED, "(host - 8) % 4, items[i - 1], items[i] % 4", "(3, 5, 3)", None),
        (EMBEDDED, "(host - 8) % n", "-1", "3"),
        (EMBEDDED, "np.int64(n) << 29, np.where(n, -7, 0) % n", f"({2**31}, -3)", f"({2**31}, 1)"),
        (EMBEDDED, "wide // 2", str(2**39), None),
        (STOCK, "wide // 2, v.extent(0) - 5", f"(0, {2**64 - 1})", f"({2**39}, -1)"),
        (TRITON, "w[1] * 2, -7 // 2, self.k // 2", "(-56, -4, -3)", "(200, -4, -4)"),
        (CUTE, "w[1] * 2, self.k // 2, self.k % 2", "(200, -4, -1)", "(200, -4, 1)"),
    ],
)
def test_values(evaluator, variables, rules, expression, text, in_python):
    host, items = 7, [-1, 5]  # noqa: F841
    evaluator.launch_from_here()
    result = evaluator.evaluate(expression, kernel_scope(variables, arithmetic=rules))
    assert result.get("text") == text, result
    assert "in_python" in result if in_python is ... else result.get("in_python") == in_python


@pytest.mark.parametrize(
    ("rules", "expression", "error"),
    [
        (EMBEDDED, "v[(i - 1) % n]", "IndexError: v[-1] is out of bounds"),
        (EMBEDDED, "A[-1, i - 1]", "IndexError: A[-1, -1] is out of bounds"),
        (EMBEDDED, "v[w % 4]", "IndexError: v[-3] is out of bounds"),
        (EMBEDDED, "n // i", "ZeroDivisionError: integer division by zero"),
        (EMBEDDED, "w % i", "ZeroDivisionError: integer division by zero"),
        (EMBEDDED, "(n << 29) // -1", "dividing the lowest int32 by -1 is undefined"),
        (EMBEDDED, "n << 32", "a shift of int32 by 32 is undefined"),
        (EMBEDDED, "wide >> w", "a shift of int64 by -7 is undefined"),
        (TRITON, "u % n", "refuses to divide uint32 by int32"),
        (TRITON, "w + 200", "refuses 200 as an operand of int8"),
    ],
)
def test_what_has_no_value_in_the_kernel_is_an_error(evaluator, variables, rules, expression, error):
    assert error in evaluator.evaluate(expression, kernel_scope(variables, arithmetic=rules))["error"]


def test_assignments(evaluator, variables):
    scope = kernel_scope(variables, arithmetic=EMBEDDED)
    assert evaluator.execute("w[0] //= 2; v[i], v[-1] = (i - 1) % n, 9; w %= 2; v[1:3] += n", scope) == ""
    assert (variables["w"].tolist(), variables["v"].tolist()) == ([-1, 0], [-1, 6, 7, 9])
    assert "v[-1] is out of bounds" in evaluator.execute("v[i - 1] = 0", scope)
    assert "v[-1] is out of bounds" in evaluator.execute("v[i - 1] += 1", scope)
    assert variables["v"][-1] == 9


def test_a_large_array_is_computed_block_by_block(small_blocks):
    numbers = np.arange(-20, 10, dtype=np.int32)
    scope = kernel_scope({"numbers": numbers}, arithmetic=EMBEDDED)
    assert small_blocks.text("(numbers % 7).sum()", scope) == str(np.fmod(numbers, 7).sum())


def test_the_remark_never_repeats_a_call(evaluator, variables):
    result = evaluator.evaluate("print((i - 1) % n)", kernel_scope(variables, arithmetic=EMBEDDED))
    assert result["output"] == "-1\n" and "in_python" not in result
