"""What is particular to stock PyKokkos. Each kernel takes it some ten seconds, so there are few."""

import re
import shutil

import pytest
from driver import PROGRAMS, line_of, run, wait_until

pytestmark = pytest.mark.stock

WORKLOAD = PROGRAMS / "stock" / "workload.py"
ARGUMENTS = PROGRAMS / "stock" / "arguments.py"
TWO_KERNELS = PROGRAMS / "stock" / "two_kernels.py"


def test_a_workload_is_followed_from_main_to_its_callback(start):
    def at(marker):
        return line_of(WORKLOAD, marker)

    pkdb = start(WORKLOAD)
    pkdb.send(f"tbreak {at('first')}")
    pkdb.send(f"break {at('widen')} if i == 2 and $launch == 2")
    pkdb.send(f"break {at('callback')}")
    assert "# first" in pkdb.send("run")
    pkdb.send("next")
    assert f"workload.py({at('lambda')})<lambda>()" in pkdb.send("step")
    assert "widen, iteration 2 of 8" in pkdb.send("continue")
    assert pkdb.send("bt").splitlines() == [
        f"#0 widen at workload.py:{at('widen')}",
        f"#1 run at workload.py:{at('launch')}",
        f"#2 <module> at workload.py:{at('execute')}",
    ]
    assert "# method" in pkdb.send("step")
    pkdb.send("self.high = 106.5")
    pkdb.send("up")
    assert "span.low = 1.0" in pkdb.send("print span.low")
    pkdb.send("up")
    assert "= (1, [7, 6, 5])" in pkdb.send("print (turn, self.order[:3])")
    assert "# callback" in pkdb.send("continue")
    assert "total 196.0" in pkdb.send("continue")
    assert pkdb.finish()[0] == 0


@pytest.mark.parametrize("env", [{}, {"PK_FUSION": "naive"}], ids=["plain", "fused"])
def test_a_scalar_argument_can_be_assigned(env, tmp_path):
    commands = [f"break {line_of(ARGUMENTS, 'scale')} if i == 3", "run", "k = 5", "continue", "continue"]
    result = run(ARGUMENTS, commands=commands, env=env, cwd=tmp_path)
    assert result.output.count("scale, iteration 3 of 8") == 2
    assert "sum 19" in result.output
    assert result.status == 0


def test_builds_are_cached_by_content_and_misread_arrays_get_a_warning(tmp_path):
    script = tmp_path / 'a "quoted" é' / "arguments.py"
    script.parent.mkdir()
    script.write_text(ARGUMENTS.read_text())
    first = run("--batch", script, cwd=tmp_path)
    assert "sum 16" in first.output

    second = run("--batch", script, "misread", cwd=tmp_path)
    assert "Compiling" not in second.output
    # Since 2026 PyKokkos refuses it itself.
    assert len(re.findall("(?:v of scale|refused: numpy array) is not contiguous", second.output)) == 1
    assert second.output.count("v of scale is a bool array") == 1

    script.write_text(ARGUMENTS.read_text().replace("*=", "+="))
    edited = run("--batch", script, cwd=tmp_path)
    assert "Compiling scale" in edited.output
    assert "sum 32" in edited.output
    assert not [*tmp_path.rglob("pk_cpp"), *tmp_path.rglob(".pykokkos")]


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("v[i] = missing", "name 'missing' is not defined"),
        ("v[i] = 0 < i < 3", "Chaining comparisons not supported"),
        ("undeclared = 3", "was not declared"),
    ],
)
def test_a_kernel_that_does_not_compile_gets_one_message(statement, reason, tmp_path):
    script = tmp_path / "broken.py"
    script.write_text(ARGUMENTS.read_text().replace("v[i] *= k", statement))
    result = run("--batch", script, cwd=tmp_path)
    (message,) = [line for line in result.output.splitlines() if "cannot compile" in line]
    assert message.startswith(f"{script}:{line_of(ARGUMENTS, 'scale')}: ")
    assert reason in message
    assert result.status == 1


def test_builds_leave_each_other_alone(mpirun, tmp_path):
    options = {"env": {"PKDB_CACHE_DIR": str(tmp_path / "cache")}, "cwd": tmp_path}
    together = run(*mpirun(2), "--runtime", "stock", "--batch", TWO_KERNELS, "ranks", **options)
    assert "Compiling first" in together.output
    assert (together.status, together.output.count("sum 8.0")) == (0, 2)

    again = run("--batch", TWO_KERNELS, "crash", **options)
    assert "Compiling" not in again.output
    assert f"#0 first at two_kernels.py:{line_of(TWO_KERNELS, 'scatter')}\n" in again.output


def test_a_build_that_ctrl_c_has_cancelled_is_made_after_continue(start, tmp_path):
    script = shutil.copy(ARGUMENTS, tmp_path)  # a new path, so that it is compiled
    pkdb = start(script, terminal=True)
    pkdb.type("continue")
    wait_until(lambda: pkdb.pid_of("bindings.cpp"), "the kernel is being compiled")
    pkdb.interrupt()
    answer = pkdb.answer() + pkdb.send("continue")
    assert "cannot compile" not in answer
    assert "sum 16" in answer


def test_what_runs_as_python_does_not_pass_for_checked():
    result = run("--batch", "--check", "bounds", PROGRAMS / "stock" / "interpreted.py")
    assert "Fill is not checked: ExecutionSpace.Debug runs it as Python" in result.output
    assert result.status == 69
