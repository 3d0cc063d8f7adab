"""An iteration that fails a check runs twice on the embedded runtime. Nothing may show that it has."""

import contextlib

import numpy as np
import pytest
from driver import PROGRAMS, line_of, run
from embedded.random_kernels import PARAMETERS, REFERENCE_GLOBALS, Generator, Undefined

HALF_DONE = PROGRAMS / "kokkos" / "half_done.py"


@pytest.fixture(
    params=[pytest.param((), id="openmp"), pytest.param(("cuda",), id="cuda", marks=pytest.mark.gpu)]
)
def check(request, start):
    def check(checks, *arguments):
        return start("--runtime", "embedded", "--check", checks, HALF_DONE, *arguments, *request.param)

    return check


# Fewer stores than can be undone, more than that, and more rounds than the screen allows.
@pytest.mark.parametrize("rounds", [6, 3000, 1_200_000])
def test_what_was_stored_before_the_finding_is_stored_once(check, rounds):
    pkdb = check("nan", "stores", rounds)
    stop = pkdb.send("continue")
    assert f"half_done.py:{line_of(HALF_DONE, 'root')}: root became nan" in stop
    assert pkdb.send("p (i, int(tally[i]), float(row.sum()))").startswith(
        f"(i, int(tally[i]), float(row.sum())) = (5, 1, {rounds}.0)"
    )
    assert f"result [11, 11, 11, 11, 11, 1, 11, 11] {{{rounds // 3}.0}}" in pkdb.send("continue")


def test_a_sum_counts_the_iteration_once(check):
    pkdb = check("bounds", "sums")
    assert "x[8] is outside x (8 elements)" in pkdb.send("continue")
    assert f"result {[1] * 8} {{0.0}} {8 * 4 + 28}.0" in pkdb.send("continue")


def test_a_bad_index_is_found_before_the_division_by_what_it_gives(check):
    stop = check("bounds", "divides").send("continue")
    assert f"half_done.py:{line_of(HALF_DONE, 'divides')}: sizes[8] is outside sizes" in stop


def test_a_bad_index_ends_a_loop_that_would_never_end(check):
    pkdb = check("bounds", "spins")
    assert f"half_done.py:{line_of(HALF_DONE, 'searches')}: sizes[8] is outside sizes" in pkdb.send(
        "continue"
    )
    assert pkdb.send("p int(tally[7])").startswith("int(tally[7]) = 1\n")


def test_random_functions_give_the_reference_s_bits_when_checked(tmp_path):
    generator = Generator(11)
    functions, references = zip(*(generator.function(f"f{n}") for n in range(4)), strict=True)
    reference = dict(REFERENCE_GLOBALS)
    exec("".join(references), reference)
    inputs = [(np.arange(16) * 2.75).astype(kind).tolist() for kind in PARAMETERS.values()]
    expected = np.zeros((4, 16))
    for n, i in np.ndindex(expected.shape):
        with contextlib.suppress(Undefined):
            expected[n, i] = reference[f"f{n}"](*(values[i] for values in inputs))
    assert np.count_nonzero(expected) > 16

    passed = ", ".join(f"{name}[i]" for name in PARAMETERS)
    program = tmp_path / "random_functions.py"
    program.write_text(
        "import math\nimport numpy as np\nimport pykokkos as pk\n"
        + "".join(functions)
        + f"@pk.workunit\ndef run(i, out, {', '.join(PARAMETERS)}):\n"
        + "".join(f"    if out[{n}][i] != 0: out[{n}][i] += f{n}({passed})\n" for n in range(4))
        + f"out = np.array({expected.tolist()})\n"
        + f"inputs = {{name: (np.arange(16) * 2.75).astype(kind) for name, kind in {PARAMETERS}.items()}}\n"
        + "pk.parallel_for(16, run, out=out, **inputs)\nprint(out.tolist())\n"
    )
    checked = run("--runtime", "embedded", "--batch", "--check", "bounds", program)
    assert checked.output == f"{(2 * expected).tolist()}\n"
