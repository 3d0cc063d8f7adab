"""What the host's variables decide about a condition before a launch."""

import itertools
import sys
import types

import numpy as np
import pytest
from evaluator import kernel_scope
from hypothesis import given, settings
from hypothesis import strategies as st
from pkdb.agent import host_names, terms

KERNEL = frozenset({"j", "A", "self.x"})


def outcome(condition, launch=1):
    step, zero, sizes, data = 3, 0, [4, 8], np.arange(4.0)  # noqa: F841
    j = self = "hidden by the kernel's"  # noqa: F841
    return terms.test(condition, KERNEL, [sys._getframe()], launch, {"LIMIT": 7, "step": 9000})


@pytest.mark.parametrize(
    ("condition", "can_hold"),
    [
        (None, True),
        ("step == 9000 and j == 5", False),
        ("j == 5 and step == 9000", False),
        ("step == 9000 or j == 5", True),
        ("not (step == 3 or j == 5)", False),
        ("j == 5 if step > LIMIT else False", False),
        ("j < step > LIMIT", False),
        ("$launch == 2 and self.x", False),
        ("'$launch' == '$' + 'launch' and $launch == 1", True),
        ("any(j > step for j in sizes) and np.isnan(data).any()", False),
        ("device_sum(A) > 0 and zero", False),
        ("zero and 1 / zero", False),
        ("1 / zero and zero", True),
        ("j == undefined and zero", True),
        ("data and zero", True),
        ("(step := j) and step == 9000", True),
        ("j ==", True),
    ],
)
def test_whether_a_condition_can_hold(condition, can_hold):
    assert outcome(condition).can_hold is can_hold


def test_the_agent_and_the_evaluator_mean_the_same_by_a_name(evaluator, monkeypatch):
    sources = {
        "script": "near = far = script = 'script'; min = 'script'; hidden = outer()",
        "outer": "own = first = last = script = 'outer module'\n"
        "def outer(): near = far = abs = 'outer'; return inner()",
        "inner": "own = far = 'inner module'\n"
        "def inner():\n near = 'inner'\n return look()\n far = abs = 'not yet assigned'",
    }
    kernel_file = {"own": "kernel", "first": "kernel", "far": "kernel"}
    monkeypatch.setitem(sys.modules, "k", module := types.ModuleType("k"))
    vars(module).update(kernel_file, __file__="/k.py")
    meant = {"near": "inner", "far": "outer", "abs": "outer", "script": "script", "min": "script"}
    meant |= {"own": "inner module", "first": "kernel", "last": "outer module"}
    checked = []

    def look():
        frames = list(map(sys._getframe, (1, 2, 3)))
        evaluator.launch_from(frames)
        for name, value in [*meant.items(), ("max.__name__", "max")]:
            assert evaluator.text(name, kernel_scope({"j": 0}, file="/k.py")) == repr(value)
            assert terms.test(f"{name} == {value!r} and j", KERNEL, frames, 1, kernel_file).can_hold
            assert not terms.test(f"{name} != {value!r} and j", KERNEL, frames, 1, kernel_file).can_hold
            checked.append(name)

    known = {"look": look}
    for name in ("inner", "outer", "script"):
        namespace = dict(known)
        exec(compile(sources[name], f"/{name}.py", "exec"), namespace)
        known = {name: namespace[name]}
    assert len(checked) == 9


def test_only_outer_frames_whose_code_has_the_name_are_read(monkeypatch):
    read = []
    monkeypatch.setattr(host_names, "read_locals", lambda frame: read.append(frame.f_code.co_name) or {})

    def launching():
        terms.test("wanted == 1 and j", KERNEL, list(map(sys._getframe, range(3))), 1)

    def between():
        launching()

    wanted = 0  # noqa: F841
    between()
    assert read == ["launching", "test_only_outer_frames_whose_code_has_the_name_are_read"]


def test_reading_a_frame_that_is_being_traced_leaves_its_variables():
    def trace(frame, _event, _argument):
        host_names.variables_of(frame, is_launching=False)
        return trace

    def work():
        total = 1
        total += 1
        return total

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        total = work()
    finally:
        sys.settrace(before)
    assert total == 2


def test_terms_are_the_largest_host_parts_that_were_reached():
    found = outcome("step==3 and A[j, sizes[0]:][0] > data.sum() + $launch or data[j] or j in sizes", 4).terms
    assert found.keys() == {"step == 3", "sizes[0]", "data.sum() + $launch", "sizes", "data"}
    assert found["data"] == {"kind": "host"}
    assert outcome("j or step or print('never')").terms.keys() == {"step"}


def test_a_terms_error_is_the_conditions(evaluator):
    condition = "j == 1 and j > sizes[5]"
    evaluator.launch_from_here(outcome(condition).terms)
    assert evaluator.evaluate(condition, kernel_scope({"j": 0}), "truth") == {"truth": False}
    assert (
        evaluator.text(condition, kernel_scope({"j": 1}), style="truth")
        == "*** IndexError: list index out of range"
    )


CONDITIONS = st.recursive(
    st.sampled_from(["j", "A", "step", "zero", "(1 / zero)", "(j + zero)", "(zero < j < step)"]),
    lambda part: st.builds(
        str.format,
        st.sampled_from(["({} and {})", "({} or {})", "(not {})", "({} if {} else {})", "({} == {})"]),
        part,
        part,
        part,
    ),
    max_leaves=9,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(CONDITIONS)
def test_a_skipped_launch_could_not_have_stopped(condition):
    if not outcome(condition).can_hold:
        for j, A in itertools.product((0, 1), repeat=2):
            assert not eval(condition, {"j": j, "A": A, "step": 3, "zero": 0})
