"""torch.compile at its default settings: real Inductor writes the kernels, and they run."""

import importlib.util
import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import simulated_gpu
from driver import NO_DEBUGGER, PROGRAMS, line_of, run, run_command

FOLDER = PROGRAMS / "pytorch"
COMPILED = FOLDER / "compiled.py"
CASES = "own", "lookup", "norm"


def at(marker, program=COMPILED):
    return f"{program.name}:{line_of(program, marker)}"


def results(output):
    return re.findall(rf"\b(?:{'|'.join(CASES)}) -?0x.*$", output, re.M)


def files_in(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(params=["simulated", pytest.param("gpu", marks=pytest.mark.gpu)])
def env(request, with_torch, tmp_path):
    device = simulated_gpu.environment() if request.param == "simulated" else {}
    quiet = {"PYTHONWARNINGS": "ignore", "TRITON_DEFAULT_FP_FUSION": "1", "OMP_NUM_THREADS": "1"}
    return NO_DEBUGGER | with_torch | device | quiet | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "inductor")}


@pytest.fixture
def program(tmp_path):
    """In a new place, whose lines pkdb's cache does not know."""
    shutil.copy(FOLDER / "simulated.py", tmp_path)
    return Path(shutil.copy(COMPILED, tmp_path))


def stop_in_each_kind_of_kernel(pkdb):
    for marker in ("in the helper", "places", "root"):
        pkdb.send(f"tbreak {line_of(COMPILED, marker)}")
    assert f"CUDA kernel breakpoint hit at {at('in the helper')}\n  shift, program" in pkdb.send("continue")
    assert pkdb.send("bt").startswith(
        f"#0 add_seven at {at('in the helper')}\n#1 shift at {at('own load')}\n"
    )
    assert pkdb.send("!bool((values == 2 * (128 * program_id(0) + np.arange(128))).all())") == "True\n"

    stop = pkdb.send("continue")
    assert f"CUDA kernel breakpoint hit at {at('places')}\n" in stop
    assert re.search(rf"-> tmp\d+ = .*\n   from {at('places')}: hidden = hidden \+ places", stop)
    assert re.match(rf"#0 triton_poi_\w+ at \w+\.py:\d+\n#1 embed at {at('places')}\n", pkdb.send("bt"))
    while "libdevice.tanh(" not in (step := pkdb.send("next")):
        assert f"from {at('places')}" in step
    assert re.findall(r"from (\S+):", step) == [at("tanh")]
    assert f"({line_of(COMPILED, 'tanh')})embed()" in pkdb.send("up")
    assert "torch.Size([8, 64])" in pkdb.send("p places.shape")

    assert f"CUDA kernel breakpoint hit at {at('root')}\n  triton_per_" in pkdb.send("continue")
    pkdb.send("continue")


def check_each_kind_of_kernel(program, env, report):
    """Returns the output. Nothing is found until the cases that have a bug."""
    bugs = "nan_norm", "own_overrun", "bad_lookup"
    commands = ["continue", "set check bounds", "continue", "skip", "quit"]
    result = run(
        "--check", "bounds,nan", "--report", report, program, *CASES, *bugs, commands=commands, env=env
    )
    written = json.loads(report.read_text())
    nan, overrun, index = (each["headline"] for each in written["diagnoses"])
    assert re.fullmatch(rf"NaN check failed at {at('root')}: tmp\d+\S* .*became nan", nan)
    assert overrun == f"Bounds check failed at {at('own store')}: y[256] is outside y (256 elements)"
    assert index == f"Bounds check failed at {at('places')}: index 8 is outside places (8 rows)"
    generated, own = written["diagnoses"][2]["groups"][0]["stack"][:2]
    assert generated["function"].startswith("triton_poi_") and own["line"] == line_of(program, "places")
    assert result.output.index("for debugging") > result.output.index(
        "\nnorm "
    )  # The lean variants have served.
    return result.output


@pytest.mark.timeout(900)
def test_stops_and_checks_with_a_warm_cache_which_is_left_alone(env, start, program, tmp_path):
    alone = run_command([sys.executable, program, *CASES], env=env)
    assert len(results(alone.output)) == len(CASES), alone.output
    before = files_in(tmp_path / "inductor")
    pkdb = start(program, *CASES, env=env)
    stop_in_each_kind_of_kernel(pkdb)
    assert results(pkdb.transcript) == results(alone.output)
    assert files_in(tmp_path / "inductor") == before
    assert results(check_each_kind_of_kernel(program, env, tmp_path / "report.json")) == results(alone.output)


@pytest.mark.timeout(900)
def test_kernels_from_workers_and_then_from_the_cache_after_lines_have_moved(env, start, program):
    for heading, cases, hits in [("", ["workers"], 0), ("", [], 1), ("# Another line.\n", [], 0)]:
        program.write_text(heading + COMPILED.read_text())
        pkdb = start(program, *cases, "lookup", env=env)
        pkdb.send(f"break {line_of(program, 'tanh')}")
        assert f"CUDA kernel breakpoint hit at {at('tanh', program)}\n" in pkdb.send("continue")
        if cases:  # The trials have not stopped.
            rows = pkdb.send("launches").splitlines()[1:]
            assert len(rows) == 2 and rows[0].endswith(" autotuning trials)") and "running" in rows[1]
        pkdb.send("delete 1")
        assert f"cache hits {hits}\n" in pkdb.send("continue")
        pkdb.finish()


def test_helion(env, start):
    folder = Path(sys.prefix) / "helion"
    if not folder.is_dir() and not importlib.util.find_spec("helion"):
        pytest.skip("Helion is not installed")
    program, path = (
        FOLDER / "with_helion.py",
        [env.get("PYTHONPATH", os.environ.get("PYTHONPATH")), str(folder)],
    )
    pkdb = start(program, "4", env=env | {"PYTHONPATH": os.pathsep.join(filter(None, path))})
    pkdb.send(f"tbreak {line_of(program, 'root')}")
    assert f"CUDA kernel breakpoint hit at {at('root', program)}\n" in pkdb.send("continue")
    assert f"\n#1 root_of_sum at {at('root', program)}\n" in pkdb.send("bt")
    assert pkdb.send("!total.tolist()") == "[64.0, 64.0]\n"
    assert f"from {at('store', program)}: out[rows] = root + 1" in pkdb.send("next")
    assert "result [9.0, 9.0, 9.0, 9.0]" in pkdb.send("continue")
