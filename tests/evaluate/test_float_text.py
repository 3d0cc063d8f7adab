"""The quick text of an array of floats against NumPy's own."""

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from pkdb.evaluate.float_text import float_text


def numpys(array, width=100):
    with np.printoptions(floatmode="unique", threshold=sys.maxsize, linewidth=width):
        return np.array2string(array, separator=", ", prefix="array(")


@st.composite
def float_arrays(draw):
    bits = draw(st.sampled_from([16, 32, 64]))
    special = st.sampled_from([0.0, -0.0, np.nan, np.inf, -np.inf, 0.5, -64.0])
    bounds = draw(
        st.sampled_from([{}, {"min_value": 1, "max_value": 512}, {"min_value": -8, "max_value": -1}])
    )
    shape = arrays.array_shapes(max_dims=4, max_side=5) | st.tuples(st.integers(1, 40))
    return draw(arrays.arrays(f"float{bits}", shape, elements=special | st.floats(width=bits, **bounds)))


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(float_arrays(), st.integers(10, 100), st.booleans())
def test_any_text_is_numpys(array, width, suppress):
    with np.printoptions(suppress=suppress):
        expected = numpys(array.T, width) if np.isfinite(array).any() else None
        assert float_text(array.T, "array(", width) == expected


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_usual_tiles_are_not_left_to_numpy(dtype):
    normal = np.random.default_rng(1).normal(size=(32, 64))
    masked = np.where(np.tri(32, 64), normal, -np.inf)
    for values in (normal, masked, abs(normal) + 1, normal.round(), normal * 0):
        assert float_text(values.astype(dtype), "array(", 100) == numpys(values.astype(dtype))


def test_every_power_of_two():
    for power in 2.0 ** np.arange(-149, 128):
        pair = np.array([power, 1e-9], np.float32)
        assert float_text(pair, "array(", 100) == numpys(pair)
