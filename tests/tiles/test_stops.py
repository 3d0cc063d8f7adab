"""Breakpoints, conditions, steps and assignment in Triton kernels."""

import re
import sys

import pytest


def test_conditions_choose_the_program(debug):
    run = debug("run_kernels.py", "softmax", kernels="kernels.py")
    stop = run.stop_at("z", "12 > tl.max(x) > 7 and row % 4 == wanted - 8")
    assert stop.endswith("  softmax, program 5 of 12\n-> z = centre(x)  # z\n") and "slow" not in stop
    assert run.pkdb.prompt == "(pkdb-cuda) "
    assert run.value("row, n, BLOCK, tl.program_id(0), tl.num_programs(0)") == "(5, 100, 128, 5, 12)"
    assert run.value("total") == "total = <not yet assigned>"
    assert f"* softmax at {run.at('z')}: " in run.send("threads")
    assert "share its tiles" in run.send("thread 1")
    assert "no program 12: it runs from 0 to 11" in run.send("program 12")
    assert "out" in run.send("show out")
    assert "softmax is right" in run.send("continue")


def test_kernels_strides_and_outer_names(debug):
    run = debug("run_kernels.py", "softmax", "padded_softmax", kernels="kernels.py")
    run.stop_at("z", "name == 'padded_softmax' and row == 0")
    assert run.send("kernels softmax").splitlines()[1].split() == ["softmax", "Triton", "kernels.py:13", "2"]
    out, inp = run.send("args").splitlines()[:2]
    assert "strides" not in out and inp.endswith(", strides (128, 1) in elements")
    assert "padded_softmax is right" in run.send("continue")


def test_what_else_a_kernel_tests_itself(debug):
    run = debug("run_kernels.py", "softmax", kernels="kernels.py")
    parts = [
        *("row not in (0, 7)", "(row, n) != (8, 100)", "(0 < row < 10) & (-row // 2 < -2)"),
        *("tl.max(x, axis=0) > 10", "abs(-x[-29]) > 0", "np.isinf(x).any()", "not np.isnan(x).any()"),
    ]
    stop = run.stop_at("z", " and ".join(parts) + " and row != 6")
    assert "program 9 of 12" in stop and "slow" not in stop


def test_conditions_and_programs_chosen_at_a_stop(debug):
    run = debug("run_kernels.py", "long_softmax", kernels="kernels.py")
    run.stop_at("z", "row == 3")
    last = int(run.value("num_programs(0)")) - 1
    middle = last // 2
    stop = run.stop_at("total", f"n > 1 and {middle + 1} > row >= {middle}")
    assert f"program {middle} of" in stop and "slow" not in stop
    assert run.send(f"program {last - 1}").startswith(f"softmax, program {last - 1} of {last + 1}\n")
    assert run.holds(f"x[:100] == X[{last - 1}]")
    assert re.search(r"Program 3 has finished.*: break \d+ if program_id\(0\) == 3", run.send("program 3"))
    stop = run.stop_at("stored", f"row % {last + 1} == {last - 1}")
    assert f"program {last - 1} of" in stop and "which is slow" in stop
    assert "is right" in run.send("continue")


def test_assignment(debug):
    run = debug("run_kernels.py", "softmax", kernels="kernels.py")
    run.stop_at("z", "row == 3")
    for statement, reason in [
        ("cols[0] = 1", "lay the kernel out"),
        ("BLOCK = 64", "constexpr"),
        ("inp = 0", "assign to the elements"),
        ("x = 'text'", "does not fit"),
    ]:
        assert reason in run.send(statement)
    assert run.send("x[1:] = -np.inf") == run.send("before = x") == run.send("views = [x]") == ""
    assert run.move("step") == "top"
    assert run.value("float(values[0]), float(values[1])") == "(4.6875, -inf)"
    assert "earlier stop" in run.send("p views[0]") and run.holds("before == values")
    run.send("up")
    assert run.value("row") == "3" and "belongs to a caller" in run.send("x[0] = 1")
    assert run.move("next") == "e"
    assert run.move("until") == "total"
    assert run.move("next") == "stored"
    assert run.send("total = 4") == run.send("inp[0, 0] = 8") == ""
    assert run.send("next").startswith("--Return--\n")
    assert run.value("out[3, :2].tolist(), inp[0, 0]") == "([0.25, 0.0], 8.0)"
    assert "return result, soft(X)" in run.send("next")
    assert run.pkdb.prompt == "(pkdb) "


def test_steps_through_branches_loops_and_helpers(debug):
    run = debug("language.py", "flow")
    run.send(f"break {run.at('combined')}")
    stop = run.stop_at("first", "(program_id(0), n) in ((4, 5), (3, 6))")
    assert "cannot stop where Triton calls its function for each element" in stop and "slow" not in stop
    assert [run.move("next") for _ in range(5)][::2] == ["tested", "", "inner"]
    assert [run.move("step") for _ in range(6)] == ["added", "inner", "added", "inner", "outer", "inner"]
    assert run.value("i, total.tolist()") == "(1, [1.0, 1.0, 1.0, 1.0])"
    assert run.move(f"until {run.at('counted').partition(':')[2]}") == "counted"
    assert run.value("i") == "i = <out of scope>"
    assert [run.move("step") for _ in range(4)] == ["while", "called", "compared", "clipped"]
    assert run.send("return").splitlines()[1].endswith("clipped()->3")
    assert [run.move("next") for _ in range(4)] == ["while", "called", "while", "paired"]
    assert [run.move("step") for _ in range(2)] == ["first relay", "first load"]
    names = [line.split()[1] for line in run.send("bt").splitlines()]
    assert names == ["fetch", "relay", "flow", "run_flow", "<module>"]
    assert run.send("finish").startswith("fetch() returned array([0., 1., 2., 3.], dtype=float32)\n")
    assert [run.move("next") for _ in range(2)] == ["reduced", "stored"]
    assert run.value("pair[1], top, unused, LIMIT") == "(6, 16.0, None, 3)"
    assert "flow [1.0, 3.0, 7.0, 13.0, 23.0]" in run.send("continue")


@pytest.mark.skipif(
    sys.version_info >= (3, 14), reason="Triton 3.6 cannot compile an aggregate on Python 3.14"
)
def test_helpers_that_are_not_called_by_name(debug):
    run = debug("indirect.py")
    run.send(f"break {run.at('launch')}")
    run.send("continue")
    run.send(f"tbreak {run.at('unused')}")
    assert "Compiling" not in run.send("continue")
    # One in each launch, so that none has the others to thank for its debug variant.
    for marker in (
        *("returned", "in a dict", "in an attribute", "in a tuple", "disguised", "enclosed"),
        *("defined on the spot", "method", "operator"),
    ):
        run.stop_at(marker, "tl.max(x) == 63" if marker == "defined on the spot" else "")
        assert "# launch" in run.send("continue")
    run.send("clear 1")
    run.send(f"break {run.at('combined')}")
    rest = run.send("continue")
    assert rest.count("cannot stop where Triton calls its function for each element") == 1
    assert "total 2044.0" in rest


def test_every_type_of_value(debug):
    run = debug("language.py", "types")
    run.stop_at("typed")
    assert {
        "brain = array([ 1.5000000e+00, -2.0000000e+00,  3.0040553e+38,  0.0000000e+00], dtype=bfloat16)",
        "tiny = array([   0.5, -448. ,    2. ,    0. ], dtype=float8_e4m3fn)",
        "odd = array([False,  True, False,  True])",
        "cube = <2 x 2 x 4 array of float64>",
        "rows = (array([0, 1, 2, 3], dtype=int32), array([10, 11, 12, 13], dtype=int32))",
        "middle = rows[1] + 2",
    } <= set(run.send("locals").splitlines())
    assert run.value("wide[3], cube[1, 1, 3], tl.load(middle + 1)") == f"({3 << 40}, 1.5, 13)"
    assert run.send("scale = 2; order[:2] = [1, 0]; brain[0] = 4") == ""
    assert "types [-4.0, 8.0]" in run.send("continue")


def test_a_kernel_that_is_too_large_for_every_probe(debug):
    run = debug("language.py", "types")
    run.send("import pkdb.languages.triton.probing.variants as variants; variants._HEAVIEST = 0")
    assert "Only the lines with breakpoints have probes" in run.stop_at("indexed")
    assert run.value("wide[1]") == str(1 << 40)
    run.send(f"break {run.at('typed')}")
    assert "applies from the next launch" in (stop := run.send("next")) and "--Return--" in stop
    assert "types [1.5, -2.0]" in run.send("continue")


def test_a_variant_that_cannot_be_built_costs_one_line(debug):
    run = debug("language.py", "types")
    run.send("import os; os.environ['TRITON_ALWAYS_COMPILE'] = '1'")  # A kept trace has the real gates.
    run.send("from pkdb.languages.triton.probing import device as gates")
    run.send("gates._FENCE = gates.tl.constexpr('nonsense;')")
    run.send(f"break {run.at('typed')}")
    said = [line for line in run.send("continue").splitlines() if not line.startswith("Compiling")]
    assert said[0].startswith(
        f"pkdb: breakpoint 1 at {run.at('typed')} cannot stop in types: its debug variant cannot be built ("
    )
    assert said[1] == "types [1.5, -2.0]"


def test_a_variant_that_the_driver_refuses_costs_one_line(debug):
    run = debug("language.py", "types")
    run.send("from pkdb.languages.triton.probing.variants import Variant")
    run.send(
        "Variant.launch = lambda *_: exec('raise RuntimeError(\"Triton Error [CUDA]: too many blocks\")')"
    )
    run.send(f"break {run.at('typed')}")
    assert "too many blocks).\ntypes [1.5, -2.0]" in run.send("continue")


def test_tuning_threads_streams_and_graphs(debug):
    run = debug("language.py", "fill")
    run.stop_at("filled")
    assert run.value("$launch, VALUE") == "(1, 7)"
    block = run.value("BLOCK")
    assert f"chose {block}\n" in run.stop_at("filled")
    assert re.search(
        f"#1 backward at {run.at('in a thread')}.*The main thread.*<module>", run.send("bt"), re.S
    )
    stop = run.stop_at("filled", "num_programs(0) == 3 or $launch == 6")
    assert "cannot stop in fill: it runs in a CUDA graph" in stop and " of 6\n" in stop
    assert "filled 14.0" in run.send("continue")


def test_a_step_on_the_launch_enters_the_kernel(debug):
    run = debug("language.py", "fill")
    run.send(f"tbreak {run.at('in the loop')}")
    run.send("continue")
    # The heuristic is the user's code, and so is the simulated GPU's driver.
    assert any(run.move("step") == "filled" for _ in range(60))
    assert run.pkdb.prompt == "(pkdb-cuda) "
    assert "filled 14.0" in run.send("detach")


@pytest.mark.gpu
@pytest.mark.parametrize("env", [{"TRITON_DEFAULT_FP_FUSION": "1"}], ids=["gpu"])
def test_three_debuggers_step_at_once_on_one_gpu(debug):
    runs = [debug("language.py", "flow") for _ in range(3)]
    for run in runs:
        run.stop_at("first", "(program_id(0), n) == (4, 5)")
    for _ in range(30):
        for run in runs:
            run.pkdb.type("step")
        assert len({run.pkdb.answer() for run in runs}) == 1
    for run in runs:
        assert "flow [1.0, 3.0, 7.0, 13.0, 23.0]" in run.send("continue")
