"""Host variables, from the agent's summary to what the evaluator shows."""

import array
import collections
import dataclasses
import enum
import importlib.util
import json
import math
import sys
import weakref
from math import sqrt  # noqa: F401
from pathlib import PurePosixPath

import numpy as np
import pytest
from pkdb.agent.export import MAX_ITEMS, export_frames, export_value

HOST = {"frame": 0, "launch": 1}
GAIN = 3
Point = collections.namedtuple("Point", "x y")


class Mode(enum.Enum):
    FAST = 1
    SAFE = 2


@dataclasses.dataclass
class Config:
    steps: int
    inner: object = None
    LIMIT = 10

    @property
    def double(self):
        return 2 * self.steps

    def scaled(self, by=GAIN):
        return by * self.steps


def amplify(values, offset=1, *, power=2):
    return sum(GAIN * value**power for value in values) + offset


@pytest.mark.parametrize(
    "value",
    [
        *(
            None,
            True,
            -(2**70),
            0.1 + 0.2,
            -0.0,
            math.nan,
            -math.inf,
            complex(math.inf, -2),
            "é\n'\udc80",
            b"\xff",
        ),
        *([1, (2.5,), {"k": {3}}], range(1, 9, 2), slice(None, 3), collections.deque([1]), Point(1, [2])),
        *(
            Mode.FAST,
            np.dtype("float32"),
            PurePosixPath("/a b"),
            Config(3, Config(4)),
            np,
            math.sqrt,
            np.float32,
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_prints_as_in_the_program(evaluator, value):
    evaluator.launch_from_here()
    assert evaluator.text("value", HOST) == repr(value)


@pytest.mark.parametrize(
    "expression",
    [
        "config.inner.steps + config.LIMIT + config.double + config.scaled()",
        "mode == Mode.SAFE, mode is Mode.FAST, mode.name",
        "amplify(data, power=3), sqrt(GAIN), shifted(1)",
        "huge % 1000",
        "len(long), long[5], long[2:4], long[3::-1], 7 in long",
        "len(table), table[3], table.get(4)",
        "len(text), text[:3]",
        "data[::-1].tolist(), packed[1], len(sys.argv)",
        "loop[0][0] == None",
    ],
)
def test_expressions_agree_with_the_program(evaluator, expression):
    config, mode, huge, text = Config(3, Config(4)), Mode.FAST, 7**9000, "abc" * 5000
    long, table = list(range(10_000)), {n: -n for n in range(10_000)}
    data, packed, loop = np.arange(8.0)[::2], array.array("h", [1, -2]), []
    loop.append(loop)
    shifted = lambda x: x + config.steps  # noqa: E731
    evaluator.launch_from_here()
    reference = eval(expression, globals() | locals())
    assert eval(evaluator.text(expression, HOST)) == reference


def test_what_was_cut_says_so(evaluator):
    long, table, deep = list(range(10_000)), dict.fromkeys(range(10_000)), [[[[[[1]]]]]]  # noqa: F841
    masked = np.ma.masked_equal([1, 2], 2)  # noqa: F841
    evaluator.launch_from_here()
    for expression in ("long[9000]", "long[-1]", "table[9000]", "sys.path", "deep[0][0][0][0][0]"):
        assert evaluator.evaluate(expression, HOST) == {"text": "<not recorded>", "unrecorded": True}
    for expression in (
        "sum(long)",
        "9000 in long",
        "long[:9000]",
        "table.get(-1)",
        "long == []",
        "masked[1]",
    ):
        assert evaluator.text(expression, HOST).endswith("is <not recorded>, so it cannot be used")
    assert evaluator.text("long", HOST, limit=0).endswith(
        f"{MAX_ITEMS - 1}, <not recorded>] (10000 elements)"
    )
    assert evaluator.text("long[10000]", HOST) == "*** IndexError: list index out of range"


def test_names_come_from_the_kernel_then_the_frame_then_the_modules(evaluator):
    GAIN = j = "frame"  # noqa: F841
    kernel_file = {"j": "file", "GAIN": "file", "Point": "file", "only": "file"}
    evaluator.request("context", **export_frames([sys._getframe()], {"/k.py": kernel_file}))
    scope = HOST | {"file": "/k.py", "variables": [{"name": "j", "value": export_value("kernel")}]}
    assert (
        evaluator.text("j, GAIN, Point.__class__ is str, only", scope) == "('kernel', 'frame', False, 'file')"
    )
    assert evaluator.text("only", HOST) == "*** NameError: name 'only' is not defined"


def test_functions_of_other_modules_run_only_as_the_program_has_them(evaluator, tmp_path, monkeypatch):
    file = tmp_path / "helpers.py"
    file.write_text("N = 4\ndef f(x):\n    print('called')\n    return x * N\n")
    specification = importlib.util.spec_from_file_location("helpers", file)
    helpers = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(helpers)
    monkeypatch.setitem(sys.modules, "helpers", helpers)
    helpers.N = 5
    evaluator.launch_from_here()
    assert evaluator.evaluate("helpers.f(helpers.N)", HOST) == {
        "text": "25",
        "type": "int",
        "output": "called\n",
    }
    file.write_text("N = 4\ndef f(x):\n    print('called')\n    return x + N\n")
    assert "no longer holds the code" in evaluator.text("helpers.f(1)", HOST)


def test_none_of_the_programs_code_runs():
    calls = []

    def note(*_):
        calls.append(sys._getframe(1).f_code.co_name)
        raise RuntimeError

    methods = "__repr__ __len__ __iter__ __bool__ __eq__ __getattr__ __getattribute__ __getitem__"
    watched = dict.fromkeys(methods.split(), note)
    properties = ("__class__", "__dict__", "__cuda_array_interface__", "shape", "size")
    Meta = type("Meta", (type,), {"__getattribute__": note, "__repr__": note, "__eq__": note})
    objects = []
    for base in (object, list, dict, int, str):
        cls = Meta("Watched", (base,), watched | dict.fromkeys(properties, property(note)))
        objects += [cls, cls()]
    subclass = type("Watched", (np.ndarray,), {"shape": property(note), "__len__": note})
    objects.append(np.zeros(3).view(subclass))
    calls.clear()
    exported = [export_value(obj) for obj in objects]
    assert calls == []
    assert [value["kind"] for value in exported] == ["object"] * 10 + ["array"]


def test_no_reference_is_kept():
    data = np.zeros(3)
    alive = weakref.ref(data)
    export_frames([sys._getframe()])
    del data
    assert alive() is None


def test_a_summary_is_bounded():
    nest = [list(range(300))] * 300
    namespace = {f"v{n}": [nest] * 300 for n in range(500)} | {"last": 1.5, "array": np.zeros(2)}
    exported = export_frames([], {"/k.py": namespace})["modules"]["/k.py"]
    assert len(json.dumps(exported)) < 2_000_000
    assert exported["last"]["text"] == "1.5" and exported["array"]["shape"] == [2]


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
    assert wanted.items() <= export_value(holder).items()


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
    assert wanted.items() <= export_value(array).items()
    for device, space in (("cpu", "host"), ("cuda", "device")):
        tensor = torch.zeros(4, 6, dtype=torch.bfloat16, device=device, requires_grad=True)[1:, ::2]
        wanted |= {"address": tensor.data_ptr(), "space": space, "dtype": "bfloat16"}
        assert wanted.items() <= export_value(tensor).items()


@pytest.mark.stock
def test_views_of_stock_pykokkos(evaluator):
    import pykokkos as pk

    whole = pk.View([3, 4], pk.int32)
    whole[1, 2] = 7
    part, wrapped = whole[1, 1:], pk.array(np.arange(3.0))  # noqa: F841
    evaluator.launch_from_here()
    assert evaluator.text("whole[1][2], part, wrapped", HOST) == "(7, [0, 7, 0], [0.0, 1.0, 2.0])"
