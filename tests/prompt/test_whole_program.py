"""What a kernel stop knows of the program round it, where the scenario table cannot say."""

import json

import pytest
from driver import PROGRAMS, line_of, run

BACKWARD = PROGRAMS / "kokkos" / "torch_backward.py"
LAYERED, MODULES = (PROGRAMS / "kokkos" / name for name in ("layered.py", "torch_modules.py"))
EMBEDDED = ("--runtime", "embedded")
MOVED = """\
import numpy as np, pykokkos as pk
@pk.workunit
def fetch(i: int, v: pk.View1D[pk.int64]):
    v[1] = v[v[0]]
v = np.zeros(2, np.int64)
pk.parallel_for(1, fetch, v=v)
breakpoint()
for index in [0] * 3000 + [1 << 43]:
    v[0] = index
    pk.parallel_for(1, fetch, v=v)
"""


def test_args_shows_the_strides_of_an_array_that_is_not_contiguous(start):
    pkdb = start(*EMBEDDED, LAYERED, "turned")
    pkdb.send("break corners")
    pkdb.send("run")
    assert pkdb.send("args").splitlines()[1:] == [
        "whole = <3 x 4 array of float64>",
        "turned = <4 x 3 array of float64>, strides (1, 4) in elements",
    ]


def test_kernels_and_places_at_a_fault(start):
    pkdb = start(*EMBEDDED, LAYERED, "fault")
    assert "kernel fault" in pkdb.send("run")
    assert pkdb.send("kernels mali").splitlines()[1] == "normalise  PyKokkos  ops/norm.py:10  5"
    assert "could be any of ops/norm.py, spare/norm.py, wrappers/norm.py" in pkdb.send("break norm.py:5")
    assert "could be any of ops/norm.py:5, spare/norm.py:5" in pkdb.send("break twin")
    assert "Breakpoint set at line 6 of norm.py" in pkdb.send("break spare/norm.py:6")
    assert pkdb.send("print step").startswith("step = 3\n")


def test_a_kernel_is_where_a_reload_has_moved_it(start, tmp_path):
    program = tmp_path / "moved.py"
    program.write_text(MOVED)
    pkdb = start(*EMBEDDED, program)
    pkdb.send("run")
    program.write_text("\n\n" + MOVED)
    pkdb.send("reload")
    assert pkdb.send("kernels").splitlines()[1].split() == ["fetch", "PyKokkos", "moved.py:5", "1"]
    assert pkdb.send("break fetch") == f"Breakpoint 1 at {program}:6\n"


def test_launches_that_have_left_the_ring_uncounted_are_owned_up_to(start, tmp_path):
    (tmp_path / "moved.py").write_text(MOVED)
    pkdb = start(*EMBEDDED, tmp_path / "moved.py")
    pkdb.send("run")
    assert "kernel fault" in pkdb.send("continue")
    count, *rest = pkdb.send("kernels").splitlines()[1].split()[3:]
    assert 2048 < int(count) <= 3002 and rest == ["or", "more"]


def test_a_report_keeps_every_frame(tmp_path):
    options = ("--batch", "--check", "nan", "--report", "r.json", *EMBEDDED)
    assert "#2-9 in layers, threading\n" in run(*options, LAYERED, "thread", "nan", cwd=tmp_path).output
    stack = json.loads((tmp_path / "r.json").read_text())["diagnoses"][0]["groups"][0]["stack"]
    own = [frame["function"] for frame in stack if not frame.get("main_thread")]
    assert own[:7] == ["normalise", "launch", "apply", "call", "call", "call", "call"]
    assert (stack[-1]["line"], stack[-1]["main_thread"]) == (line_of(LAYERED, "nan"), True)


def test_whereami_names_the_running_module(start, with_torch):
    pkdb = start(*EMBEDDED, MODULES, env=with_torch)
    pkdb.send("break double if step == 1 and i == 0")
    for expected in [
        ["Module: model.layers.0.mlp (MLP in Net)"],
        ["Module: model.layers.1.mlp (MLP in Net)"],
        ["Module: head or tied (MLP in Net)"],
        ["Module: Net"],
        ["Module: Net"],  # its backward kernel
    ]:
        assert "breakpoint hit" in pkdb.send("continue")
        assert pkdb.send("whereami").splitlines()[3:] == expected
    assert "_engine_run_backward at graph.py" in pkdb.send("bt all")


def modules_at_stops(pkdb, count):
    named = []
    for _ in range(count):
        assert "breakpoint hit" in pkdb.send("continue")
        named.append("".join(pkdb.send("whereami").splitlines()[3:]).removeprefix("Module: "))
    return named


def in_net(*paths):
    return [f"{path} (MLP in Net)" for path in paths]


@pytest.mark.parametrize("case", ["plain", "other thread", "reentrant", "non-reentrant"])
def test_whereami_names_the_module_of_a_backward_kernel(start, case, with_torch):
    pkdb = start(*EMBEDDED, BACKWARD, case, env=with_torch)
    pkdb.send("break negate if i == 0")
    layers = [f"layers.{layer}.{name}" for layer in (1, 0) for name in ("shared", "mlp")]
    # Last, one that is outside every module, and one of a module that no longer exists.
    assert modules_at_stops(pkdb, 6) == [*in_net(*layers), "MLP", ""]
    pkdb.send("delete 1")
    assert "gradient [64.0, 64.0] freed True hooked False" in pkdb.send("continue")


@pytest.mark.parametrize("case", ["reentrant", "non-reentrant"])
def test_whereami_names_a_module_that_a_checkpoint_runs_again(start, case, with_torch):
    pkdb = start(*EMBEDDED, BACKWARD, case, env=with_torch)
    pkdb.send("break double if i == 0 and phase == 'backward'")
    again = [["Net", *in_net(f"layers.{layer}.mlp", f"layers.{layer}.shared")] for layer in (1, 0)]
    assert modules_at_stops(pkdb, 6) == again[0] + again[1]


def test_whereami_names_no_module_if_the_forward_pass_was_not_watched(start, with_torch):
    pkdb = start(*EMBEDDED, BACKWARD, "pause", env=with_torch)
    assert "hooked False" in pkdb.send("continue")
    pkdb.send("break negate if i == 0")
    assert modules_at_stops(pkdb, 6) == [""] * 6


def test_noting_modules_keeps_nothing_alive_and_leaves_torch_compile_alone(with_torch):
    outputs = [
        run(*EMBEDDED, *options, "--batch", BACKWARD, "compiled", env=with_torch).output
        for options in ((), ("-c", "break negate if phase == 'never'"))
    ]
    idle, attentive = (output[output.index("graphs") :] for output in outputs)
    assert "freed True hooked False" in idle
    assert attentive == idle.replace("hooked False", "hooked True")
