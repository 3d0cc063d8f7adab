"""What the real prompt shows at a stop in a real kernel, against NumPy."""

import re
import runpy
import sys
import types

import numpy as np
import pytest
from backends import only_on
from driver import PROGRAMS, line_of

PROGRAM = PROGRAMS / "every_array.py"
FIRST, LAST = line_of(PROGRAM, "first"), line_of(PROGRAM, "last")

pytestmark = only_on(runtime="embedded")  # Stock PyKokkos ignores the strides of NumPy arrays.


@pytest.fixture
def arrays(monkeypatch):
    """The program's arrays, made here by its own function."""
    unused = types.SimpleNamespace(workunit=lambda function: function)
    monkeypatch.setitem(sys.modules, "pykokkos", unused)
    return runpy.run_path(str(PROGRAM))["make_arrays"](np)


@pytest.fixture
def stop_at(start, backend):

    def stop_at(place):
        pkdb = start(*backend.options, PROGRAM, *backend.arguments)
        answer = pkdb.send(f"break {place}") + pkdb.send("run")
        assert pkdb.prompt == backend.prompt
        return pkdb, answer

    return stop_at


def shown(pkdb, expression):
    """The value's text and type."""
    answer = pkdb.send(f"print {expression}")
    match = re.fullmatch(rf"{re.escape(expression)} = (.*?)(?:\n  \(type: (\w+)\))?\n", answer, re.S)
    assert match, answer
    return match[1], match[2]


def test_every_dtype_rank_and_stride(stop_at, arrays):
    pkdb, _ = stop_at(f"{FIRST} if i == 3")
    for name, array in arrays.items():
        assert shown(pkdb, f"{name}.shape, {name}.dtype.name")[0] == repr((array.shape, array.dtype.name))
        text, kind = shown(pkdb, name)
        if array.ndim == 1:
            assert (text, kind) == (repr(array.tolist()), "list")
        else:
            printed = eval(text, {"array": np.array, array.dtype.name: array.dtype})
            assert (printed.tolist(), printed.dtype, kind) == (array.tolist(), array.dtype, "ndarray")
        last = array[(-1,) * array.ndim].item()
        assert shown(pkdb, f"{name}[i]" + "[-1]" * (array.ndim - 1)) == (repr(last), type(last).__name__)
        assert shown(pkdb, f"{name}[::-2].T.tolist()")[0] == repr(array[::-2].T.tolist())
        assert shown(pkdb, f"{name}.max()")[0] == repr(array.max().item())
        assert shown(pkdb, f"arrays['{name}'].tolist()")[0] == repr(array.tolist())


def test_scalars_line_by_line(stop_at, arrays):
    """The kernel's body runs here as Python, on NumPy's arrays, and is compared before each statement."""
    steps = []

    def trace(frame, event, _):
        line = PROGRAM.read_text().splitlines()[frame.f_lineno - 1].strip()
        if event == "line" and frame.f_code.co_name == "visit":
            values = {name: frame.f_locals.get(name) for name in ("total", "count", "narrow")}
            steps.append((line, {name: np.array(value).item() for name, value in values.items()}))
        return trace if frame.f_code.co_name == "visit" else None

    visit, earlier = runpy.run_path(str(PROGRAM))["visit"], sys.gettrace()
    sys.settrace(trace)
    try:
        visit(2, np.zeros(4), **arrays)
    finally:
        sys.settrace(earlier)
    assert len(steps) == 11

    pkdb, answer = stop_at(f"{FIRST} if i == 2")
    for line, values in steps:
        assert answer.endswith(f"-> {line}\n")
        for name, value in values.items():
            assert shown(pkdb, name)[0] == ("<not yet assigned>" if value is None else repr(value))
        answer = pkdb.send("next")


def test_assignments_reach_the_programs_result(stop_at, arrays):
    pkdb, _ = stop_at(f"{LAST} if i == 1 and step == 2")
    assert "does not fit count" in pkdb.send("count = 2**31")
    assert "the host's" in pkdb.send("step = 0")
    assert "is out of bounds: axis 0 of sparse has 4 elements" in pkdb.send("sparse[4, 0] = 1")
    assert pkdb.send("total, count, narrow = 100, triple(2), 0.25") == ""
    assert pkdb.send("count += 1") == pkdb.send("sparse[:, 0] *= -1") == ""
    assert shown(pkdb, "total + count + narrow") == ("107.25", "float")
    out, column = re.search(r"step 2 (\[.*?\]) (\[.*?\])", pkdb.send("continue")).groups()
    assert (eval(out)[1], eval(column)) == (107.25, (-arrays["sparse"][:, 0]).tolist())


@pytest.mark.parametrize(
    ("condition", "stop", "slow"),
    [
        ("$launch == 2 and int8[i] // 100 == -1 and rank5[i][0][1][-1][0] == 10", "(1, 0)", False),
        ("step > 0 and np.isnan(float64[i]) and uint32[3] + 1 == 0", "(1, 1)", False),
        ("uint64[i] == uint64[3]", "(0, 3)", False),
        ("i > 1 and triple(rank2[i].sum()) == 180", "(0, 2)", True),
    ],
)
def test_conditions(stop_at, condition, stop, slow):
    pkdb, answer = stop_at(f"{LAST} if {condition}")
    assert shown(pkdb, "step, i")[0] == stop
    assert ("a kernel cannot compute" in answer) == slow


def test_a_condition_that_raises_stops_with_the_error(stop_at):
    pkdb, answer = stop_at(f"{LAST} if int16[i + 1] == 7")
    assert "IndexError: int16[4] is out of bounds: int16 has 4 elements" in answer
    assert shown(pkdb, "i")[0] == "3"


def test_a_condition_set_in_mid_launch_works_at_once(stop_at):
    pkdb, _ = stop_at(f"{FIRST} if i == 2")
    assert "is kernel code" in pkdb.send("print visit(0)")
    pkdb.send("wanted = sparse[2][1]")
    answer = pkdb.send(f"break {LAST} if count == wanted - 3") + pkdb.send("continue")
    assert shown(pkdb, "step, i, count - wanted")[0] == "(0, 2, -3)"
    assert "cannot compute" not in answer
