"""Names, assignment, listings and interruption in the evaluator."""

import signal
from pathlib import Path

import numpy as np
import pytest
from evaluator import Evaluator, absent, cell, kernel_scope, view

TEAM = {"kind": "team", "league_rank": 3, "league_size": 8, "team_rank": 1, "team_size": 2}


@pytest.mark.parametrize(
    ("expression", "shown"),
    [
        ("n * n", str(2**60)),
        ("-7 // two, -7 % two", "(-4, 1)"),
        ("[k * two for k in range(two)]", "[0, 2]"),
        ("(lambda: sum(two for _ in 'ab'))()", "4"),
        ("math.sqrt(two * 2), np.float32(two)", "(2.0, 2.0)"),
        ("$launch, '$launch', f'{$launch}'", "(1, '$launch', '1')"),
        ("team.league_rank() * team.team_size()", "6"),
        ("self.x", "1.5"),
        ("dir()[:2], locals()['two'], type(team)", "(['later', 'n'], 2, <class 'TeamMember'>)"),
        ("self", "self(x=1.5, later=<not yet assigned>)"),
        ("later", "<not yet assigned>"),
        ("self.later", "<not yet assigned>"),
        ("later is None", "*** later is <not yet assigned>, so it cannot be used"),
        ("[1][later]", "*** later is <not yet assigned>, so it cannot be used"),
        ("two == 1 and later", "False"),
        ("self.y", "*** AttributeError: self has no field 'y' in this kernel"),
        ("nope", "*** NameError: name 'nope' is not defined"),
        ("two +", "*** SyntaxError: invalid syntax"),
        ("__import__('sys').exit(3)", "*** SystemExit: 3"),
        ("input()", "*** EOFError: EOF when reading a line"),
        ("list(range(200))", f"[{', '.join(map(str, range(128)))}, ...] (200 elements)"),
        ("'x' * 10**7", "*** the result is over 8 MiB of text; print a part of it"),
    ],
    ids=lambda text: text[:30],
)
def test_expressions(evaluator, expression, shown):
    names = {"n": np.int32(2**30), "two": 2, "team": TEAM, "self.x": 1.5, "self.later": absent()}
    assert evaluator.text(expression, kernel_scope(names | {"later": absent()})) == shown


def test_each_scope_has_its_own_result(evaluator):
    scopes = [kernel_scope({"j": j}) for j in (2, 0, absent())]
    reply = evaluator.request("evaluate", expression="4 // j > 1", scopes=scopes, style="truth")
    assert [result.get("truth") for result in reply["results"]] == [True, None, None]
    assert reply["results"][1]["error"].startswith("ZeroDivisionError")


def test_variables_are_listed_once_with_the_result_last(evaluator):
    matrix, long = np.zeros((2, 3), np.float32), np.arange(1000)
    scope = kernel_scope({"__return__": 2.5, "x": 1, "A": matrix, "v": long, "t": absent()})
    scope["variables"] += kernel_scope({"x": 7})["variables"]
    rows = evaluator.request("variables", scope=scope, print_elements=128)["variables"]
    assert [(row["name"], row["text"]) for row in rows] == [
        ("x", "7"),
        ("A", "<2 x 3 array of float32>"),
        ("v", "[0, 1, 2, 3, 4, 5, 6, 7, ...] (1000 elements)"),
        ("t", "<not yet assigned>"),
        ("__return__", "2.5"),
    ]


def test_completion(evaluator):
    array = np.zeros(2)
    scope = kernel_scope({"temp2": 1.0, "self.x": 1, "v": array})
    for text, matches in [("tem", ["temp2"]), ("self.", ["self.x"]), ("v.ext", ["v.extent"]), ("no.x", [])]:
        assert evaluator.request("complete", text=text, scope=scope)["matches"] == matches


class Kernel:
    def __init__(self):
        self.i, self.u, self.f = (
            np.array([5], np.int32),
            np.array([5], np.uint64),
            np.array([0.5], np.float32),
        )
        self.v, self.flags = np.arange(4, dtype=np.int16), np.zeros(2, bool)

    def scope(self):
        cells = {"i": cell(self.i), "self.u": cell(self.u), "f": cell(self.f), "j": 3, "later": absent()}
        return kernel_scope(cells | {"v": self.v, "flags": self.flags, "fixed": view(self.v, writable=False)})

    def state(self):
        return {name: array.tolist() for name, array in vars(self).items()}


@pytest.mark.parametrize(
    ("statement", "changes"),
    [
        ("i = -2**31", {"i": [-(2**31)]}),
        ("i += 2; f = i", {"i": [7], "f": [7.0]}),
        ("f: float = 0.1", {"f": [np.float32(0.1).item()]}),
        ("self.u = 2**64 - 1", {"u": [2**64 - 1]}),
        ("i, v[i] = 1, 9.0", {"i": [1], "v": [0, 9, 2, 3]}),
        ("v[0], v[-1] = v[-1], v[0]", {"v": [3, 1, 2, 0]}),
        ("v[::2] = [7, 8]", {"v": [7, 1, 8, 3]}),
        ("v[:] = v[::-1]", {"v": [3, 2, 1, 0]}),
        ("v[1:3] *= 10", {"v": [0, 10, 20, 3]}),
        ("v += v", {"v": [0, 2, 4, 6]}),
        ("v[v > 1] = -1", {"v": [0, 1, -1, -1]}),
        ("for k in range(1, 4): v[k] += v[k - 1]", {"v": [0, 1, 3, 6]}),
        ("flags[1] = True", {"flags": [False, True]}),
    ],
)
def test_assignment(evaluator, statement, changes):
    kernel = Kernel()
    assert evaluator.execute(statement, kernel.scope()) == ""
    assert kernel.state() == Kernel().state() | changes


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("i = 2**31", "2147483648 does not fit i, which is int32: the range is -2147483648 to 2147483647"),
        ("i = 2.5", "not a whole number"),
        ("i = math.nan", "not a whole number"),
        ("self.u = -1", "the range is 0 to"),
        ("f = 1e39", "out of range"),
        ("f = 10**400", "out of range"),
        ("f = 1j", "not a real number"),
        ("f = '1'", "not a real number"),
        ("f = None", "not a real number"),
        ("f = [1, 2]", "holds one float32"),
        ("flags[0] = 2", "the range is 0 to 1"),
        ("v += 32766", "32768 does not fit v"),
        ("v[:] = np.array([1, 2, 3, 70000])", "70000 does not fit v"),
        ("v[:2] = [1, 2, 3]", "cannot assign shape (3,) to shape (2,)"),
        ("i, v[9] = 1, 1", "IndexError"),
        ("v = [1, 2, 3, 4]", "use v[:] ="),
        ("np.asarray(v)[0] = 1", "read-only"),
        ("fixed[0] = 1", "fixed is read-only"),
        ("j = 1", "j is read-only"),
        ("later = 1", "later is <not yet assigned>"),
        ("i = later", "later is <not yet assigned>"),
        ("steps = 1", "steps is the host's"),
        ("i, history[0] = 1, 2", "history is the host's"),
        ("history.append(2)", "history is the host's"),
        ("kernel.v = 2", "kernel.v is the host's"),
    ],
)
def test_a_refused_assignment_changes_nothing(evaluator, statement, error):
    kernel, steps, history = Kernel(), 3, [1]
    evaluator.launch_from_here()
    shown = evaluator.execute(statement, kernel.scope())
    assert shown.startswith("*** ") and error in shown
    assert kernel.state() == Kernel().state()
    assert evaluator.text("steps, history", kernel.scope()) == repr((steps, history))


def test_scratch_variables_outlast_a_launch_but_its_arrays_do_not(evaluator):
    array = np.arange(3.0)
    scope = kernel_scope({"v": array})
    assert evaluator.execute("kept, alias = v.copy(), v[1:]; print('ok'); kept.sum()", scope) == "ok\n3.0\n"
    array += 1
    assert evaluator.text("v - kept, alias", scope) == "([1.0, 1.0, 1.0], [2.0, 3.0])"
    evaluator.launch_from_here()
    assert evaluator.text("kept[2]", scope) == "2.0"
    assert "belongs to an earlier launch" in evaluator.text("alias[0]", scope)


def test_unreadable_memory_is_an_error(evaluator):
    def refuse(address, size):
        raise OSError("cannot read memory")

    evaluator.read = refuse
    array = np.zeros(1)
    assert evaluator.text("v[0]", kernel_scope({"v": array})) == "*** cannot read memory"


def test_an_interrupt_ends_the_request_and_only_that(evaluator):
    def interrupt(address, size):
        evaluator.process.send_signal(signal.SIGINT)
        return bytes(size)

    array = np.zeros(1)
    scope = kernel_scope({"v": array})
    evaluator.read = interrupt
    assert evaluator.execute("while v[0] == 0: pass", scope) == "*** KeyboardInterrupt"
    endless = f"any(False for _ in iter(int, __import__('os').kill({evaluator.process.pid}, 2)))"
    assert evaluator.text(endless, scope) == "*** KeyboardInterrupt"
    assert evaluator.text("len(v)", scope) == "1"


def test_numpy_is_not_loaded_for_host_breakpoints_or_scalars():
    fresh = Evaluator()
    assert fresh.request("place", file=__file__, function="Kernel.scope", path=[])["kernel"] is False
    assert fresh.text("x + 1", kernel_scope({"x": 1.5})) == "2.5"
    assert "numpy" not in Path(f"/proc/{fresh.process.pid}/maps").read_text()
    assert fresh.close() == 0


def test_globals_that_are_out_of_reach(evaluator, tmp_path, monkeypatch):
    monkeypatch.setattr(evaluator, "can_copy", False)
    file = tmp_path / "hung.py"
    file.write_text("import numpy as xp, torch\nfrom math import sqrt\nN = 4\n")
    frame = {"file": str(file), "line": 3, "function": "<module>"}
    evaluator.request("context", frames=[frame], own_frames=1, has_run_on=False)
    shown = [evaluator.text(name, {"frame": 0}) for name in ("N", "torch", "xp.abs(-sqrt(4))", "M")]
    assert shown == [*["<out of reach: it is a core>"] * 2, "2.0", "*** NameError: name 'M' is not defined"]


def test_the_elements_of_a_hosts_array_can_be_assigned(evaluator):
    data = np.zeros(2)
    evaluator.launch_from_here()
    assert evaluator.execute("data[1] = 2; data += 1", {"frame": 0}) == ""
    assert data.tolist() == [1, 3]
    assert "data is the host's" in evaluator.execute("data = data + 1", {"frame": 0})
