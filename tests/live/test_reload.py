"""reload: the program is edited while it is stopped."""

import shutil
import textwrap

import pytest
from driver import PROGRAMS, line_of
from pkdb.evaluate.relocation import relocate

PRINT = 'print("step", step, "gives", int(v[0]))  # print'


class Script:
    def __init__(self, path):
        self.path = path

    def edit(self, old, new):
        text = self.path.read_text()
        assert text.count(old) == 1
        self.path.write_text(text.replace(old, new))

    def line(self, marker):
        return line_of(self.path, marker)


@pytest.fixture
def script(tmp_path):
    return Script(shutil.copy(PROGRAMS / "live" / "steps.py", tmp_path / "steps.py"))


@pytest.fixture
def at_step_1(start, backend, script):
    """Stopped before the second launch."""
    stop = ("-c", f"break {script.line('launch')}, step > 0", "-c", "run")
    return start(*backend.options, *stop, script.path, *backend.arguments)


def test_an_edited_kernel_and_then_its_helper_run_on_the_same_data(at_step_1, script):
    pkdb = at_step_1
    assert pkdb.send("reload") == "Nothing to reload: no kernel has changed.\n"
    script.edit("old + amount(old)", "old + 10 * amount(old)")
    script.edit("range(4)", "range(5)")
    assert pkdb.send("reload").endswith(
        "Reloaded advance from steps.py.\n"
        f"The edit at steps.py:{script.line('launch') - 1} is not to a kernel, and needs a restart.\n"
    )
    assert "step 1 gives 11\n" in pkdb.send("continue")
    script.edit("return 1.0", "return 10.0")
    script.edit("acc += v[i]", "acc -= v[i]")
    assert "Reloaded amount from steps.py.\n" in pkdb.send("reload advance")
    assert "step 2 gives 111\n" in pkdb.send("continue")
    assert "total 211\n" in pkdb.send("continue")  # whose edit was not asked for


def test_breakpoints_move_with_their_statements_and_host_code_keeps_its_lines(at_step_1, script, backend):
    pkdb, launch, printing = at_step_1, script.line("launch"), script.line("print")
    pkdb.send(f"break {script.line('update')} if $launch == 2")
    script.edit("\n\n\n@pk.function", "\n\n# a remark\n\n\n@pk.function")
    script.edit("    old: float = v[i]\n", "    extra: float = 5.0\n    old: float = v[i] + extra\n")
    update = script.line("update")
    assert f"Breakpoint 2 moved to {script.path}:{update}\n" in pkdb.send("reload")
    stop = pkdb.send("continue")
    assert f"hit at steps.py:{update}\n" in stop
    assert "-> v[i] = old + amount(old)  # update\n" in stop
    assert "extra = 5.0" in pkdb.send("print extra")
    assert (
        pkdb.send("up")
        == f"> {script.path}({launch})<module>()\n-> pk.parallel_for(1, advance, v=v)  # launch\n"
    )
    pkdb.send(f"tbreak {printing}")
    assert pkdb.send("continue").endswith(f"({printing})<module>()\n-> {PRINT}\n")
    assert pkdb.send("p int(v[0])") == "7\n"


def test_a_broken_edit_leaves_the_old_kernel(at_step_1, script):
    pkdb = at_step_1
    script.edit("old + amount(old)", "old + amount(old")
    assert f"SyntaxError: '(' was never closed (steps.py, line {script.line('update')})" in pkdb.send(
        "reload"
    )
    assert "step 1 gives 2\n" in pkdb.send("continue")
    script.edit("amount(old", "amount(odl)")
    answer = pkdb.send("reload advance")
    assert f"steps.py:{script.line('update')}: " in answer
    assert "odl" in answer
    assert "Nothing is reloaded" in answer
    assert "No kernel named advnce" in pkdb.send("reload advnce")
    assert "step 2 gives 3\n" in pkdb.send("continue")
    script.edit("amount(odl)", "100")
    pkdb.send("reload")
    assert "step 3 gives 103\n" in pkdb.send("continue")


def test_a_new_parameter_is_refused_at_the_kernels_own_line(start, script):
    pkdb = start("--runtime", "embedded", "-c", f"tbreak {script.line('print')}", "-c", "run", script.path)
    script.edit("def advance(i: int, ", "def advance(i: int, rate: float, ")
    script.edit("old + amount(old)", "old + rate")
    decorator = script.path.read_text().partition("def advance")[0].count("\n")
    answer = pkdb.send("reload")
    assert f"steps.py:{decorator}: the edit does not fit the program's launches: " in answer
    assert "rate" in answer
    assert "step 1 gives 2\n" in pkdb.send("continue")


def test_a_broken_edit_of_a_kernel_that_has_never_run_is_undone_by_its_launch(start, backend, script):
    pkdb = start(*backend.options, script.path, *backend.arguments)  # nothing has been defined yet
    update = script.line("update")
    pkdb.send(f"tbreak {update}")
    script.edit("    old: float = v[i]\n", "    old: float = v[i]\n    old = nothing\n")
    assert "Reloaded advance" in pkdb.send("reload")
    answer = pkdb.send("run")
    assert "The reload is undone" in answer
    assert f"hit at steps.py:{update}\n" in answer
    assert "total 4\n" in pkdb.send("continue")


def test_a_new_kernel_can_be_swapped_in(at_step_1, script):
    pkdb = at_step_1
    new = "import math\n@pk.workunit\ndef leap(i: int, v: pk.View1D[float]):\n    v[i] += math.sqrt(49.0)\n"
    script.edit("gpu = ", new + "gpu = ")
    assert "Reloaded leap (new) from steps.py." in pkdb.send("reload")
    assert "v: 1 of 1 elements differ, first at [0]: 2.0 vs 8.0" in pkdb.send("compare leap")
    pkdb.send("hotswap advance leap")
    assert "step 1 gives 8\n" in pkdb.send("continue")


def test_at_a_kernel_prompt_it_applies_from_the_next_launch(start, script):
    pkdb = start("--runtime", "embedded", "-c", f"tbreak {script.line('update')}", "-c", "run", script.path)
    script.edit("return 1.0", "return 2.0 +")
    assert "SyntaxError" in pkdb.send("reload")
    script.edit("2.0 +", "2.0")
    assert "when it ends" in pkdb.send("reload")
    assert "Reloaded amount from steps.py.\nstep 0 gives 1\nstep 1 gives 3\n" in pkdb.send("continue")


def test_methods_closures_and_helpers_in_other_files_are_reloaded(start, tmp_path):
    helpers, main = Script(tmp_path / "helpers.py"), Script(tmp_path / "main.py")
    helpers.path.write_text("import pykokkos as pk\n@pk.function\ndef base() -> int:\n    return 1\n")
    text = """
        import pykokkos as pk
        from helpers import base as unit
        @pk.functor
        class Box:
            @pk.workunit
            def count(self, i: int, acc: pk.Acc[int]):
                acc += 10 * unit()
        def make():
            @pk.workunit
            def inner(i: int, acc: pk.Acc[int]):
                acc += 300
            return inner
        bound, made = Box().count, make()
        for _ in range(3):
            print([pk.parallel_reduce(1, each) for each in (bound, made, make())])  # launch
    """
    main.path.write_text(textwrap.dedent(text))
    pkdb = start("--runtime", "embedded", "-c", f"break {main.line('launch')}", "-c", "run", main.path)
    pkdb.send("clear 1")
    pkdb.send(f"break {main.line('launch') - 1}")
    assert "[10, 300, 300]" in pkdb.send("continue")
    helpers.edit("return 1", "return 2")
    main.edit("acc += 300", "acc += 400")
    assert pkdb.send("reload count") == "Reloaded base from helpers.py.\n"
    assert "[20, 300, 300]" in pkdb.send("continue")
    main.edit("10 * unit()", "11 * unit()")
    assert pkdb.send("reload") == "Reloaded Box.count, make.inner from main.py.\n"
    assert "[22, 400, 400]" in pkdb.send("continue")


@pytest.mark.stock
def test_a_workload_is_reloaded_and_its_launches_swapped(start, tmp_path):
    script = Script(tmp_path / "load.py")
    text = """
        import pykokkos as pk
        @pk.workload
        class Count:
            def __init__(self):
                self.total: float = 0
            @pk.main
            def run(self):
                self.total = pk.parallel_reduce(3, self.add)  # inner
            @pk.workunit
            def add_more(self, i: int, acc: pk.Acc[float]):
                acc += 100
            @pk.workunit
            def add(self, i: int, acc: pk.Acc[float]):
                acc += 1
        for _ in range(4):
            pk.execute(pk.ExecutionSpace.OpenMP, count := Count())
            print("total", count.total)  # print
    """
    script.path.write_text(textwrap.dedent(text))
    pkdb = start("-c", f"break {script.line('print')}", "-c", "run", script.path)
    script.edit("acc += 1\n", "acc += nothing\n")
    pkdb.send("reload")
    assert "The reload is undone" in pkdb.send("continue")
    script.edit("acc += nothing", "acc += 2")
    pkdb.send("reload")
    assert "total 3.0\n" in pkdb.send("continue")
    pkdb.send(f"hotswap add add_more {script.line('inner')}")
    assert "total 6.0\n" in pkdb.send("continue")
    assert "total 300.0\n" in pkdb.send("continue")


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ("x = 0; a = 1; b = a + 2; c = 3", "b = a + 2"),
        ("a = 1; x = 0; b = a + 20; y = 0; c = 3", "b = a + 20"),
        ("a = 1; c = 3", "c = 3"),
        ("b = a + 2; x = 0; a = 1; c = 3", "b = a + 2"),
        ("a = 1", "a = 1"),
    ],
)
def test_a_breakpoint_follows_its_statement(after, expected):
    def text(body):
        return "def k():\n" + "".join(f"    {each}\n" for each in body.split("; "))

    request = {"file": "k.py", "line": 3, "at_entry": False, "functions": [["k", 0]]}
    moved = relocate(request | {"before": text("a = 1; b = a + 2; c = 3"), "after": "\n" + text(after)})
    assert ("\n" + text(after)).splitlines()[moved["line"] - 1].strip() == expected
