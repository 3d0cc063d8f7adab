"""What is new to a stop that does not freeze the program."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from backends import only_on
from driver import NO_DEBUGGER, PROGRAMS, line_of, wait_until

THREADS = PROGRAMS / "kokkos" / "other_threads.py"
ADD = line_of(THREADS, "add")


@only_on(runtime="embedded")  # Stock keeps the GIL through a launch.
def test_other_threads_run_on_and_do_not_stop_unseen(start, backend, tmp_path):
    pkdb = start(*backend.options, THREADS, *backend.arguments, env=NO_DEBUGGER)
    pkdb.send(f"break {ADD} if k == 0 and i == 0")
    assert "iteration 0 of 64" in pkdb.send("run")
    assert "= 458752.0" in pkdb.send("print float(large.sum())")
    (tmp_path / "go").touch()
    wait_until((tmp_path / "copying").exists, "the other thread has got there")
    wait_until(lambda: "large = None" in pkdb.send("print large"), "the array is seen to have gone")
    assert pkdb.send("!float(second.sum())") == "100.0\n"
    assert pkdb.send("v[0] = 50") == ""
    assert "iteration 0 of 1" in pkdb.send("continue")
    assert "sums 9650.0 101.0" in pkdb.send("continue")


@pytest.mark.gpu
def test_ten_programs_on_one_gpu_take_200_steps_each(start):
    programs = [start("--runtime=embedded", THREADS, "cuda", env=NO_DEBUGGER) for _ in range(10)]

    def stop(pkdb):
        pkdb.send(f"tbreak {ADD} if i == 5")
        assert "breakpoint hit" in pkdb.send("run")

    def step(pkdb):
        for _ in range(200):
            assert "count()" in pkdb.send("next")
        return pkdb.send("print k, float(v[i])")

    with ThreadPoolExecutor(len(programs)) as pool:
        list(pool.map(stop, programs))
        assert all("= (100, 100.0)" in each for each in pool.map(step, programs))
        assert all(
            "sums 9600.0 101.0" in each for each in pool.map(lambda one: one.send("continue"), programs)
        )
