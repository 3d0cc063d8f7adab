"""A check changes no result: not by running, and not by what the user does at its stop, short of `skip`."""

from driver import PROGRAMS, run

OVERRUNS = PROGRAMS / "kokkos" / "overruns.py"


def test_no_store_is_lost_where_iterations_share_an_element(backend):
    program = PROGRAMS / "kokkos" / "shared_constant.py"
    done = run(*backend.options, "--batch", "--check", "bounds", program, *backend.arguments)
    assert done.status == 0 and "wrong elements 0\n" in done.output, done.output


def test_continue_makes_the_load_and_the_later_ones_are_counted(start, backend):
    pkdb = start(*backend.options, "--check", "bounds", OVERRUNS, "loads", *backend.arguments)
    assert "x[100] is outside x" in pkdb.send("continue")
    assert pkdb.send("continue").startswith("step 0 199.0\nstep 1 199.0\nstep 2 199.0\n")
    status, rest = pkdb.finish()
    assert status == 0
    assert rest.endswith("3 launches of 1 kernels; not checked: nothing; 2 more findings did not stop\n")


def test_every_later_store_is_made_and_a_batch_run_still_fails(backend):
    options = ("--batch", "--check", "bounds", "-c", "continue", "-c", "continue")
    done = run(*backend.options, *options, OVERRUNS, *backend.arguments)
    assert done.status == 70
    assert "sums 10.0 500.0\n" in done.output and done.output.endswith("; 490 more findings did not stop\n")


def test_skip_leaves_out_one_access_and_the_next_stops(start, backend):
    pkdb = start(*backend.options, "--check", "bounds", OVERRUNS, "loads", *backend.arguments)
    assert "works only at a kernel prompt" in pkdb.send("skip")
    pkdb.send("continue")
    stop = pkdb.send("skip")
    assert stop.startswith("step 0 -9801.0\n") and "x[100] is outside x" in stop
    pkdb.send("next")
    assert "nothing to skip" in pkdb.send("skip")
    assert pkdb.send("continue").startswith("step 1 199.0\nstep 2 199.0\n")
