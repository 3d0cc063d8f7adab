"""Lazy arrays against NumPy itself."""

import ml_dtypes
import numpy as np
import pytest
from evaluator import kernel_scope, view
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=250)
DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", ">i4"),
    *("float16", "float32", "float64", "complex64", "complex128"),
    ml_dtypes.bfloat16,
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e5m2,
]


@st.composite
def strided(draw):
    """Distinct elements behind any mix of transposed, reversed and sparse axes."""
    shape = draw(arrays.array_shapes(max_dims=4, max_side=4))
    steps = [draw(st.sampled_from([1, 1, -1, 2, -3, 11])) for _ in shape]
    full = [extent * abs(step) for extent, step in zip(shape, steps, strict=True)]
    array = np.arange(np.prod(full), dtype=draw(st.sampled_from(["int32", "float64"]))).reshape(full)
    return array[tuple(slice(None, None, step) for step in steps)].transpose(
        draw(st.permutations(range(len(shape))))
    )


@st.composite
def subscripts(draw, shape):
    """Valid or not, of every kind that NumPy has."""
    index = st.integers(-4, 4)
    end = st.none() | st.integers(-5, 5)
    part = st.one_of(
        index,
        st.builds(slice, end, end, st.sampled_from([None, -1, 2])),
        st.sampled_from([None, ..., [0], [0, -1], [[0], [-1]], []]),
        st.lists(st.booleans(), min_size=shape[0], max_size=shape[0]),
    )
    return tuple(draw(st.lists(part, max_size=len(shape) + 1)))


def contents(expression):
    return f"(lambda r: (np.shape(r), np.asarray(r).ravel().tolist()))({expression})"


def expected(expression, **names):
    try:
        return repr(eval(contents(expression), {"np": np} | names))
    except IndexError:
        return "*** IndexError"


@SEEDED
@given(st.data(), st.sampled_from(["A", "(A * 2 + A)"]), st.sampled_from(["host", "device"]))
def test_any_subscript_of_any_layout(small_blocks, data, operand, space):
    array = data.draw(strided())
    expression = f"{operand}[{data.draw(subscripts(array.shape))!r}]"
    shown = small_blocks.text(contents(expression), kernel_scope({"A": view(array, space=space)}), limit=0)
    assert shown.partition(":")[0] == expected(expression, A=array)


@SEEDED
@given(st.data())
def test_any_assignment_to_any_layout(small_blocks, data):
    array = data.draw(strided())
    key = data.draw(subscripts(array.shape))
    before, reference = array.base.copy(), array.copy()
    try:
        values = -1 - np.arange(reference[key].size).reshape(reference[key].shape)
    except IndexError:
        assert "IndexError" in small_blocks.execute(f"A[{key!r}] = 1", kernel_scope({"A": array}))
        return
    reference[key] = values
    statement = f"A[{key!r}] = np.reshape({values.tolist()}, {values.shape})"
    assert small_blocks.execute(statement, kernel_scope({"A": array})) == ""
    assert array.tolist() == reference.tolist()
    assert (array.base != before).sum() == (reference < 0).sum()


@pytest.mark.parametrize(
    "expression",
    [
        *(
            f"A.{name}()"
            for name in ("sum", "min", "max", "any", "all", "mean", "argmin", "argmax", "nonzero")
        ),
        *(f"A.{name}(axis={axis})" for name in ("sum", "max", "all", "argmax") for axis in (0, -1)),
        "A.sum((0, 2), keepdims=True)",
        "A.std().__round__(9), A.var(ddof=1).__round__(9)",
        "A.mean(1)",
        "np.count_nonzero(A > 3), np.nanmax(A), np.nansum(A)",
        "np.isnan(A).any()",
        "np.argwhere(A == 7)",
        "A[A > 40]",
        "np.where(A > 3, A, -1)[1]",
        "np.allclose(A, A + 1e-12), np.array_equal(A, A + 1)",
        "abs(A - A[0])[2, 1]",
        "(A + np.arange(5)).T[1:3]",
        "A[0] @ A[0].T",
        "np.concatenate([A[0, 0], A[1, 1]])",
        "A.astype(np.int8).sum(), len(A), A.size, A.ndim, 7 in A, sum(A[0, 0])",
        "A.transpose(1, 0, 2).reshape(-1)[3:9]",
        "[row.sum() for row in A]",
        "np.sort(A[1, 1])",
    ],
)
@pytest.mark.parametrize("order", ["C", "F"])
def test_operations_in_blocks(small_blocks, expression, order):
    array = np.asarray((np.arange(60.0) * 7 % 60).reshape(3, 4, 5), order=order)
    expression = f"({expression})"
    shown = small_blocks.text(contents(expression), kernel_scope({"A": array}), limit=0)
    assert shown == expected(expression, A=array)


@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: str(np.dtype(dtype)))
def test_elements_of_every_dtype_are_pythons_numbers(evaluator, dtype):
    array = (np.arange(6).reshape(2, 3) * 1.1).astype(dtype)
    scope = kernel_scope({"A": array})
    element = array[1, 2].item()
    assert evaluator.evaluate("A[1][2]", scope) == {"text": repr(element), "type": type(element).__name__}
    assert evaluator.evaluate("A[:, 1]", scope) == {"text": repr(array[:, 1].tolist()), "type": "list"}
    assert evaluator.evaluate("A", scope)["type"] == "ndarray"
    assert evaluator.text("device_sum(A)", scope) == repr(sum(array.ravel().tolist()))
    assert evaluator.execute("A[0, 0] = 1", scope) == ""
    assert array[0, 0] == 1


def test_one_dimension_prints_as_a_list_and_computes_as_numpy(evaluator):
    v = np.arange(200) * 0.5
    scope = kernel_scope({"v": v})
    assert evaluator.evaluate("v[2:4] * 2", scope) == {"text": "[2.0, 3.0]", "type": "list"}
    assert evaluator.evaluate("v[0:4].sum()", scope) == {"text": "3.0", "type": "float"}
    assert evaluator.evaluate("np.isnan(v).any()", scope) == {"text": "False", "type": "bool"}
    assert evaluator.evaluate("np.array(v[:2])", scope) == {"text": "array([0. , 0.5])", "type": "ndarray"}
    assert evaluator.text("(v[:1], {'x': v[[3]]})", scope) == "([0.0], {'x': [1.5]})"
    assert evaluator.text("v", scope, limit=3) == "[0.0, 0.5, 1.0, ...] (200 elements)"
    assert evaluator.bytes_read == 24


def test_a_field_of_records(evaluator):
    records = np.array([(1, 0.5), (2, 1.5)], [("id", "i4"), ("mass", "f8")])
    assert evaluator.text("r['mass'], r[1]['id']", kernel_scope({"r": records})) == "([0.5, 1.5], 2)"


def test_a_matrix_shows_every_digit(evaluator):
    array = np.array([[0.1 + 0.2, 0.3], [1e-3, 1.0]])
    shown = evaluator.text("A", kernel_scope({"A": array}))
    assert eval(shown, {"array": np.array}).tolist() == array.tolist()


def test_a_huge_array_costs_what_is_shown(evaluator):
    """No memory stands behind it: each element holds its own number."""
    evaluator.read = lambda address, size: np.arange(address // 8, (address + size) // 8).tobytes()
    huge = view(np.zeros((1, 1), np.int64), address=0, shape=[32768, 16384], strides=[16384 * 8, 8])
    scope = kernel_scope({"A": huge})
    assert evaluator.text("A[30000][5]", scope) == str(30000 * 16384 + 5)
    assert evaluator.bytes_read == 8
    assert evaluator.text("(A * 2)[[0, -1], 1]", scope) == f"[2, {2 * (32767 * 16384 + 1)}]"
    assert evaluator.bytes_read == 16
    shown = evaluator.text("A", scope)
    assert shown.endswith(f"{2**29 - 1}]], shape=(32768, 16384))")
    assert len(evaluator.reads) == 1 and evaluator.bytes_read == 7 * 7 * 8
    assert evaluator.text("(A == 9).any()", scope) == "True"
    assert "4.0 GiB" in evaluator.text("np.sort(A)", scope)
    assert evaluator.reads == []


def test_device_reads_are_few(evaluator):
    array = np.arange(256.0 * 256).reshape(256, 256)
    scope = kernel_scope({"A": view(array, space="device")})
    assert evaluator.text("A[:, 3].sum()", scope) == repr(array[:, 3].sum().item())
    assert [len(ranges) for ranges in evaluator.reads] == [1]
    assert evaluator.text("sum(A[9][i] for i in range(256))", scope) == repr(array[9].sum().item())
    assert len(evaluator.reads) <= 10


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("v[3]", "IndexError: v[3] is out of bounds: v has 3 elements"),
        ("v[[0, -4]]", "IndexError: v[-4] is out of bounds: v has 3 elements"),
        ("A[1][7]", "IndexError: A[1][7] is out of bounds: A[1] has 3 elements"),
        ("A[1, 7]", "IndexError: A[1, 7] is out of bounds: axis 1 of A has 3 elements"),
        ("v[0, 0]", "IndexError: too many indices: v is 1-dimensional, but 2 were given"),
        ("v[2**70]", f"IndexError: v[{2**70}] is out of bounds"),
        ("v[1.0]", "IndexError: only integers"),
        ("A.extent(2)", "IndexError: A is 2-dimensional, so it has no extent(2)"),
        ("v.sort()", "ValueError: sort array is read-only"),
        ("np.add(v, 1, out=v)", "NumPy cannot write into the program's array"),
    ],
)
def test_errors_name_the_array(evaluator, expression, error):
    array = np.zeros((2, 3))
    assert evaluator.text(expression, kernel_scope({"A": array, "v": array[0]})).startswith("*** " + error)
