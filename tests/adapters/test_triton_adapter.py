"""The Triton adapter, on Triton's real launch path. Without a GPU a stand-in driver takes the launches."""

import ast
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from pkdb import languages
from triton_tools import PKDB, TESTS, TRITONS, environment, lines, marked, run

FOLDER = TESTS / "programs/triton"
LAUNCHING = FOLDER / "launching.py"


@dataclass
class Outcome:
    output: list[str]
    launches: list[dict]
    notices: list[str]

    def of(self, kernel):
        return [launch for launch in self.launches if launch["kernel"] == kernel]


def under_adapter(script, env, breakpoints=()):
    done = run(sys.executable, FOLDER / "under_adapter.py", script, json.dumps(breakpoints), env=env)
    *output, result = done.stdout.splitlines()
    return Outcome(output, **json.loads(result))


def breakpoint_at(number, path, marker, condition=None):
    place = {"file": str(path), "line": marked(path, marker), "function": None}
    return {"id": number, **place, "condition": condition, "enabled": True, "kernel": True}


def arguments_of(launch):
    return {each["name"]: each["value"] for each in launch["arguments"]}


def host_of(launch):
    return [
        (frame["function"], frame["line"])
        for frame in launch["host"]
        if Path(frame["file"]).name != "under_adapter.py"
    ]


@pytest.fixture(scope="module", params=TRITONS)
def env(request, tmp_path_factory):
    return environment(tmp_path_factory.mktemp("adapter"), request.param)


@pytest.fixture(scope="module")
def outcome(env):
    breakpoints = [
        breakpoint_at(2, LAUNCHING, "in never"),
        breakpoint_at(3, LAUNCHING, "in copy", "$launch == 50"),
    ]
    return under_adapter(LAUNCHING, env, breakpoints)


def test_the_program_and_its_kernels_are_those_of_a_plain_run(env, outcome):
    cached = sorted(Path(env["TRITON_CACHE_DIR"]).iterdir())
    assert outcome.output == ["refused copy", "copy copy fill fill fill idle described None"]
    assert run(sys.executable, LAUNCHING, env=env).stdout.splitlines() == outcome.output
    assert sorted(Path(env["TRITON_CACHE_DIR"]).iterdir()) == cached


def test_a_launch_has_its_grid_arguments_and_the_users_stack(outcome):
    launch = outcome.of("copy")[0]
    assert (launch["file"], launch["device"], launch["space"]) == (str(LAUNCHING), "cuda", "CUDA")
    assert launch["policy"] == {"kind": "grid", "begin": [0, 0, 0], "end": [4, 2, 1]}
    assert host_of(launch) == [
        ("work", marked(LAUNCHING, "by grid")),
        ("<module>", marked(LAUNCHING, "call")),
    ]
    arguments = arguments_of(launch)
    assert list(arguments) == ["out", "source", "n", "BLOCK"]
    assert (arguments["source"]["shape"], arguments["n"]["text"], arguments["BLOCK"]["text"]) == (
        [8, 16],
        "100",
        "64",
    )


def test_the_library_is_a_cubin_with_its_ptx(env, outcome):
    done = lines(outcome.of("copy")[0]["library"], env=env)
    assert "#1 relay at util.py" in done.stdout
    assert done.stderr == ""


def test_every_way_to_launch_is_counted_and_ended(outcome):
    assert [(each["count"], each["policy"]["end"][0]) for each in outcome.of("copy")] == [
        (1, 4),
        (2, 9),
        (3, -1),
    ]
    assert host_of(outcome.of("copy")[1]) == [("<module>", marked(LAUNCHING, "compiled"))]
    assert len(outcome.of("idle")) == 1
    assert not any(launch["running"] for launch in outcome.launches)


def test_the_autotune_configuration(outcome):
    assert [launch["detail"] for launch in outcome.of("fill")] == [
        "autotune configuration BLOCK=32, num_warps=1, num_stages=3, while tuning",
        "autotune configuration BLOCK=64, num_warps=2, num_stages=3, while tuning",
        "autotune configuration BLOCK=32, num_warps=1, num_stages=3",
    ]
    assert host_of(outcome.of("fill")[-1]) == [("<module>", marked(LAUNCHING, "tuned"))]
    assert not outcome.of("idle")[0].get("detail")


def test_a_tensor_descriptor_shows_its_tensor(outcome):
    assert arguments_of(outcome.of("described")[0])["tiles"] == arguments_of(outcome.of("copy")[0])["source"]


def test_a_launch_that_cannot_hit_a_breakpoint_is_left_alone(outcome):
    assert outcome.notices == []


def test_a_triton_without_the_hook_runs_with_a_notice(tmp_path):
    (tmp_path / "triton/compiler").mkdir(parents=True)
    (tmp_path / "triton/__init__.py").touch()
    (tmp_path / "triton/compiler/compiler.py").write_text("class CompiledKernel: pass")
    (tmp_path / "job.py").write_text("import triton.compiler.compiler\nprint('ran')")
    outcome = under_adapter(tmp_path / "job.py", environment(tmp_path, str(tmp_path)))
    assert outcome.output == ["ran"]
    (notice,) = outcome.notices
    assert "cannot hook this version of triton.compiler.compiler" in notice


@pytest.mark.parametrize(
    ("header", "is_kernel"),
    [
        ("import triton\n@triton.jit", True),
        ("import triton as t\n@t.autotune([], key=[])\n@t.jit(debug=True)", True),
        ("from triton import jit as kernel\n@kernel", True),
        ("from triton.experimental import gluon as g\n@g.jit", True),
        ("from common import triton\n@triton.jit", True),
        ("import triton\nfast = triton.jit(f)", True),
        ("import triton\nfrom jax import jit\n@jit", False),
        ("import triton\n@triton.testing.perf_report([])", False),
    ],
)
def test_which_functions_are_kernel_code(header, is_kernel):
    found = languages.kernel_functions(ast.parse(f"{header}\ndef f(): pass\ndef host(): pass"))
    assert [function.name for function in found] == ["f"] * is_kernel


def test_under_the_interpreter_kernels_are_host_code(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    assert languages.kernel_functions(ast.parse(LAUNCHING.read_text())) == []


@pytest.mark.gpu
def test_pytorchs_ways_to_launch(tmp_path):
    script = FOLDER / "with_pytorch.py"
    outcome = under_adapter(script, environment(tmp_path))
    assert (outcome.output, outcome.notices) == (["8192.0 3.0"], [])
    generated = next(launch for launch in outcome.launches if launch["kernel"].startswith("triton_poi"))
    assert Path(generated["library"]).is_file()
    assert ("<module>", marked(script, "compiled")) in host_of(generated)
    assert arguments_of(generated)["in_ptr0"]["shape"] == [4096]
    plain, captured = outcome.of("bump")
    assert arguments_of(plain)["counter"]["space"] == "device"
    assert (captured["detail"], captured["kind"]) == ("captured into a CUDA graph", "captured")
    assert {each["kind"] for each in outcome.of("<CUDA graph replay>")} == {"replay"}
    assert [host_of(each)[-1] for each in outcome.of("<CUDA graph replay>")] == [
        ("<module>", marked(script, "replay"))
    ] * 2


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("script", "output"),
    [(TESTS.parent / "examples/softmax.py", "matches torch True\n"), (FOLDER / "two_waits.py", "224\n")],
)
def test_kernels_with_inline_records_run(tmp_path, script, output):
    assert run(*PKDB, "inline", script, env=environment(tmp_path)).stdout == output
