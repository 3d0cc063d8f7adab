"""Where host code stops, what can be done there, and what is traced on the way."""

import sys

import pytest

KERNEL = """
    import sys
    import pykokkos as pk
    @pk.workunit
    def add(i: int, acc: pk.Acc[float]):
        acc += i
    def hooks():
        watching = hasattr(sys, "monitoring") and sys.monitoring.get_events(sys.monitoring.DEBUGGER_ID) != 0
        return f"traced={sys.gettrace() is not None} monitored={watching}"
    def launch():
        total = pk.parallel_reduce(4, add)
        return total
    print(hooks())
    launch()
    def never():
        pass
"""


@pytest.mark.parametrize(
    ("typed", "host_breakpoint"),
    [("next", False), ("break 5", False), ("break 15 | disable 1", False), ("break 15", True)],
)
def test_only_a_host_breakpoint_leaves_a_hook(folder, typed, host_breakpoint):
    done = folder.debug(KERNEL, f"{typed} | continue | quit")
    monitored = host_breakpoint and sys.version_info >= (3, 12)
    assert f"traced={host_breakpoint and not monitored} monitored={monitored}" in done.stdout


def test_breakpoint_set_at_a_kernel_stop_applies_to_a_running_frame(folder):
    done = folder.debug(KERNEL, "break 5 | continue | break 11 | continue | p total | quit")
    assert "program.py(11)launch()\n-> return total\n(pkdb) 6.0\n" in done.stdout


def test_steps_never_show_the_framework(folder):
    done = folder.debug(
        KERNEL, "next | next | step | step | step | where | break 10 | continue | step | quit"
    )
    places = [line for line in done.stdout.splitlines() if ".py" in line]
    assert len(places) > 6
    assert [line for line in places if "program.py" not in line] == []
    assert "-> acc += i\n(pkdb-omp) " in done.stdout


@pytest.mark.parametrize("call", ["breakpoint()", "import pdb; pdb.set_trace()"])
def test_breakpoint_in_the_source(folder, call):
    done = folder.debug(
        f"def f(x):\n    {call}\n    return x\nprint(f(1))", "continue | x = 7 | continue | quit"
    )
    assert f"program.py({2 if sys.version_info >= (3, 13) else 3})f()" in done.stdout
    assert "(pkdb) 7\n" in done.stdout


def test_pdb_post_mortem_uses_this_prompt(folder):
    source = (
        "import pdb\ntry:\n    1 / 0\nexcept ZeroDivisionError:\n    pdb.post_mortem()\nprint('went', 'on')"
    )
    done = folder.debug(source, "continue | continue | quit")
    assert "-> 1 / 0\n(pkdb) went on\n" in done.stdout


def test_assignments_reach_every_frame(folder):
    done = folder.debug(
        """
        def outer():
            kept = shared = 1
            def bump():
                nonlocal shared
                shared += 10
            def inner(x):
                return x + shared
            print(inner(1), kept, shared)
        outer()
        """,
        "break 7 | continue | x = 100 | up | kept = 5 | bump() | down | where | continue | quit",
    )
    assert "111 5 11\n" in done.stdout


def test_eval(folder):
    typed = (
        "next | eval np.arange(3.0).sum() | eval 'a' * 2 | set print_elements 2 | eval [1, 2, 3] | eval nope"
    )
    done = folder.debug("import numpy as np\npass", typed)
    assert "np.arange(3.0).sum() = 3.0\n  (type: float)\n" in done.stdout
    assert "'a' * 2 = 'aa'\n  (type: str)\n" in done.stdout
    assert "[1, 2, 3] = [1, 2, ...]" in done.stdout
    assert "*** NameError: name 'nope' is not defined\n" in done.stdout


def test_locals(folder):
    done = folder.debug("def f(a):\n    b = [a]\n    pass\nf('x')", "break 3 | continue | locals | locals()")
    assert "(pkdb) a = 'x'\nb = ['x']\n(pkdb) {'a': 'x', 'b': ['x']}\n" in done.stdout


def test_display_of_an_array(folder):
    source = "import numpy as np\na = np.zeros(2)\na = a + 1\na = a + 0\npass"
    done = folder.debug(source, "until 3 | display a | next | next | quit")
    assert done.stdout.count("display a: array([1., 1.])  [old: array([0., 0.])]") == 1


def test_interact(folder):
    done = folder.debug(
        "x = 20\npass", "next | interact | for i in [1]: |   print(x + i) |  | exit() | p x + 2"
    )
    assert ">>> ... ... 21\n" in done.stdout
    assert "(pkdb) 22\n" in done.stdout


def test_failing_condition_stops_with_its_error(folder):
    done = folder.debug("x = 0\npass", "break 2 if 1 / x | continue | quit")
    assert "ZeroDivisionError" in done.stdout
    assert "program.py(2)<module>()\n" in done.stdout


def test_statement_whose_first_line_has_no_instruction(folder):
    done = folder.debug("x = 1\nif (\n    x\n):\n    pass\npass", "break 3 | continue | quit")
    assert done.stdout.count("> ") == 4
    assert "--Return--" not in done.stdout


def test_each_turn_of_a_one_line_loop_is_an_arrival(folder):
    done = folder.debug("i = 0\nwhile i < 9: i += 1\npass", "break 2 if i == 5 | continue | p i | quit")
    assert "(pkdb) 5\n" in done.stdout


def test_breakpoint_in_a_suspended_generator(folder):
    source = "def two():\n    yield 1\n    yield 2\ng = two()\nnext(g)\nnext(g)"
    done = folder.debug(source, "break 6 | continue | break 3 | continue | quit")
    assert "program.py(3)two()" in done.stdout


def test_breakpoint_near_the_recursion_limit(folder):
    source = """
        import sys
        def f(n):
            if n: return f(n - 1)
            return 1
        print(f(983), sys.getrecursionlimit())
    """
    assert "(pkdb) 1 1000\n" in folder.debug(source, "break 4 | continue | where | continue").stdout


def test_breakpoint_in_threads(folder):
    done = folder.debug(
        """
        from concurrent.futures import ThreadPoolExecutor
        def work(n):
            return n
        with ThreadPoolExecutor(3) as pool:
            print(list(pool.map(work, [1, 2, 3])))
        """,
        "break 3 | continue" + " | n *= 10 | continue" * 3,
    )
    assert "[10, 20, 30]" in done.stdout


def test_script_behind_a_symbolic_link(folder):
    (folder.path / "link.py").symlink_to(folder.write("import os; os.chdir('/')\npass", "real/program.py"))
    done = folder.pkdb("break 2 | continue | list | quit", "link.py")
    assert f"{folder.path}/real/program.py(2)<module>()" in done.stdout
    assert "  2 B->\tpass" in done.stdout


def test_breakpoint_under_pytest(folder):
    folder.write("def test_it():\n    x = 41\n    breakpoint()\n    assert x == 42", "test_it.py")
    done = folder.pkdb("continue | x += 1 | continue | continue", "-m", "pytest", "-q", "test_it.py")
    assert "1 passed" in done.stdout
    assert done.returncode == 0


def test_programs_signal_handlers_are_left_in_charge(folder):
    done = folder.debug(
        """
        import signal
        signal.signal(signal.SIGINT, lambda *_: print("its", "own"))
        signal.raise_signal(signal.SIGINT)
        """,
        "break 3 | continue | continue | continue",
    )
    assert "its own\n" in done.stdout
    assert "Program interrupted" not in done.stdout
