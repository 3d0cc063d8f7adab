"""`verify`, `diverge` and captures with Triton."""

import sys

import pytest
from driver import EXAMPLES, PROGRAMS, line_of, run, run_command
from going_back import result_in

FOLDER = PROGRAMS / "triton"
NORM, LIBRARY, PROGRAM = (FOLDER / name for name in ("wrong_norm.py", "scalings.py", "with_library.py"))
SCALED = "y = [ 7.5 19.5 31.5 43.5 55.5 67.5]\n"


def at(marker):
    return f"wrong_norm.py:{line_of(NORM, marker)}"


def test_from_a_wrong_result_to_its_line(debug, env):
    kernel = debug("wrong_norm.py")
    kernel.send(f"until {line_of(NORM, 'deep')}")
    stop = kernel.send("verify Y = ln_ref(X)")
    assert "Y: 192 of 192 elements differ" in stop and "The worst element is Y[2, " in stop
    assert "layer_norm, program 2 of 4" in stop and stop.endswith("# store\n")
    assert kernel.send("history var").splitlines()[-1].startswith(f"line {line_of(NORM, 'variance')}: ")
    assert [kernel.move("back") for _ in range(3)] == ["", "variance", "unmasked"]
    assert f"First difference at {at('unmasked')}: d[48] is " in kernel.send("diverge masked_norm")
    assert kernel.holds("other[48:] == 0") and kernel.holds("other[:48] == d[:48]")
    assert "No difference from layer_norm [interpreter]" in kernel.send("diverge @interpreter")
    assert result_in(kernel.send("continue")) == result_in(run("--batch", NORM, env=env).output)


def test_the_interpreter_shows_tf32(debug):
    kernel = debug("wrong_norm.py")
    kernel.send(f"until {line_of(NORM, 'dot')}")
    stop = kernel.send("diverge @interpreter")
    assert f"First difference at {at('product')}: product[0, 0] is 1.0 vs 1.0004883\n" in stop
    assert "\n  project, program 0 of 1\n" in stop and "tf32" in stop


def test_a_librarys_launch_replays_without_it_and_without_a_gpu(debug, start, env, tmp_path):
    kernel = debug("with_library.py", kernels="scalings.py")
    kernel.send(f"until {line_of(PROGRAM, 'launch')}")
    assert "Saved the launch of scale in before.zip" in kernel.send("capture before.zip")
    kernel.stop_at("last", "program_id(0) == 1")
    assert "Saved the launch of scale in during.zip" in kernel.send("capture during.zip")
    assert SCALED in kernel.send("continue")

    assert run("replay", "before.zip", "--unpack", "plain", cwd=tmp_path).status == 0
    script = [sys.executable, "plain/launch.py", "interpreter"]
    assert run_command(script, cwd=tmp_path, env=env).output.endswith(SCALED)
    interpreted = start("replay", "during.zip", "--on", "interpreter", env=env)
    interpreted.send(f"tbreak scalings.py:{line_of(LIBRARY, 'value')}")
    assert interpreted.send("continue").endswith("# value\n")
    assert SCALED in interpreted.send("continue")
    replay = start("replay", "during.zip", env=env)
    replay.send(
        f"!sys = __import__('sys'); sys.path.append({str(FOLDER)!r}); import device"
    )  # the simulator's driver
    replay.send(f"break scalings.py:{line_of(LIBRARY, 'value')} if program_id(0) == 1")
    assert "scale, program 1 of 2" in replay.send("continue")
    assert SCALED in replay.send("continue")


@pytest.mark.gpu
def test_rewind_at_a_fault_stops_at_the_bad_access(start):
    pytest.importorskip("torch")
    pkdb = start("-c", "run", EXAMPLES / "bad_gather.py")
    assert "CUDA kernel fault" in pkdb.greeting
    assert "Bounds check failed at bad_gather.py:9" in pkdb.send("rewind")
    assert "not recorded" not in pkdb.send("locals")
    assert "still at its fault" in pkdb.send("quit")
