"""The tuning check."""

import json
import re

from driver import EXAMPLES, PROGRAMS, line_of, run

FOLDER = PROGRAMS / "triton"
IN_PLACE = EXAMPLES / "bugs" / "triton_tuned_in_place.py"


def test_trials_that_change_an_argument_are_found_with_the_cure(env, tmp_path):
    options = ("--batch", "--check", "tuning", "--report", tmp_path / "report.json")
    done = run(*options, FOLDER / "run_example.py", IN_PLACE, env=env)
    assert done.status == 70, done.output
    place = f"{IN_PLACE.name}:{line_of(IN_PLACE, 'bug')}"
    assert f"Tuning check failed at {place}: the trials changed x\n" in done.output
    assert re.search(r"x\[0\] is \d+\.0, and would be 1\.0 with no trials", done.output)
    assert "restore_value=['x'], or reset_to_zero=['x']." in done.output
    (report,) = json.loads((tmp_path / "report.json").read_text())["diagnoses"]
    assert (report["reason"], report["kernel"]) == ("tuning", "add_bias")


def test_cured_kernels_pass_with_their_plain_results(env):
    program = (FOLDER / "tuned.py", "restored", "reset", "in_parts")
    done = run("--batch", "--check", "tuning", *program, env=env)
    verdict = "pkdb: checked 3 launches of 3 kernels; not checked: nothing\n"
    assert (done.status, done.output) == (0, run("--batch", *program, env=env).output + verdict)


def test_each_finding_gives_the_prompt_and_the_program_goes_on(debug):
    run = debug("tuned.py", "fixed_grid", "reset_a_running_total", options=("--check", "tuning"))
    stop = run.send("continue")
    assert "the configurations disagree about x\n" in stop
    assert re.search(r"x\[128\] is \S+ with autotune configuration BLOCK=32, ", stop)
    assert "72 of 200 elements differ" in stop
    assert run.send("p x.shape[0]").startswith("200")
    stop = run.send("continue")
    assert "the trials changed total\n" in stop and "Clear it yourself" in stop


def test_the_check_leaves_what_the_trials_have_left(simulated, start):
    """On the simulator, where the number of trials is fixed."""
    env, program = simulated(None), (FOLDER / "tuned.py", "in_place")
    pkdb = start("--check", "tuning", *program, env=env)
    assert "the trials changed x" in pkdb.send("continue")
    assert run("--batch", *program, env=env).output in pkdb.send("continue")
