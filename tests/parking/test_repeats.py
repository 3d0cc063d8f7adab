"""A debug launch that repeats an earlier one costs no message, and the engine must still know it."""

import pytest
from backends import only_on
from driver import NO_DEBUGGER, PROGRAMS, is_alive, line_of, run, wait_until

REPEATS = PROGRAMS / "kokkos" / "repeats.py"
BUMP = line_of(REPEATS, "bump")
EMBEDDED = ("--runtime", "embedded")


def debug(start, *arguments, backend=None):
    options, more = (backend.options, backend.arguments) if backend else (EMBEDDED, ())
    return start(*options, REPEATS, *arguments, *more, env=NO_DEBUGGER)


def verdict(*arguments, options=()):
    done = run(*EMBEDDED, "--batch", "--check", "bounds", *options, REPEATS, *arguments, env=NO_DEBUGGER)
    return done.output.splitlines()[-1]


def test_a_stop_in_a_repeat_has_its_own_count_and_whole_stack(start, backend):
    pkdb = debug(start, "deep", backend=backend)
    pkdb.send(f"break {BUMP} if i == 5 and abs(v[i]) in (60, 100)")
    assert "iteration 5 of 8" in pkdb.send("continue")
    assert "= (61, 60)" in pkdb.send("print $launch, step")
    assert f"repeats.py:{line_of(REPEATS, 'early')}" in pkdb.send("bt")
    assert "iteration 5 of 8" in pkdb.send("continue")
    assert "= 101" in pkdb.send("print $launch")
    assert f"repeats.py:{line_of(REPEATS, 'descend')}" in (stack := pkdb.send("bt all"))
    assert stack.count(f"repeats.py:{line_of(REPEATS, 'deep')}") == 201
    assert "= 0\n" in pkdb.send("print levels")
    assert "sum 808.0" in pkdb.send("continue")


def test_launches_are_counted_beyond_the_ring(start):
    pkdb = debug(start, "long")
    pkdb.send(f"break {BUMP} if i == 0 and v[i] == 3050")
    pkdb.send("continue")
    assert " 3051\n" in pkdb.send("kernels")


@pytest.mark.parametrize(
    ("condition", "launch"),
    [("i == step - 92", 93), ("step > 70 and i == 0", 72), ("i == 0 and abs(v[i]) + $launch == 21", 11)],
)
def test_a_repeat_has_the_terms_of_its_own_moment(start, condition, launch):
    pkdb = debug(start)
    pkdb.send(f"break {BUMP} if {condition}")
    assert "iteration 0 of 8" in pkdb.send("continue")
    assert f"= {launch}\n" in pkdb.send("print $launch")


def test_what_is_changed_at_a_stop_holds_for_the_next_repeat(start):
    pkdb = debug(start, "long")
    pkdb.send(f"break {BUMP} if i == -1")
    pkdb.send(f"tbreak {line_of(REPEATS, 'repeated')}")
    pkdb.send("continue")
    pkdb.send("condition 1 i == 2 and v[i] % 1000 == 0")
    pkdb.send("ignore 1 1")
    assert "iteration 2 of 8" in pkdb.send("continue")
    assert "= 2001" in pkdb.send("print $launch")


def test_a_launch_of_another_size_is_no_repeat(start):
    pkdb = debug(start, "sizes")
    pkdb.send(f"break {BUMP} if i == 298")
    for size in (299, 300, 299):
        assert f"iteration 298 of {size}" in pkdb.send("continue")


def test_the_hang_timeout_stops_a_repeat_at_its_next_statement(start, backend):
    pkdb = debug(start, "spin", backend=backend)
    pkdb.send(f"break {BUMP} if i == -1")
    pkdb.send("set hang_timeout 1")
    assert "the hang timeout" in pkdb.send("continue")
    assert "= 101" in pkdb.send("print $launch")
    assert pkdb.prompt == backend.prompt


@only_on(runtime="embedded")
def test_ctrl_c_stops_a_repeat_at_its_next_statement(start, backend):
    pkdb = debug(start, "spin", backend=backend)
    pkdb.send(f"break {BUMP} if i == -1")
    pkdb.type("continue")
    pkdb.read_until("repeated\n")
    while (pkdb.interrupt(), pkdb.answer()) and pkdb.prompt != backend.prompt:  # It came before the launch.
        pkdb.type("continue")
    assert "= 101" in pkdb.send("print $launch")
    assert f"repeats.py:{line_of(REPEATS, 'stuck')}" in pkdb.send("bt")


@pytest.mark.parametrize(
    ("way", "launches"), [("long", 3100), ("sizes", 700), ("threads", 700), ("killed", 100)]
)
def test_every_repeat_is_in_the_verdict(way, launches):
    assert verdict(way) == f"pkdb: checked {launches} launches of 1 kernels; not checked: nothing"


def test_a_fork_finds_no_thread_of_pkdbs_and_the_launches_go_on():
    output = run(
        *EMBEDDED, "--batch", "--check", "bounds", REPEATS, "fork", env={"OMP_NUM_THREADS": "1"}
    ).output
    assert "new threads 0\n" in output and "checked 101 launches" in output


def test_the_bad_accesses_of_repeats_are_counted_though_the_program_is_killed(start):
    pkdb = start(*EMBEDDED, "--check", "bounds", REPEATS, "outside", "killed", env=NO_DEBUGGER)
    assert "Bounds check failed" in pkdb.send("continue")
    said = pkdb.send("continue") + pkdb.finish()[1]
    assert "checked 110 launches of 1 kernels; not checked: nothing; 19 more findings did not stop" in said


def test_a_repeat_that_the_program_ends_in_is_not_checked():
    assert verdict("spin", options=("--hang-timeout", "1")) == (
        "pkdb: checked 100 launches of 1 kernels; not checked: bump (1 launch: the program was ended in it)"
    )


def test_repeats_leave_alone_the_descriptors_that_a_program_has_reused(tmp_path):
    commands = [f"break {BUMP} if i == 0 and v[i] == 150", "continue"]
    output = run(*EMBEDDED, REPEATS, "close", commands=commands, cwd=tmp_path).output
    assert "written 0\nsum 1600.0\n" in output


def test_a_repeat_that_is_parked_ends_with_pkdb(start):
    pkdb = debug(start, "long")
    pkdb.send(f"break {BUMP} if v[i] >= 50")
    pkdb.send("continue")
    processes = pkdb.processes()
    pkdb.process.kill()
    wait_until(lambda: not any(map(is_alive, processes)), "its processes have ended")


def test_a_stop_in_a_repeat_names_its_own_module(start, with_torch):
    program = PROGRAMS / "kokkos" / "repeating_modules.py"
    pkdb = start(*EMBEDDED, program, env=with_torch)
    pkdb.send("break bump if i == 0 and v[i] in (6, 10)")
    for path in ("layers.2", "layers.0"):
        assert "breakpoint hit" in pkdb.send("continue")
        assert f"Module: {path} (Layer in Net)" in pkdb.send("whereami")
