"""What a launch leaves in the ring, read back with the supervisor's reader."""

import gc
import json
import mmap
import os
import random
import sys
import threading
import weakref

import ml_dtypes
import numpy as np
import pytest
from pkdb import _core
from pkdb.common.descriptors import memory_file

KERNEL = ("scale", "/src/kernels.py", 7, "cpu", "OpenMP", "/cache/scale.so")
LIBRARY = "/venv/lib/python3/site-packages/framework/a/long/way/down/module.py"
POLICY = ("range", (0,), (100,))


class Ring:
    def __init__(self):
        self.fd = memory_file("ring")
        os.ftruncate(self.fd, _core.LAUNCH_RING_BYTES)
        self.recorder = _core.LaunchRecorder(
            self.fd, lambda name: name if name in (__file__, LIBRARY) else None
        )

    def launch(self, **arguments):
        return self.recorder.begin(KERNEL, 3, POLICY, arguments, "", "", "plain")

    def read(self, most=1):
        return json.loads(self.recorder.read(most))

    def recorded(self, value):
        self.launch(value=value)
        return self.read()[0]["arguments"][0]["value"]


@pytest.fixture
def ring():
    made = Ring()
    yield made
    os.close(made.fd)


def test_a_launch_has_its_kernel_policy_and_call_site(ring):
    line = sys._getframe().f_lineno + 1
    serial = ring.recorder.begin(KERNEL, 3, POLICY, {"n": 5}, "self.", "BLOCK=64", "no_bounds")
    (launch,) = ring.read(10)
    assert launch.pop("age") >= 0
    assert launch == {
        **dict(zip(("kernel", "file", "line", "device", "space", "library"), KERNEL, strict=True)),
        "count": 3,
        "policy": {"kind": "range", "begin": [0], "end": [100]},
        "serial": serial,
        "running": True,
        "thread": threading.get_native_id(),
        "host": [{"file": __file__, "line": line, "function": sys._getframe().f_code.co_name}],
        "arguments": [{"name": "self.n", "value": {"kind": "literal", "text": "5"}}],
        "detail": "BLOCK=64",
        "kind": "no_bounds",
    }
    ring.recorder.end(serial)
    assert not ring.read()[0]["running"]


@pytest.mark.parametrize(
    "value",
    [
        True,
        -4,
        2**70,
        2.0,
        0.1,
        1e300,
        -np.inf,
        np.nan,
        None,
        "é'",
        np.uint64(2**63),
        np.float32(0.5),
        np.True_,
    ],
)
def test_scalars_become_literals(ring, value):
    plain = value.item() if isinstance(value, np.generic) else value
    assert ring.recorded(value) == {"kind": "literal", "text": repr(plain)}


@pytest.mark.parametrize("dtype", [np.float64, np.int8, np.bool_, np.complex64, ml_dtypes.bfloat16])
def test_an_array_is_its_address_and_layout(ring, dtype):
    array = np.zeros((6, 8), dtype)[::-2, 1:5].T
    assert ring.recorded(array) == {
        "kind": "array",
        "flavour": "view",
        "space": "host",
        "address": array.ctypes.data,
        "dtype": array.dtype.name,
        "shape": list(array.shape),
        "strides": list(array.strides),
        "writable": True,
    }


def test_wrappers_are_looked_into_and_nothing_is_kept_alive(ring):
    class View:
        data = None

    view = View()
    view.data = np.ones(3)
    assert ring.recorded(view) == {"kind": "absent"}
    ring.recorder.look_inside(View, ("missing", "data"))
    assert ring.recorded(view)["address"] == view.data.ctypes.data
    watched = [weakref.ref(view), weakref.ref(view.data)]
    del view
    gc.collect()
    assert [each() for each in watched] == [None, None]


def test_a_runtime_can_describe_its_own_arrays(ring):
    ring.recorder.describe_with(range, lambda each: (4096, "int8", (len(each),), [each.step], True))
    value = ring.recorded(range(0, 6, 2))
    described = [value[key] for key in ("address", "dtype", "shape", "strides", "space")]
    assert described == [4096, "int8", [3], [2], "device"]


def test_the_newest_launches_replace_the_oldest(ring):
    first = ring.launch()
    last = max(ring.launch(n=n) for n in range(5000))
    ring.recorder.end(first)
    launches = ring.read(10_000)
    assert 1024 <= len(launches) < 5000
    assert [each["serial"] for each in launches] == list(range(last, last - len(launches), -1))
    assert all(each["running"] for each in launches)


def test_a_deep_stack_and_many_arguments_are_cut_to_fit(ring):
    def descend(depth):
        return descend(depth - 1) if depth else ring.launch(**{f"a{n}": n for n in range(1000)})

    descend(300)
    (launch,) = ring.read()
    assert launch["host"][0]["function"] == "launch"
    assert launch["arguments"][20] == {"name": "a20", "value": {"kind": "literal", "text": "20"}}


def test_the_users_frames_outlast_a_librarys(ring):
    library = {}
    exec(compile("def down(n, f):\n    return down(n - 1, f) if n else f()", LIBRARY, "exec"), library)

    def in_the_middle():
        library["down"](99, ring.launch)

    library["down"](99, in_the_middle)
    host = ring.read()[0]["host"]
    own = [frame["function"] for frame in host if frame["file"] == __file__]
    assert own == ["launch", "in_the_middle", "test_the_users_frames_outlast_a_librarys"]
    missing = [int(frame["function"][1:].split()[0]) for frame in host if not frame["file"]]
    assert missing and sum(missing) + sum(frame["file"] == LIBRARY for frame in host) == 200


def test_damaged_entries_do_not_hide_the_others(ring):
    rng = random.Random(1)
    array = np.ones((2, 3))
    for _ in range(1000):
        ring.launch(a=array, n=1)
    intact = ring.launch(n=2)
    with mmap.mmap(ring.fd, _core.LAUNCH_RING_BYTES) as memory:
        for slot in range(1, intact):
            for _ in range(4):
                memory[slot * 4096 + rng.randrange(400)] = rng.randrange(256)
    launches = ring.read(10_000)
    assert len(launches) < 1000
    assert [each["arguments"] for each in launches if each["serial"] == intact] == [
        [{"name": "n", "value": {"kind": "literal", "text": "2"}}]
    ]


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_device_arrays(ring, library):
    module = pytest.importorskip(library)
    options = {"device": "cuda"} if library == "torch" else {}
    array = module.zeros((6, 8), dtype=module.float32, **options)[::2, 1:5]
    value = ring.recorded(array)
    assert value["address"] == array.__cuda_array_interface__["data"][0]
    assert [value[key] for key in ("space", "dtype", "shape", "strides")] == [
        "device",
        "float32",
        [3, 4],
        [64, 4],
    ]
