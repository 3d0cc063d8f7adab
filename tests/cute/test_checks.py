"""Checks and watchpoints. A finding comes from a second run, but the results must be those of one."""

import importlib.util
import re

import pytest
from driver import PROGRAMS, line_of, run

OVERRUNS, NUMBERS, SAME_BITS, UNTESTED, QUACK = (
    PROGRAMS / "cute" / f"{name}.py"
    for name in ("overruns", "numbers_gone_bad", "same_bits", "untested", "quack_kernels")
)


def failure(check, program, marker, detail):
    return f"{check} check failed at {program.name}:{line_of(program, marker)}: {detail}\n"


def test_each_way_out_of_a_tensor(start, device):
    pkdb = start("--check", "bounds", OVERRUNS, env=device)
    said = pkdb.send("continue")
    assert failure("Bounds", OVERRUNS, "column", "table[2, 4] is outside table (6 x 4 elements)") in said
    assert "row_sums, iteration 2 of 6" in said
    assert "(2, 4, 38.0, 100.0)" in pkdb.send("print row, column, total, sums[2]")
    for command, results, marker, detail in [
        (
            "continue",
            "[106.0, 122.0, 150.0, 154.0,",
            "slice",
            "table[None, 4] is outside table (6 x 4 elements)",
        ),
        ("continue", "[0.0, 1.0, 2.0, 4.0,", "gap", "source[1] is between the elements of source"),
        ("continue", "[0.0, 1.0, 2.0, 3.0,", "atomic", "sums[6] is outside sums (6 elements)"),
        (
            "skip",
            "101.0, 101.0, 100.0, 100.0]",
            "shared",
            "pair reaches byte 48 of an allocation of 48 bytes",
        ),
        ("skip", "", "register", "registers[6] is outside registers (6 elements)"),
        ("skip", "staged [1.0, 1.0,", "either", "sums[6] is outside sums (6 elements)"),
        ("continue", "either [0.0,", "copy", "tiles[40] is outside tiles (40 elements)"),
    ]:
        said = pkdb.send(command)
        assert results in said and failure("Bounds", OVERRUNS, marker, detail) in said
    assert "The access is through mine." in said and "doubled 992.0" in pkdb.send("continue")
    assert "checked 7 launches of 7 kernels; not checked: nothing; 2 more findings" in pkdb.finish()[1]


def test_masked_accesses_and_unused_slices_pass_in_the_lean_variant(device):
    result = run("--batch", "--check", "bounds,nan", OVERRUNS, "mended", env=device)
    assert result.status == 0 and "for debugging" not in result.output
    assert "row_sums [106.0, 122.0, 138.0, 154.0," in result.output and "doubled 992.0" in result.output
    assert result.output.endswith("checked 7 launches of 7 kernels; not checked: nothing\n")


def test_a_stored_nan_stops_where_it_was_made(start, device):
    pkdb = start("--check", "nan", NUMBERS, env=device)
    said = pkdb.send("continue")
    assert (
        "masked 100.0 106.92" in said and failure("NaN", NUMBERS, "logarithm", "result[0] became nan") in said
    )
    assert f"#1 masked at {NUMBERS.name}:{line_of(NUMBERS, 'call')}" in pkdb.send("bt")
    assert "[-0.5, -0.5, -0.5, -0.5]" in pkdb.send("print x")
    for results, marker, detail, thread in [
        ("masked nan 105.6", "share", "share became nan", 21),
        ("summed nan 100.0", "loaded", "loaded nan from values[9]", 9),
        ("copied 1.0 1.0", "unnamed", "out[31] became nan", 31),
    ]:
        said = pkdb.send("continue")
        assert results in said and failure("NaN", NUMBERS, marker, detail) in said
        assert f"iteration {thread} of 32" in said
    assert "calls [5]" in pkdb.send("continue")


def test_a_launch_in_which_nothing_stops_gives_the_same_bits(device):
    def states(*options, **more):
        return re.search(r"states \[.*\]", run(*options, SAME_BITS, env=device, **more).output)[0]

    never = [f"break {line_of(SAME_BITS, 'mapped')} if state > 2", "continue"]
    assert states("--batch") == states("--batch", "--check", "bounds,nan") == states(commands=never)


def test_a_watchpoint(start, device):
    pkdb = start(SAME_BITS, env=device)
    pkdb.send(f"tbreak {line_of(SAME_BITS, 'compiled')}")
    pkdb.send("continue")
    name = "history._array" if "CUTE_DSL_LIBS" in device else "history"
    pkdb.send(f"watch {name}[2]")
    hit = f"Watchpoint hit at same_bits.py:{line_of(SAME_BITS, 'noted')}: {name}"
    assert f"{hit}[2, 0] 0.0 -> 0.3\n  logistic, iteration 2 of 4" in pkdb.send("continue")
    assert f"{hit}[2, 1] 0.0 -> 0.819" in pkdb.send("continue")
    assert f"{hit}[2, 0] 0.3 -> 0.578" in pkdb.send("continue")


@pytest.mark.parametrize(
    ("kernel", "marker", "why", "values"),
    [
        (
            "by_number",
            "by number",
            "is through a pointer that belongs to no tensor",
            "[2.0, 2.0, 2.0, 2.0, 1.0]",
        ),
        (
            "guarded_assembly",
            "guarded",
            "is in inline PTX that pkdb cannot follow",
            "[1.0, 0.0, 0.0, 0.0, 1.0]",
        ),
    ],
)
def test_an_access_that_is_not_tested_is_in_the_verdict(device, kernel, marker, why, values):
    result = run("--batch", "--check", "bounds", UNTESTED, kernel, env=device)
    assert result.status == 69 and f"values {values}" in result.output
    place = f"untested.py:{line_of(UNTESTED, marker)}"
    assert result.output.endswith(f"not checked: {kernel} (1 launch: the access at {place} {why})\n")


def test_inline_ptx_is_tested(device):
    result = run("--batch", "--check", "bounds", UNTESTED, "in_assembly", env=device)
    assert result.status == 70
    assert (
        failure("Bounds", UNTESTED, "assembly", "values[4] is outside values (4 elements)") in result.output
    )


def test_a_kernel_that_cannot_run_twice_stops_at_the_store(start, device):
    pkdb = start("--check", "nan", UNTESTED, "only_once", env=device)
    assert failure("NaN", UNTESTED, "root", "root became nan") in pkdb.send("continue")
    assert f"#0 only_once at untested.py:{line_of(UNTESTED, 'stored once')}" in pkdb.send("bt")
    assert "3.0, 1.0, nan, 1.0]" in pkdb.send("continue")


def test_quack_has_no_finding_and_the_same_results(device):
    if not all(map(importlib.util.find_spec, ("quack", "torch"))):
        pytest.skip("quack-kernels is not installed")
    with_torch = {"PYTHONPATH": device["PYTHONPATH"].split(":", 1)[1]} if "PYTHONPATH" in device else {}
    plain, checked = (
        run("--batch", *options, QUACK, env=device | with_torch)
        for options in ((), ("--check", "bounds,nan"))
    )
    assert checked.status == 0 and "checked 13 launches" in checked.output
    assert re.findall("digest .*", checked.output) == re.findall("digest .*", plain.output) != []
