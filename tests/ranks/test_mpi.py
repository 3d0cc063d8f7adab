"""Jobs under real Open MPI."""

import signal

import numpy as np
import pytest
from driver import PROGRAMS, is_alive, line_of, run, wait_until

HALO = PROGRAMS / "ranks" / "halo.py"
PLAIN = PROGRAMS / "ranks" / "plain.py"
# Long enough that every rank that can stop does, however slow the machine.
PATIENT = ("-c", "set rank_wait 200")


def test_equal_answers_are_merged_and_a_step_moves_one_rank(start, mpirun):
    pkdb = start(*mpirun(4), *PATIENT, PLAIN)
    assert f"[0-3] > {PLAIN}(1)<module>()" in pkdb.greeting
    turn = line_of(PLAIN, "turn")
    pkdb.send(f"tbreak {turn}")
    assert f"[0-3] Deleted breakpoint 1 at {PLAIN}:{turn}\n> {PLAIN}({turn})" in pkdb.send("run")
    assert pkdb.send("all p parity") == "[0,2] 0\n[1,3] 1\n"
    assert pkdb.send("all print turn") == "[0-3] turn = 0\n  (type: int)\n"
    assert pkdb.send("rank 1-2 p 1 // (rank - 1)").startswith("[1] *** ZeroDivisionError")
    assert pkdb.send("rank 3").startswith(f"Current rank: 3\n> {PLAIN}({turn})")
    assert pkdb.send("next").startswith(f"[3] > {PLAIN}({turn - 1})")
    assert pkdb.send("p square") == "9\n"
    assert pkdb.send("ranks").startswith(
        f"[0-2] stopped in <module> at plain.py:{turn}\n[3] stopped in <module> at plain.py:{turn - 1}\n"
    )
    assert pkdb.send("rank 4") == "*** There is no rank 4; the ranks are 0-3\n"
    assert "is not a rank" in pkdb.send(f"break {turn} rank x")
    pkdb.send(f"break {turn} rank 0-1,3 if parity")
    assert "stop only on rank 0-1,3" in pkdb.send("break")
    assert f"[1,3] > {PLAIN}({turn})" in pkdb.send("continue")
    assert f"[0-3] > {PLAIN}(1)<module>()" in pkdb.send("restart")
    assert pkdb.finish() == (0, "\n")


def test_the_status_is_the_launchers(mpirun):
    assert run(*mpirun(2), *PATIENT, PLAIN, 3, commands=["continue", "continue"]).status == 3
    assert run(*mpirun(2), "--batch", PLAIN).status == 0


def test_kernel_breakpoint_on_one_rank_of_a_halo_exchange(start, mpirun):
    pkdb = start(*mpirun(4), *PATIENT, HALO)
    average, collective = line_of(HALO, "average"), line_of(HALO, "collective")
    pkdb.send(f"tbreak {average} rank 2 if i == 1")
    pkdb.send(f"tbreak {collective} rank 0-1,3")
    stop = pkdb.send("continue")
    assert f"OpenMP kernel breakpoint hit at halo.py:{average}" in stop
    assert stop.endswith("Current rank: 2\n") and pkdb.prompt == "(pkdb-omp) "
    assert pkdb.send("print old[0], total").startswith("old[0], total = (1.0, 3.0)")
    assert (
        f"[0-1,3] stopped in mass at halo.py:{collective}\n[2] stopped in OpenMP kernel smooth"
        in pkdb.send("ranks")
    )
    assert "[0-3] --Return--" in pkdb.send("continue")
    assert pkdb.finish()[0] == 0
    assert "mass 48.0" in pkdb.transcript


def test_ranks_that_wait_for_a_stopped_one_are_running_and_take_new_breakpoints(start, mpirun):
    pkdb = start(*mpirun(2), "-c", "set rank_wait 0", HALO)
    collective, exchange = line_of(HALO, "collective"), line_of(HALO, "exchange")
    pkdb.send(f"tbreak {collective} rank 1")
    assert "[0] running\n" in pkdb.send("continue")
    wait_until(lambda: f"[0] running in mass at halo.py:{collective}" in pkdb.send("ranks"), "rank 0 waits")
    assert "[0] *** This rank is running" in pkdb.send("all p own")
    pkdb.send("set rank_wait 200")
    pkdb.send(f"break {exchange}")
    assert f"[0-1] > {HALO}({exchange})" in pkdb.send("continue")


def test_why_on_a_deadlock_puts_the_rank_in_a_kernel_first(start, mpirun):
    pkdb = start(*mpirun(4), "--hang-timeout", 2, "-c", "set rank_wait 0", HALO, "stuck", terminal=True)
    collective = line_of(HALO, "collective")
    assert "[0-1,3] running\n" in pkdb.send("continue")
    wait_until(lambda: "[0-1,3] running in mass" in pkdb.send("ranks"), "the others wait")
    pkdb.send("set hang_timeout off")
    pkdb.type("continue")
    wait_until(lambda: pkdb.pid_of("--interpreter") is None, "the kernel runs again")
    pkdb.interrupt()
    pkdb.answer()
    why = pkdb.send("why")
    waiting = f"[0-1,3] running, blocked in a call from mass at halo.py:{collective}\n"
    assert why.startswith("4 ranks in 2 places:\n[2] OpenMP kernel hang in smooth\n")
    assert why.index("#0 smooth at halo.py:") < why.index(waiting)
    assert "-> return comm.allreduce(own)" in why
    assert "[0-3] step = 1" in pkdb.send("all print step")
    assert pkdb.send("!comm.rank, comm.Get_size()").endswith("(2, 4)\n")
    pkdb.send("gate[0] = 1")
    pkdb.send("set rank_wait 200")
    assert "[0-3] --Return--" in pkdb.send("continue")
    assert pkdb.finish()[0] == 0


def test_batch_diagnoses_a_hung_job(mpirun):
    result = run(*mpirun(3), "--batch", "--hang-timeout", 2, "-c", "set rank_wait 2", HALO, "stuck")
    assert result.status == 124
    assert "3 ranks in 2 places:\n[2] OpenMP kernel hang in smooth" in result.output
    assert "[0-1] running in mass" in result.output


def test_the_others_stay_debuggable_after_a_rank_has_died(start, mpirun):
    pkdb = start(*mpirun(3), *PATIENT, HALO, "dies")
    pkdb.send(f"break {line_of(HALO, 'smoothed')} if step == 1")
    stop = pkdb.send("continue")
    assert "[1] has died: killed by SIGKILL\n" in stop and f"[0,2] > {HALO}" in stop
    assert pkdb.send("all p step") == "[0,2] 1\n[1] *** This rank has ended: killed by SIGKILL\n"
    assert "mass" in pkdb.send("next")
    assert pkdb.finish()[0] == 0


def test_batch_names_the_rank_that_died_first(mpirun):
    result = run(*mpirun(3), "--batch", HALO, "dies")
    assert result.status == 128 + signal.SIGKILL
    assert result.output.partition(" has died: ")[0].endswith("[1]") and "***" not in result.output


@pytest.mark.parametrize("ending", ["quit", signal.SIGKILL])
def test_nothing_is_left_behind(start, mpirun, ending, tmp_path_factory):
    folder = tmp_path_factory.mktemp("t")
    pkdb = start(*mpirun(2), "-c", "set rank_wait 0", HALO, env={"TMPDIR": str(folder)})
    pkdb.send(f"break {line_of(HALO, 'average')} rank 1")
    assert "kernel breakpoint hit" in pkdb.send("continue")
    assert "^done" in pkdb.send("send thread-info")
    processes = pkdb.processes()
    assert any("gdb" in command.split()[0] for command in processes.values() if command)
    if ending == "quit":
        assert pkdb.send("quit") == "" and pkdb.process.wait() == 0
    else:
        pkdb.process.send_signal(ending)
    wait_until(lambda: not any(map(is_alive, processes)), "all have gone")
    assert not list(folder.glob(".pkdb*"))


@pytest.mark.parametrize("launched", [False, True])
def test_children_run_undisturbed(start, request, launched):
    program = PROGRAMS / "ranks" / "children.py"
    pkdb = start(*(request.getfixturevalue("mpirun")(2) if launched else ()), *PATIENT, program)
    pkdb.send(f"break {line_of(program, 'in a child')}")
    pkdb.send(f"break {line_of(program, 'done')}")
    assert "-> print(results)" in pkdb.send("continue")
    assert pkdb.send("all p results") == ("[0-1] " if launched else "") + "[[2, 4], [2, 4], 'None\\n']\n"


def test_each_rank_writes_a_file_of_its_own(start, mpirun, tmp_path):
    pkdb = start(*mpirun(3), *PATIENT, HALO)
    pkdb.send(f"tbreak {line_of(HALO, 'exchange')}")
    pkdb.send("continue")
    for command in ("all save cells u.npy", "rank 1-2 show cells 'a b.png'", "rank 2 save cells one.npy"):
        assert "***" not in pkdb.send(command)
    pkdb.send(f"tbreak {line_of(HALO, 'average')} rank 1")
    for line in ("commands", "save old old.npy", "end", "set rank_wait 1", "continue"):
        pkdb.send(line)
    assert [np.load(tmp_path / f"u.rank{rank}.npy")[0] for rank in range(3)] == [0, 1, 2]
    others = {path.name for path in tmp_path.iterdir() if not path.name.startswith("u.rank")}
    assert others == {"a b.rank1.png", "a b.rank2.png", "one.npy", "old.rank1.npy"}


def test_a_prompt_for_each_rank_is_refused_and_batch_is_not(mpirun):
    two = "mpirun", "--oversubscribe", "-n", 2
    refused = run(PLAIN, through=two)
    assert refused.status == 2 and f'pkdb --launcher "mpirun -n 2" {PLAIN}\n' in refused.output
    assert run("--batch", PLAIN, through=two).status == 0
    assert run(PLAIN, commands=["continue"], through=("mpirun", "-n", 1)).status == 0
