"""Expressions over large device arrays: on the simulated GPU, and on a real one."""

import ctypes
import math
import os
import re
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import simulated_gpu
from driver import PROGRAMS, line_of
from evaluator import Evaluator, kernel_scope, view
from pkdb.evaluate import process_memory
from pkdb.evaluate.device_code import Reduction
from pkdb.evaluate.memory import Memory
from pkdb.evaluate.reductions import device_sum
from pkdb.evaluate.scope import Context, Scope

SMALL_BLOCKS = (
    "from pkdb.evaluate import progress, reductions; reductions.BLOCK = 64; progress.PATIENCE_SECONDS = 0"
)
HERE = {"place": process_memory.place(), "id": os.getpid()}
TYPES = {"A": "f8", "F": "f4", "H": "f2", "B": ml_dtypes.bfloat16, "I": "i4", "S": "i1", "U": "u8", "M": "?"}
EXPRESSIONS = [
    *(f"{name}.{each}()" for name in TYPES for each in ("min", "max", "any", "all")),
    *(f"device_sum({name})" for name in TYPES),
    *(f"{name}.{each}()" for name in "AFISUM" for each in ("sum", "mean")),
    "A[3:, 5:-2].sum()",
    "A[::-2, ::3].T.max()",
    "np.min(A.reshape(10, 9, 50)[1::2, :8, ::7])",
    "(A - A[7]).max()",
    "abs(A - F).max()",
    "(F * 3 + 1).min()",
    "np.sqrt(abs(-A) / 2).max()",
    "abs(H).max()",
    "np.count_nonzero((I > 3) & ~M | (H <= 0.5))",
    "(U == 2**63 + 4).sum()",
    "(A != F).any()",
    "np.isnan(A).any(), np.isnan(N).any(), np.isnan(N[1:]).any(), np.isinf(N).sum(), np.isfinite(N).all()",
    "N.max(), N.min(), N[1:].max(), N.sum()",
]


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    """The arrays, all in one allocation as in a pool; their scope; and an evaluator with the handle."""
    environment = simulated_gpu.environment()
    # Under another name, or this process's other tests would take it for the driver.
    renamed = tmp_path_factory.mktemp("driver") / "libsimu.so.1"
    renamed.write_bytes(Path(environment["CUTE_DSL_LIBS"]).read_bytes().replace(b"libcuda.so", b"libsimu.so"))
    driver = ctypes.CDLL(renamed)
    driver.simulated_shared_memory.restype = ctypes.c_void_p
    pool = (ctypes.c_char * (1 << 20)).from_address(driver.simulated_shared_memory(ctypes.c_size_t(1 << 20)))
    numbers = np.random.default_rng(1).integers(-20, 40, (90, 50))
    arrays = {}
    for index, (name, dtype) in enumerate([*TYPES.items(), ("N", "f4")]):
        arrays[name] = np.ndarray(numbers.shape, dtype, pool, 512 + index * 40_000)
        arrays[name][...] = np.roll(numbers, index)
    arrays["U"][5, 5] = 2**63 + 4
    arrays["N"][0, 9], arrays["N"][80, 1] = np.nan, np.inf
    values = {name: view(array, space="device") for name, array in arrays.items()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", environment["LD_LIBRARY_PATH"])
        evaluator = Evaluator(SMALL_BLOCKS)
    handle, start = ctypes.create_string_buffer(64), ctypes.addressof(pool)
    assert driver.cuIpcGetMemHandle(handle, ctypes.c_void_p(start)) == 0
    allocation = {"address": start, "size": len(pool), "handle": handle.raw.hex(), "bus": "0000:01:00.0"}
    evaluator.share = lambda address: allocation if 0 <= address - start < len(pool) else None
    evaluator.launch_from([], process=HERE)
    yield arrays, kernel_scope(values), evaluator
    assert evaluator.close() == 0


def expected(expression, arrays):
    return eval(expression, {"np": np, "device_sum": device_sum, **arrays})


def same(text, value):
    shown = eval(text, {"np": np, "nan": math.nan, "inf": math.inf})
    pairs = zip(*(each if isinstance(each, tuple) else [each] for each in (shown, value)), strict=True)
    return all(a == b or (a != a and b != b) or np.float32(a) == b for a, b in pairs)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_a_reduction_is_numpys_and_reads_nothing_through_the_debugger(gpu, expression):
    arrays, scope, evaluator = gpu
    text = evaluator.text(expression, scope)
    assert same(text, expected(expression, arrays)), text
    assert (evaluator.reads, evaluator.progress) == ([], [])


def test_what_the_device_cannot_do_is_read_in_blocks_with_progress(gpu):
    arrays, scope, evaluator = gpu
    assert same(evaluator.text("np.cos(A).argmax()", scope), np.cos(arrays["A"]).argmax())
    assert same(evaluator.text("(I * 2).sum()", scope), 2 * arrays["I"].sum())
    unshared = np.arange(640.0)
    assert evaluator.text("v.sum()", kernel_scope({"v": view(unshared, space="device")})) == "204480.0"
    assert len(evaluator.reads) == 10
    assert evaluator.progress[4::5] == ["Reading v [##########          ] 50% of 0 MiB", None]


def test_what_the_debugger_refuses_is_read_directly_and_the_gpu_is_given_back(gpu, monkeypatch):
    def refuse(*_range):
        raise OSError("cannot read")

    arrays, scope, evaluator = gpu
    monkeypatch.setattr(evaluator, "read", refuse)
    assert evaluator.text("I[-1, -1]", scope) == str(arrays["I"][-1, -1])
    assert evaluator.request("syntax", expression="1") == {"holds_gpu": True}
    assert evaluator.request("release") == {}


def test_memory_is_read_directly_only_on_the_programs_own_machine():
    memory = Memory(lambda _request: {"bytes": "00" * (1 << 20)})
    memory.offer({"place": "elsewhere", "id": os.getpid()})
    ones = np.ones(1 << 20, np.uint8)
    assert not memory.device.is_near
    assert not any(memory.read("host", [[ones.ctypes.data, ones.size]]))
    memory.offer(HERE)
    assert all(memory.read("host", [[ones.ctypes.data, ones.size]]))


def test_ptxas_accepts_the_kernels(gpu, monkeypatch, tmp_path):
    knobs = pytest.importorskip("triton.knobs")
    monkeypatch.setattr("pkdb.evaluate.reductions.BLOCK", 64)
    scope = Scope(Context(Memory(None)), gpu[1])
    forms = [
        *TYPES,
        "A[::2, ::3] - F[::2, ::3]",
        "np.isnan(H) | np.isinf(B) | (S > 1) | ~(U != 2)",
        "I / 2",
        "M == 1.0",
    ]
    kernels = [Reduction(eval(form, scope), each).text for form in forms for each in ("sum", "min", "count")]
    head, _, _ = kernels[0].partition(".visible")
    bodies = (
        text.removeprefix(head).replace("pkdb_reduce", f"k{index}") for index, text in enumerate(kernels)
    )
    (tmp_path / "all.ptx").write_text(head + "".join(bodies))
    subprocess.run([knobs.nvidia.ptxas.path, "-arch=sm_90", "all.ptx"], cwd=tmp_path, check=True)


@pytest.mark.gpu
def test_on_a_gpu(start):
    program = PROGRAMS / "live" / "large.py"
    pkdb = start(
        "--runtime", "embedded", "-c", f"break {line_of(program, 'kernel')}", "-c", "run", program, "cuda"
    )
    count = 1 << 27
    for expression, value in [
        ("device_sum(A)", count + 2.0),
        ("A[1::2].sum(), A.min(), A.max()", (count / 2 + 2, 1.0, 3.0)),
        ("bool(np.isnan(A).any()), A[-1]", (False, 3.0)),
    ]:
        assert re.match(re.escape(f"{expression} = {value}\n"), pkdb.send(f"eval {expression}"))
    assert "ran" in pkdb.send("continue")
