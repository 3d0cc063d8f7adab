"""Compiled conditions against Python itself: the tree, the compiler and the kernel's interpreter."""

import json
import math
import random
import re
import subprocess
import sys
import warnings
from pathlib import Path
from typing import get_args

import integer_expressions as generated
import numpy as np
import pytest
from evaluator import kernel_scope
from hypothesis import given, settings
from hypothesis import strategies as st
from pkdb.agent import terms
from pkdb.languages.cute.table import ARITHMETIC as CUTE
from pkdb.languages.pykokkos.arithmetic import EMBEDDED, STOCK
from pkdb.languages.triton.arithmetic import ARITHMETIC as TRITON
from pkdb.protocol.evaluator import Operation

HERE = Path(__file__).parent
UNSURE = "unsure"
TYPES = ["", *"bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64".split()]  # noqa: SIM905
SCALAR, VIEW, TEAM = 1, 2, 4


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    program = tmp_path_factory.mktemp("conditions") / "runner"
    flags = ["-std=c++20", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
    source = HERE / "condition_runner.cpp"
    subprocess.run(["g++", *flags, "-I", HERE.parents[1] / "src", source, "-o", program], check=True)
    environment = {"ASAN_OPTIONS": "detect_leaks=0"}
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as process:
        yield process
    assert process.returncode == 0


def slot(number, value):
    if isinstance(value, tuple):
        return [number, TEAM, 0, 8, [], [], 0, list(np.array(value).tobytes())]
    array = np.asarray(value)
    owner = array if array.base is None else array.base
    strides = [stride // array.itemsize for stride in array.strides]
    kind, offset = VIEW if array.ndim else SCALAR, array.ctypes.data - owner.ctypes.data
    return [
        number,
        kind,
        TYPES.index(array.dtype.name),
        array.itemsize,
        array.shape,
        strides,
        offset,
        list(owner.tobytes()),
    ]


def compile_condition(evaluator, condition, names, rules=None, dtypes=None):
    """Without `rules` it has Python's arithmetic, which is the interpreter's own."""
    scope = kernel_scope({}, arithmetic=rules) if rules else kernel_scope({})
    return evaluator.request(
        "condition",
        expression=condition,
        scope=scope,
        kernel_names=names,
        numbered_names=names,
        dtypes=dtypes or {},
    )


def run(evaluator, runner, condition, frames, rules=None, dtypes=None, **more):
    """The verdict in each frame, and the obstacle. A variable that is None is not yet assigned."""
    words = set(re.findall(r"\w+", condition))
    names = [name for name in frames[0] if name.partition(".")[0] in words]
    compiled = compile_condition(evaluator, condition, names, rules, dtypes)
    code = [(get_args(Operation).index(each.pop("operation")), *each.values()) for each in compiled["code"]]
    slots = [
        [slot(n, frame[name]) for n, name in enumerate(names) if frame[name] is not None] for frame in frames
    ]
    runner.stdin.write(json.dumps({"code": code, "frames": slots} | more).encode() + b"\n")
    runner.stdin.flush()
    verdicts = json.loads(runner.stdout.readline())
    return verdicts if more else [(False, True, UNSURE)[v] for v in verdicts], compiled["obstacle"]


INTS = [0, 1, -1, 2, 3, -7, 5, 62, 63, 64, 2**31, 2**53, 2**53 + 1, 3037000500, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [
    0.0,
    -0.0,
    0.5,
    1.0,
    -1.5,
    2.0,
    2.5,
    0.1,
    -7.0,
    3.0,
    2.0**53,
    2.0**63,
    1e308,
    5e-324,
    math.inf,
    -math.inf,
    math.nan,
]
MATRIX = (np.arange(24, dtype=np.float32).reshape(4, 6) / 3)[::-1, ::2]
VECTOR = np.array([2, -1, 0, 1], np.int8)


def random_frames(seed, count):
    pick = random.Random(seed)

    def frame(wild):
        ints, floats = (INTS, FLOATS) if wild else (range(-4, 5), [*FLOATS[:10], pick.uniform(-9, 9)])
        return {
            **{
                "i": np.int64(pick.choice(ints)),
                "j": np.int64(pick.choice(ints)),
                "b": np.bool_(pick.random() < 0.5),
            },
            **{"x": np.float64(pick.choice(floats)), "y": np.float64(pick.choice(floats))},
            **{
                "u": np.uint64(pick.choice(ints) % 2**64 if wild else 3),
                "f": np.float32(pick.choice(FLOATS[:10])),
            },
            **{"A": MATRIX, "v": VECTOR},
        }

    return [frame(wild=number % 2) for number in range(count)]


def python_value(expression, frame):
    """What `print` should give, worked out with lists and Python's numbers. Raises what Python raises."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return eval(
            expression, {"np": np, "math": math} | {name: value.tolist() for name, value in frame.items()}
        )


def formatted(templates, *parts):
    return st.builds(lambda template, *texts: template.format(*texts), st.sampled_from(templates), *parts)


FUNCTIONS = ["isnan", "isinf", "isfinite", "sqrt", "exp", "log", "floor", "ceil", "trunc"]
UNARY = [
    *(f"({op} {{}})" for op in ("-", "+", "~", "not")),
    *(f"{name}({{}})" for name in ("abs", "int", "float", "bool", "round", "math.fabs", "np.abs", "np.rint")),
    *(f"{module}.{name}({{}})" for module in ("math", "np") for name in FUNCTIONS),
    *("v[{}]", "(4, 2.5, True)[{}]", "({} in (1, 2.5, -7))", "(int({}) not in range(7, -9, -2))"),
    *(f"({{}} {op})" for op in ("** 2", "** 3", "** 0.5", "** -1", "** 2.0", "<< 3", "<< 61")),
    *("(2 ** ({} % 70))", "(-3 << {} % 70)"),
]
BINARY = [
    *(f"({{}} {op} {{}})" for op in "+ - * / // % >> & | ^ < <= > >= == != and or".split()),  # noqa: SIM905
    *("min({}, {})", "max({}, {})", "A[{}][{}]", "(float({}) ** {})", "(({}, j) == (1, {}))"),
]
TERNARY = [
    "({} if {} else {})",
    "({} < {} <= {})",
    "({} in [{}, {}])",
    "(int({}) in range(int({}), 9, int({})))",
]
LEAVES = st.sampled_from(
    [*"ijxybufijxy", "len(A)", "0", "1", "2", "(-3)", "0.5", "True", "math.nan", str(2**53 + 1)]
)
EXPRESSIONS = st.recursive(
    LEAVES,
    lambda part: (
        formatted(UNARY, part) | formatted(BINARY, part, part) | formatted(TERNARY, part, part, part)
    ),
    max_leaves=6,
)


def check_against_python(evaluator, runner, expression, frames):
    """Returns how many verdicts were sure. Comparing with Python's value tests more than its truth."""
    conditions = {expression: frames}
    for frame in frames[:6]:
        try:
            value = python_value(expression, frame)
        except Exception:
            continue
        if isinstance(value, int | float | np.number) and not isinstance(value, np.complexfloating):
            literal = f"float('{float(value)!r}')" if isinstance(value, float | np.floating) else int(value)
            conditions[f"{expression} == {literal}"] = frames[:6]
    sure = 0
    for condition, chosen in conditions.items():
        for frame, verdict in zip(chosen, run(evaluator, runner, condition, chosen)[0], strict=True):
            if verdict != UNSURE:
                assert verdict == bool(python_value(condition, frame)), (condition, frame)
                sure += 1
    return sure


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(EXPRESSIONS, st.integers(0, 1000))
def test_a_sure_verdict_is_pythons(running_evaluator, runner, expression, seed):
    check_against_python(running_evaluator, runner, expression, random_frames(seed, 10))


def test_each_operation_is_decided_in_the_kernel(evaluator, runner):
    for number, template in enumerate(UNARY + BINARY + TERNARY):
        frames = random_frames(number, 12)
        forms = [template.format(*names) for names in ("iji", "xyx", "ixb", "bbu")]
        assert sum(check_against_python(evaluator, runner, form, frames) for form in forms) >= 6, template


def check_against_print(evaluator, runner, expression, frames, rules, are_types_known):
    """As `check_against_python`, with a kernel's arithmetic."""
    dtypes = {name: [value.dtype.name] for name, value in frames[0].items() if are_types_known}
    scopes = [kernel_scope(frame, arithmetic=rules) for frame in frames]
    values = {evaluator.evaluate(expression, scope).get("text", "") for scope in scopes}
    numbers = sorted(each for each in values if re.fullmatch(r"-?[\d.]+", each))
    sure = 0
    for condition in [expression, *(f"({expression}) == {each}" for each in numbers)]:
        verdicts = run(evaluator, runner, condition, frames, rules, dtypes)[0]
        for scope, frame, verdict in zip(scopes, frames, verdicts, strict=True):
            if verdict != UNSURE:
                assert evaluator.evaluate(condition, scope, "truth") == {"truth": verdict}, (condition, frame)
                sure += 1
    return sure


@pytest.mark.parametrize("are_types_known", [True, False])
@pytest.mark.parametrize(
    "rules", [EMBEDDED, STOCK, CUTE, TRITON], ids=["embedded", "stock", "cute", "triton"]
)
def test_a_sure_verdict_on_integers_is_prints(evaluator, runner, rules, are_types_known):
    columns = generated.inputs(seed=4)
    frames = [
        {name: np.dtype(dtype).type(columns[name][row]) for name, dtype in generated.VARIABLES.items()}
        for row in range(generated.ROWS)
    ]
    texts = generated.expressions(seed=4, count=30)
    assert (
        sum(check_against_print(evaluator, runner, each, frames, rules, are_types_known) for each in texts)
        > 30
    )


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(EXPRESSIONS, st.integers(0, 1000), st.sampled_from([EMBEDDED, STOCK, CUTE]), st.booleans())
def test_any_sure_verdict_is_prints(running_evaluator, runner, expression, seed, rules, are_types_known):
    narrow = {"j": np.int32, "u": np.uint32}
    frames = [
        frame | {name: frame[name].astype(dtype) for name, dtype in narrow.items()}
        for frame in random_frames(seed, 6)
    ]
    if "**" in expression:  # Python would not finish a huge power.
        frames = frames[::2]
    check_against_print(running_evaluator, runner, expression, frames, rules, are_types_known)


@pytest.mark.parametrize("types", [["int32"], ["int32", "int64", "float64"]])
@pytest.mark.parametrize(
    ("condition", "verdicts"),
    [
        ("i % 100 == 7", [True, False, False]),
        ("i // 4 == -23", [False, False, True]),
        ("i % 100 == -93 and -7 // 2 == -3", [False, False, True]),
        ("abs(i - j) < 103 and i != -1", [True, True, True]),
        ("(i * j + 1) % 8 == 0 or x * x - 1e30 > 0", [True, False, True]),
        ("x ** 2 + x * -1e20 < -1e15 and A[j - 4][-1] > 0", [True, True, True]),
        ("i * j * 10000000 > 0", [UNSURE, False, UNSURE]),
        ("A[j - 6][0] > 0", [UNSURE, UNSURE, UNSURE]),
    ],
)
def test_the_kernel_decides_ordinary_conditions(evaluator, runner, condition, verdicts, types):
    frames = [{"i": np.int32(i), "j": np.int32(5), "x": np.float64(0.3), "A": MATRIX} for i in (107, 0, -93)]
    dtypes = {"i": types, "j": types, "x": [*types, "float64"], "A": ["float32"]}
    assert run(evaluator, runner, condition, frames, EMBEDDED, dtypes) == (verdicts, "")


def test_no_range_comes_of_a_comparison_that_may_be_unsigned(evaluator):
    found = compile_condition(evaluator, "j <= -1 and k >= 3000000000 and x == 7", ["j", "k", "x"], TRITON)
    assert found["ranges"] == {"x": {"low": 7, "high": 7}}


KERNEL = {
    **{"j": np.int32(5), "n": np.int32(2**31 - 1), "big": np.int64(2**53 + 1), "x": np.float64(0.3)},
    **{"zero": np.uint8(0), "A": MATRIX, "team": (3, 8, 1, 2), "self.x": np.int16(-7), "later": None},
}


@pytest.mark.parametrize(
    ("condition", "verdict"),
    [
        ("n + 1 == 2**31 and n * n > 0", True),
        ("self.x // 2 == -4 and self.x % 2 == 1 and j / 2 == 2.5", True),
        ("big > 2.0**53 and big != float(big)", True),
        ("A[-1, -1] == A[3][2] < A[0][0]", True),
        ("(len(A), A.shape[-1], A.extent(1), A.size, A.ndim) == (4, 3, 3, 12, 2)", True),
        (
            "(team.league_rank(), team.league_size(), team.team_rank(), team.team_size()) != (3, 8, 1, 2)",
            False,
        ),
        ("(j, zero) in [(1, 2), (5, 0)] and j in {5: 'x'} and j in range(n)", True),
        ("x**2 + x**2 > 0.17 and math.exp(x) < 1.35 and (x**2 + 1) ** 0.5 > 1", True),
        ("np.isnan(x) | ~np.isfinite(x)", False),
        ("$launch == 1 and 'text' and j == 5", True),
        ("j == 4 and later", False),
        ("x**2 == 0.09", UNSURE),
        ("later == 0", UNSURE),
        ("j // zero", UNSURE),
        ("A[j][0]", UNSURE),
        ("A[-j][0]", UNSURE),
        ("big * big > 0", UNSURE),
        ("j == undefined", UNSURE),
    ],
)
def test_verdicts(evaluator, runner, condition, verdict):
    assert run(evaluator, runner, condition, [KERNEL]) == ([verdict], "")


@pytest.mark.parametrize(
    ("part", "obstacle"),
    [
        ("str(x) == '0.3'", "a kernel cannot compute str(x)"),
        ("A[j, :].sum() > 0", "a kernel cannot compute A[j, :].sum()"),
        ("min(*[j, x], 1)", "a kernel cannot compute *[j, x]"),
        ("j < 10**30", "a kernel cannot compute 10 ** 30"),
        ("j" + " + (j" * 20 + ")" * 20, "it is nested too deeply"),
        ("-" * 150 + "j", "it is too long"),
    ],
    ids=lambda text: text[:20],
)
def test_what_cannot_be_compiled_traps_only_when_reached(evaluator, runner, part, obstacle):
    frames = [KERNEL | {"j": np.int32(4)}, KERNEL]
    assert run(evaluator, runner, f"j == 5 and {part}", frames) == ([False, UNSURE], obstacle)


class Counter:
    def __len__(self):
        return 5


def test_host_parts_are_folded(evaluator, runner):
    from math import floor as down

    counter, targets, abs, j = Counter(), list(range(3, 200, 2)), str, "the host's own"  # noqa: F841
    condition = "j == len(counter) and j in targets and down(x) == 0 and targets[j] == 13"
    outcome = terms.test(condition, KERNEL, [sys._getframe()], 1)
    evaluator.launch_from_here(outcome.terms)
    assert run(evaluator, runner, condition, [KERNEL]) == ([True], "")
    assert evaluator.evaluate(condition, kernel_scope({"j": 5, "x": 0.3}), "truth") == {"truth": True}
    assert run(evaluator, runner, "abs(j)", [KERNEL]) == ([UNSURE], "a kernel cannot compute abs(j)")
    assert down(0.3) == 0


@pytest.mark.parametrize(
    ("condition", "ranges"),
    [
        ("j == 7 and x >= 0.5", {"j": {"low": 7, "high": 7}, "x": {"low": 0.5}}),
        ("9 >= j > 2 and j <= 4 and str(x)", {"j": {"low": math.nextafter(2, 3), "high": 4}}),
        ("tl.program_id(1) == $launch", {"program_id(1)": {"low": 1, "high": 1}}),
        ("x < math.inf and j != 3", {"x": {}}),
        ("j == 7 or x > 0", {}),
        ("not j == 7", {}),
    ],
)
def test_ranges_hold_whenever_the_condition_does(evaluator, condition, ranges):
    assert compile_condition(evaluator, condition, ["j", "x"])["ranges"] == ranges


def test_the_operations_are_in_the_kernels_order():
    header = (HERE.parents[1] / "src/probe/bytecode.hpp").read_text()
    theirs = [name.lower() for name in re.findall(r"^  k(\w+),", header, re.M)]
    assert [name.replace("_", "").replace("trunc", "truncate") for name in get_args(Operation)] == theirs


def test_any_bytecode_is_safe(evaluator, runner):
    condition = "A[j % 4][1] ** 2 > self.x and (j in (1, 5) or team.team_rank() in range(n)) and (1, 2)[zero]"
    tally, _ = run(evaluator, runner, condition, [KERNEL], scramble=200_000)
    assert sum(tally) == 200_000 and min(tally) > 100
