"""An iteration that fails a test runs again with care: it shows its variables, and stores nothing twice."""

import re

import pytest
from backends import only_on
from driver import PROGRAMS, line_of, run

ATTEMPTS = PROGRAMS / "kokkos" / "attempts.py"


def at(marker):
    return f"attempts.py:{line_of(ATTEMPTS, marker)}"


@pytest.fixture
def debug(start, backend):
    return lambda checks, *case: start(
        *backend.options, "--check", checks, ATTEMPTS, *case, *backend.arguments
    )


def test_stores_before_a_finding_are_made_once_and_the_variables_are_true(debug, backend):
    plain = run(*backend.options, "--batch", ATTEMPTS, "late", *backend.arguments).output.splitlines()[-1]
    assert plain == "late [4001.0, 2.0, 0.0, 0.0, 3001.0, 2.0, 3.0, 4.0, 5.0] 7"
    pkdb = debug("bounds", "late")
    assert f"at {at('late')}: sums[1][4] is outside sums" in pkdb.send("continue")
    assert pkdb.send("p j, total, sums[1].tolist()").startswith(
        "j, total, sums[1].tolist() = (4, 5.0, [1.0, 2.0, 3.0, 4.0])"
    )
    assert f"at {at('divisor')}: ends[3] is outside ends" in pkdb.send("continue")
    assert plain in pkdb.send("continue")


def test_a_store_that_changes_an_index_through_another_name_is_not_replayed(debug):
    pkdb = debug("bounds", "aliased")
    assert f"at {at('aliased')}: x[4] is outside x" in pkdb.send("continue")
    assert "aliased [0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]" in pkdb.send("skip")


def test_a_nan_that_is_masked_away_is_no_finding(backend):
    done = run(*backend.options, "--batch", "--check", "nan,inf", ATTEMPTS, "masks", *backend.arguments)
    assert done.status == 0 and done.output.endswith("2 launches of 1 kernels; not checked: nothing\n")


def test_each_statement_whose_nan_is_stored_is_reported_once(debug):
    pkdb = debug("nan", "masks", "bad")
    found = []
    while "masks 2" not in (stop := pkdb.send("continue")):
        found.append(
            re.search(r"NaN check failed at (.*)\n  masks, (iteration \d).*\n-> .*# (.*)", stop).groups()
        )
    assert sorted(found) == [
        (f"{at('first')}: logarithm became nan", "iteration 2", "first store"),  # past a store
        (f"{at('second')}: out[5][2] became nan", "iteration 5", "second"),
    ]
    assert pkdb.finish()[1].endswith("2 launches of 1 kernels; not checked: nothing\n")


def test_a_kernel_that_cannot_be_replayed_stops_at_the_store_and_names_the_source(debug):
    stop = debug("nan", "reloads").send("continue")
    assert f"NaN check failed at {at('careful')}: logarithm became nan\n  reloads, iteration 3" in stop
    assert f"It has gone into the store at {at('careful store')}" in stop


@only_on(runtime="embedded", space="OpenMP")
def test_iterations_that_are_checked_in_batches(debug, backend):
    plain = run(*backend.options, "--batch", ATTEMPTS, "batches").output.splitlines()[-1]
    pkdb = debug("bounds,nan", "batches")
    stop = pkdb.send("continue")
    assert plain in stop and f"at {at('batched')}: new[1][333] became nan" in stop
    assert re.search(r"u\[\d]\[1000] is outside u .*\n  smooth, iteration \(\d, 500\)", pkdb.send("continue"))
    assert "is read by iteration (" in debug("race", "batches").send("continue")


@only_on(runtime="embedded", space="OpenMP")
def test_a_long_kernel_is_checked_to_its_end(backend, tmp_path):
    program = tmp_path / "long.py"
    steps = "".join(f"    v{n + 1}: float = 0.5 * v{n} + x[i]\n" for n in range(160))
    program.write_text(
        "import numpy as np, math, pykokkos as pk\n@pk.workunit\n"
        f"def long(i: int, x: pk.View1D[float], y: pk.View1D[float]):\n"
        f"    v0: float = math.log(x[i])\n{steps}"
        "    y[i] = v160\npk.parallel_for(2, long, x=np.array([1.0, -1.0]), y=np.zeros(2))\n"
    )
    done = run(*backend.options, "--batch", "--check", "nan", program)
    assert done.status == 70 and "NaN check failed at long.py:4: v0 became nan" in done.output


@only_on(runtime="stock", space="OpenMP")
def test_stock_steps_into_the_gaps_of_a_strided_array(backend, tmp_path):
    program = tmp_path / "strided.py"
    program.write_text(
        "import numpy as np\nimport pykokkos as pk\n@pk.workunit\n"
        "def fill(i: int, x: pk.View1D[float]):\n    x[i] = 1.0\n"
        "pk.parallel_for(2, fill, x=np.zeros(8)[::2])\n"
    )
    done = run(*backend.options, "--batch", "--check", "bounds", program, cwd=tmp_path)
    if "numpy array is not contiguous" in done.output:
        pytest.skip("this PyKokkos refuses such an array")
    assert done.status == 70 and "at strided.py:5: x[1] is between the elements of x" in done.output
