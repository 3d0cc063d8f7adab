"""Memory from `empty` and its kin is marked for the init check, and the allocators stay what they were."""

import pytest
from driver import PROGRAMS, line_of, run

ALLOCATORS = PROGRAMS / "checks" / "allocators.py"


def test_numpy_marks_by_every_name_and_numba_still_knows_its_empty():
    pytest.importorskip("numba")
    output = run("--batch", "--check", "init", ALLOCATORS).output
    assert output.startswith("marked: empty imported hot complex like\n"), output


def test_pytorch_marks_and_its_compilers_still_know_its_empty(with_torch):
    output = run("--batch", "--check", "init", ALLOCATORS, "torch", env=with_torch).output
    assert "marked: empty like strided new mode\n" in output, output


def test_a_check_that_is_set_late_owns_up_to_earlier_allocations():
    pytest.importorskip("numba")
    commands = [f"break {line_of(ALLOCATORS, 'started')}", "continue", "set check init", "continue"]
    output = run(ALLOCATORS, commands=commands).output
    assert "marked: empty imported hot complex like\n" in output, output
    assert "not checked: whatever was allocated before the init check was set" in output
