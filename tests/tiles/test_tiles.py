"""Whole tiles against NumPy at each statement, and a variant's results against the ordinary kernel's."""

import os
import re
import sys

import pytest
from driver import PROGRAMS, line_of, run
from triton_tools import TRITONS, environment
from triton_tools import run as run_command

FOLDER = PROGRAMS / "triton"


def results(output):
    return re.findall(r"(\w+) is (\w+) (\d+)", output)


def ordinary(env, *names):
    found = results(
        run_command(sys.executable, FOLDER / "run_kernels.py", *names, env=os.environ | env).stdout
    )
    assert [each[:2] for each in found] == [(name, "right") for name in names]
    return found


def walk(run, steps):
    """Each row is the marker of the next statement, if it has one, and what must hold before it."""
    for marker, claim in steps:
        assert run.move("next") == marker
        assert run.holds(claim), claim


def test_softmax(debug, env):
    run = debug("run_kernels.py", "softmax", "wide_softmax", kernels="kernels.py")
    run.stop_at("cols", "row == 7")
    walk(
        run,
        [
            ("x", "cols == np.arange(128)"),
            ("z", "x == np.r_[X[7], [-np.inf] * 28]"),
            ("e", "z == x - X[7].max()"),
            ("total", "np.isclose(e, np.exp(z))"),
            ("stored", "np.isclose(total, e.sum())"),
        ],
    )
    earlier = run.stop_at("total")
    assert results(earlier + run.send("continue")) == ordinary(env, "softmax", "wide_softmax")


def test_a_matrix_product(debug, env):
    run = debug("run_kernels.py", "matmul", kernels="kernels.py")
    stop = run.stop_at("left", "k == 32 and (program_id(0), program_id(1)) == (1, 0)")
    assert "matmul, program (1, 0) of (2, 2)" in stop
    assert f"The probes have turned off the software pipelining of the loop at {run.at('loop')};" in stop
    assert run.value("a_ptrs[1, :2]") == f"a + array([{65 * 96 + 32}, {65 * 96 + 33}])"
    walk(
        run,
        [
            ("", "(left == A[64:, 32:64]) & (left == tl.load(a_ptrs))"),
            ("dot", "right == B[32:64, :64]"),
            ("advanced", "acc == tl.dot(A[64:, :64], B[:64, :64])"),
        ],
    )
    assert run.move(f"until {line_of(run.kernels, 'written')}") == "written"
    assert run.holds("result == tl.dot(A[64:], B[:, :64])")
    assert results(run.send("continue")) == ordinary(env, "matmul")


def test_a_pipelined_loop_can_be_left_alone(debug, env):
    run = debug("run_kernels.py", "matmul", kernels="kernels.py")
    assert run.send("set pipelining on") == "pipelining: on\n"
    stop = run.stop_at("zeroed")
    assert f"Steps pass over the loop at {run.at('loop')}, whose software pipelining is kept." in stop
    assert "turned off" not in stop
    assert run.move("next") == "loop"
    run.send(f"break {run.at('dot')}")
    assert "applies to this loop from the next launch" in (step := run.send("next"))
    assert step.endswith("# rounded\n")
    assert run.holds("acc == tl.dot(A[rows], B[:, cols])")
    assert results(run.send("continue")) == ordinary(env, "matmul")


def test_attention(debug):
    run = debug("run_kernels.py", "attention", kernels="kernels.py")
    run.stop_at("scored", "keys[0] == 32 and tl.program_id(1) == 1")
    run.send("S = np.where(np.tri(64), tl.dot(q, np.transpose(every_k[1])) / 4, -np.inf)")
    assert run.holds("scores == S[:, 32:]") and run.holds("top == S[:, :32].max(1)")
    walk(
        run,
        [
            ("", "new_top == S.max(1)"),
            ("weighted", "np.isclose(p, np.exp(S - S.max(1)[:, None])[:, 32:])"),
            ("", "np.isclose(shrink, np.exp(top - new_top))"),
            ("", "np.isclose(total, np.exp(S - S.max(1)[:, None]).sum(1))"),
            ("", "v == every_v[1, 32:]"),
            ("attended", "np.isclose(acc / total[:, None], soft(S) @ every_v[1], atol=2e-3)"),
        ],
    )
    run.send("up")
    assert run.value("first") == "32" and run.holds("offsets[0] == 64 * 16 + 32 * 16 + np.arange(16)")
    assert "attention is right" in run.send("continue")


def test_a_tma_pipeline_in_gluon(debug, env):
    run = debug("run_kernels.py", "pipeline", kernels="gluon_kernels.py")
    run.stop_at("announced")
    assert run.value("ready") == "<mbarrier: phase 0, 1 of 1 arrivals, 16384 bytes outstanding>"
    assert run.value("a.shape, a.block_shape") == "((64, 192), (64, 64))"
    assert run.move("next") == "half issued"
    assert "<in flight: the copy from line" in run.value("a_tile")
    run.send("up")
    assert "<in flight" in run.value("a_ring") and run.value("ready[1].arrived") == "0"
    run.stop_at("landed", "step == 1")
    assert run.holds("(a_tile == A[:, 64:128]) & (a_ring[1] == a_tile) & (b_tile == B[64:128])")
    assert run.holds("acc == gl.dot(A[:, :64], B[:64])")
    assert "shared memory" in run.send("a_tile[0, 0] = 1")
    assert run.move("next") == "multiplying"
    assert "<in flight in an asynchronous MMA" in run.value("pending")
    run.send("next")
    assert run.holds("acc == gl.dot(A[:, :128], B[:128])")
    assert results(run.send("continue")) == ordinary(env, "pipeline")


def test_warp_specialisation_and_layouts_in_gluon(debug, env):
    run = debug("run_kernels.py", "specialised", "portable", kernels="gluon_kernels.py")
    run.stop_at("handed over", "turn == 1")
    assert run.holds("(piece == X[1]) & (buffer == X[1])")
    assert f"Worker 1:\n* produce at {run.at('handed over')}" in run.send("threads")
    assert run.move("up") == "split" and run.value("rounds") == "rounds = <in another partition>"
    run.send("down")
    assert [run.move("step") for _ in range(3)] == ["", "", "loaded"]
    run.stop_at("summed")
    assert run.holds("total == X.sum(0)")
    assert run.move("next") == "joined"
    earlier = run.stop_at("turned")
    assert run.holds("(tile == X) & (swizzled == X) & (turned == X.T)")
    assert results(earlier + run.send("continue")) == ordinary(env, "specialised", "portable")


def test_the_newest_triton(newest):
    """Its variants are built for sm_90, stop, and give the right results."""
    markers = [("kernels.py", each) for each in ("z", "dot", "scored")] + [("gluon_kernels.py", "landed")]
    breaks = [f"tbreak {FOLDER / file}:{line_of(FOLDER / file, marker)}" for file, marker in markers]
    names = ["softmax", "matmul", "attention", "pipeline"]
    done = run(FOLDER / "run_kernels.py", *names, commands=[*breaks, *["continue"] * 6], env=newest)
    assert done.output.count("CUDA kernel breakpoint hit") == 4, done.output
    assert [each[:2] for each in results(done.output)] == [(name, "right") for name in names]


def built_for_amd(env):
    built = run_command(sys.executable, FOLDER / "build_for_amd.py", env=env).stdout.splitlines()
    return built == [f"{name} can park" for name in ("softmax", "matmul", "attention", "portable")]


@pytest.mark.parametrize("triton", TRITONS[:1])
def test_variants_compile_for_gfx942(triton, tmp_path):
    assert built_for_amd(environment(tmp_path, triton))


def test_variants_compile_for_gfx942_on_the_newest_triton(newest):
    assert built_for_amd(newest)
