"""What the host's variables decide about a condition before a launch."""

import itertools
import sys

import numpy as np
import pytest
from evaluator import kernel_scope
from hypothesis import given, settings
from hypothesis import strategies as st
from pkdb.agent import terms

KERNEL = frozenset({"j", "A", "self.x"})


def outcome(condition, launch=1):
    step, zero, sizes, data = 3, 0, [4, 8], np.arange(4.0)  # noqa: F841
    j = self = "hidden by the kernel's"  # noqa: F841
    return terms.test(condition, KERNEL, sys._getframe(), launch, {"LIMIT": 7, "step": 9000})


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


def test_terms_are_the_largest_host_parts_that_were_reached():
    found = outcome("step==3 and A[j, sizes[0]:][0] > data.sum() + $launch or data[j] or j in sizes", 4).terms
    assert found.keys() == {"step == 3", "sizes[0]", "data.sum() + $launch", "sizes"}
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
