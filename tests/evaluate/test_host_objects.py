"""The host's objects, from a copy of the test's own process to what the evaluator shows."""

import array
import collections
import dataclasses
import enum
import importlib.util
import json  # noqa: F401
import math
import sys
import threading
from math import sqrt  # noqa: F401
from pathlib import PurePosixPath

import numpy as np
import pytest
from evaluator import kernel_scope
from pkdb.common.arrays import describe
from pkdb.common.constants import constant

HOST = {"frame": 0, "launch": 1}
GAIN = 3
Point = collections.namedtuple("Point", "x y")


class Mode(enum.StrEnum):
    FAST = "fast"
    SAFE = "safe"


@dataclasses.dataclass
class Config:
    steps: int
    inner: object = None
    LIMIT = 10

    @property
    def double(self):
        return 2 * self.steps

    @property
    def fresh(self):
        return np.zeros(3)

    def scaled(self, by=GAIN):
        return by * self.steps

    def advance(self):
        self.steps += 1


def amplify(values, offset=1, *, power=2):
    return sum(GAIN * value**power for value in values) + offset


def clear(values):
    values[:] = 0


VALUES = [
    *(None, True, -(2**70), 0.1 + 0.2, -0.0, math.nan, complex(math.inf, -2), "é\n'\udc80", b"\xff"),
    *([1, (2.5,), {"k": {3}}], range(1, 9, 2), slice(None, 3), collections.deque([1]), Point(1, [2])),
    *(Mode.FAST, np.dtype("float32"), PurePosixPath("/a b"), Config(3, Config(4)), np, math.sqrt, np.float32),
    *(amplify, Config, object(), np.ma.masked_equal([1, 2], 2), {"a", "b", "c", "d"}),
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_a_value_prints_as_in_the_program(evaluator, value):
    evaluator.launch_from_here()
    assert evaluator.text("value", HOST) == repr(value)


@pytest.mark.parametrize(
    "expression",
    [
        "config.inner.steps + config.LIMIT + config.double + config.scaled()",
        "mode == Mode.SAFE, mode is Mode.FAST, mode.name, mode in {'fast'}, {'fast': 1}[mode]",
        "amplify(data, power=3), sqrt(GAIN), shifted(1)",
        "huge % 1000",
        "len(long), long[5000], long[-1], long[2:4], long[3::-1], 9000 in long, sum(long), long == []",
        "len(table), table[9000], table.get(-1), [*table][9000], {**vars(config)}['steps']",
        "len(text), text[-3:], deep[0][0][0][0][0][0]",
        "data[::-1].tolist(), packed[1], len(sys.argv), sys.path[-1]",
        "loop[0][0] is loop, type(config) is Config, config.__class__.__name__, vars(config)['steps']",
        "json.dumps(deep), ','.join(map(str, long[:3])), f'{config}', '%s' % config, [0] + long[:2]",
        "max(long[:99], key=lambda n: -abs(n - 77)), sum(n for n in long if n % 1000 == 0)",
        "[kind.__name__ for kind in map(type, (each for each in (config, long)))], callable(config)",
        "Point('a', 1) in {('a', 1)}, isinstance(config, Config), isinstance(1, Config)",
    ],
)
def test_expressions_agree_with_the_program(evaluator, expression):
    config, mode, huge, text = Config(3, Config(4)), Mode.FAST, 7**9000, "abc" * 5000
    long, table = list(range(10_000)), {n: -n for n in range(10_000)}
    data, packed, loop, deep = np.arange(8.0)[::2], array.array("h", [1, -2]), [], [[[[[[1]]]]]]
    loop.append(loop)
    shifted = lambda x: x + config.steps  # noqa: E731
    evaluator.launch_from_here()
    reference = eval(expression, globals() | locals())
    assert eval(evaluator.text(expression, HOST)) == reference


def test_mistakes_give_pythons_own_errors(evaluator):
    config, long = Config(3), [1]  # noqa: F841
    evaluator.launch_from_here()
    assert evaluator.text("config.stride", HOST) == (
        "*** AttributeError: 'Config' object has no attribute 'stride'"
    )
    assert evaluator.text("long[1]", HOST) == "*** IndexError: list index out of range"
    assert evaluator.text("vars(config)['x']", HOST) == "*** KeyError: 'x'"
    assert evaluator.text("nowhere", HOST) == "*** NameError: name 'nowhere' is not defined"


def test_functions_run_as_the_program_has_them(evaluator, tmp_path, monkeypatch):
    file = tmp_path / "helpers.py"
    file.write_text("N = 4\ndef f(x):\n    print('called')\n    return x * N\n")
    specification = importlib.util.spec_from_file_location("helpers", file)
    helpers = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(helpers)
    monkeypatch.setitem(sys.modules, "helpers", helpers)
    helpers.N = 5
    file.unlink()
    evaluator.launch_from_here()
    assert evaluator.evaluate("helpers.f(helpers.N)", HOST) == {
        "text": "25",
        "type": "int",
        "output": "called\n",
    }
    assert evaluator.evaluate("helpers.f(None)", HOST)["output"] == "called\n"


def test_only_an_arrays_elements_can_be_changed(evaluator):
    config, history, data = Config(3), [1], np.arange(4)
    evaluator.launch_from_here()
    for statement in (
        "config.steps = 4",
        "history.append(2)",
        "history[0] = 2",
        "history += [2]",
        "data = 1",
    ):
        assert "cannot be changed at a kernel stop" in evaluator.execute(statement, HOST)
    assert "use data[...] = VALUE" in evaluator.execute("data.fill(0)", HOST)
    assert "is not known to lie in the program" in evaluator.execute("config.fresh[0] = 1", HOST)
    assert "does not fit data" in evaluator.execute("data[0] = 0.5", HOST)
    assert "has changed none of the host's objects" in evaluator.execute("config.advance()", HOST)
    assert (config.steps, history, evaluator.text("config.steps", HOST)) == (3, [1], "3")
    for statement in ("data[1:][0] = 10", "data[2:] += 5", "data[data == 0] -= 1", "data *= 2"):
        assert evaluator.execute(statement, HOST) == ""
    assert data.tolist() == [-2, 20, 14, 16]


def test_a_function_of_the_programs_takes_the_kernels_array(evaluator):
    v = np.ones(4)
    evaluator.launch_from_here()
    assert evaluator.text("amplify(w, power=1)", kernel_scope({"w": v})) == "13.0"
    evaluator.execute("clear(w[1:])", kernel_scope({"w": v}))
    assert v.tolist() == [1, 0, 0, 0]


def test_what_the_prompts_variables_keep(evaluator):
    config, data = Config(3, Config(4)), np.arange(3.0)  # noqa: F841
    evaluator.launch_from_here()
    kept = "same = config.inner; before = data.copy(); made = Config(9); both = [data * 2, config.inner]"
    assert evaluator.execute(kept, HOST) == ""
    assert evaluator.execute("made.advance(); before[0] = 7", HOST) == ""
    data += 1
    assert evaluator.text("same is config.inner, both[1].steps, made.steps", HOST) == "(True, 4, 10)"
    evaluator.launch_from_here()
    assert evaluator.text("(data - before).tolist(), both[0].tolist(), made.scaled(config.steps)", HOST) == (
        "([-6.0, 1.0, 1.0], [0.0, 2.0, 4.0], 30)"
    )
    assert "belongs to an earlier launch" in evaluator.text("same.steps", HOST)
    assert evaluator.execute("del same, before, made, both", HOST) == ""


def test_what_cannot_be_pickled_matters_only_if_it_is_used(evaluator):
    config = Config(3, threading.Lock())  # noqa: F841
    evaluator.launch_from_here()
    assert evaluator.execute("kept = dataclasses.replace(config)", HOST) == ""
    assert evaluator.text("kept.double", HOST) == "6"
    assert "cannot leave the program" in evaluator.text("kept.inner.locked()", HOST)
    assert evaluator.execute("del kept", HOST) == ""


def test_describing_a_constant_runs_none_of_the_programs_code():
    calls = []

    def note(*_):
        calls.append(sys._getframe(1).f_code.co_name)
        raise RuntimeError

    watched = dict.fromkeys(["__repr__", "__len__", "__iter__", "__eq__", "__getattribute__"], note)
    objects = [type("Watched", (base,), watched)() for base in (object, list, dict, int, str)]
    assert [constant(each) for each in [*objects, [objects[0]], list(range(5000))]] == [None] * 7
    assert calls == []


def test_views_of_the_embedded_runtime(evaluator):
    import pkdb.kokkos as pk

    whole = pk.View([3, 4], pk.int32)
    whole[1][2] = 7
    part = whole[1, 1:]  # noqa: F841
    evaluator.launch_from_here()
    assert evaluator.text("whole[1][2], part, whole.extent(1)", HOST) == "(7, [0, 7, 0], 4)"


def test_the_cuda_array_interface():
    holder = Config(0)
    holder.__cuda_array_interface__ = {"shape": (2, 3), "typestr": "<f4", "data": (4096, True), "version": 3}
    wanted = {"address": 4096, "space": "device", "dtype": "float32", "strides": [12, 4], "writable": False}
    assert wanted.items() <= describe(holder).exported().items()


@pytest.mark.gpu
def test_cupy_and_pytorch_arrays():
    cupy, torch = pytest.importorskip("cupy"), pytest.importorskip("torch")
    array = cupy.zeros((4, 6), cupy.int16)[1:, ::2]
    wanted = {
        "address": array.data.ptr,
        "space": "device",
        "dtype": "int16",
        "shape": [3, 3],
        "strides": [12, 4],
    }
    assert wanted.items() <= describe(array).exported().items()
    for device, space in (("cpu", "host"), ("cuda", "device")):
        tensor = torch.zeros(4, 6, dtype=torch.bfloat16, device=device, requires_grad=True)[1:, ::2]
        wanted |= {"address": tensor.data_ptr(), "space": space, "dtype": "bfloat16"}
        assert wanted.items() <= describe(tensor).exported().items()


@pytest.mark.stock
def test_views_of_stock_pykokkos(evaluator):
    import pykokkos as pk

    whole = pk.View([3, 4], pk.int32)
    whole[1, 2] = 7
    part, wrapped = whole[1, 1:], pk.array(np.arange(3.0))  # noqa: F841
    evaluator.launch_from_here()
    assert evaluator.text("whole[1][2], part, wrapped", HOST) == "(7, [0, 7, 0], [0.0, 1.0, 2.0])"
