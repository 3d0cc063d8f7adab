"""Whatever cannot be run exactly is refused by name, at its Python line, before any compiler starts."""

import re
import textwrap
from pathlib import Path

import numpy as np
import pkdb.kokkos as pk
import pytest
from embedded.programs import load, marked_line

KERNEL = """
LIMIT = 3
def plain(x): return x
@pk.function
def half(x: float) -> float:
    return x / 2
@pk.classtype
class Point: pass
@pk.workunit
def kernel(team: pk.TeamMember, v: pk.View1D[float], frozen, i: int):
{body}
"""

# The last line of each body is at fault, unless one is marked.
BODIES = [
    ("v[i] = missing", "missing is not defined"),
    ("v[i] = LIMIT", "LIMIT is a variable of the host program"),
    ("v[i] = plain(1)", "plain is not a @pk.function"),
    ("kernel(team)", "kernel is a workunit"),
    ("print(i)", "use pk.printf"),
    ("v[i] = np.sum(v)", "np.sum is not supported"),
    ("v[i] = np.remainder(i, 2)", "np.remainder is not supported"),
    ("v[i] = pk.rand(pk.double)", "pk.rand is not supported .* stock PyKokkos"),
    ("pk.inclusive_scan(team, v)", "pk.inclusive_scan is not supported .* stock PyKokkos"),
    ("p: Point = Point()", "@pk.classtype .* stock PyKokkos"),
    ("pk.parallel_for(pk.TeamThreadRange(team, 2), lambda j: j)", "a lambda .* stock PyKokkos"),
    ("try:  # here\n    pass\nfinally:\n    pass", "try is not supported"),
    ("assert i", "assert is not supported"),
    ("x = [k for k in range(3)]", "a list comprehension"),
    ("x = {1: 2}", "a dict"),
    ("a, b = 1, 2", "unpacking"),
    ("x = 'text'", "a string only in pk.printf"),
    ("x: str = 1", "the type str"),
    ("x = i in v", "the in operator"),
    ("for x in v: pass", "must be over range"),
    ("for x in range(0, 5, 0): pass", "must not be zero"),
    ("while i:  # here\n    pass\nelse:\n    pass", "else clause"),
    ("if i:\n    x = 1\nv[0] = x", "x has no value here"),
    ("x = 0\nx += 0.5", "x is an int32, .* Annotate it"),
    ("x = 7\nx /= 2", "x is an int32, .* Annotate it"),
    ("v[i / 2] = 1", "an index must be an integer"),
    ("v[i][0] = 1", "v is a 1-dimensional array of float64, but is given 2 indices"),
    ("v[0:2] = 1", "one element at a time"),
    ("v += 1", "one element at a time"),
    ("w = v[::2]", "a slice with a step"),
    ("w = v[:-1]", "count from the end"),
    ("v[0] = v + 1", "a number is needed here, but v is"),
    ("v[0] = v[1] % 2", "use math.fmod"),
    ("v[0] = 1j", "a complex number cannot become a float64"),
    ("v[0] = 99999999999999999999", "does not fit in 64 bits"),
    ("v[0] = 0 < half(1) < 2", "chained comparison"),
    ("frozen[0] = 1", "frozen is a read-only array"),
    ("pk.atomic_add(frozen[1:], [0], 1)", "is a read-only array"),
    ("pk.atomic_add(v, 0, 1)", "a list of indices"),
    ("x: list[list[int]] = [[1], [2, 3]]", "the same length"),
    ("x: list[list[int]] = [1, [2]]", "the same length"),
    ("v[0] = half(1, 2)", "half takes 1 argument, but is given 2"),
    ("v[0] = half(v)", "half's parameter x is annotated float"),
    ("v[0] = sqrt()", "sqrt takes 1 argument, not 0"),
    ("v[0] = team.team_barrier()", "cannot become None"),
    ("return 1", "return annotation"),
    ("def again(n: int):\n    again(n)  # here\nagain(1)", "cannot call itself"),
    ("pk.printf('%d %d', i)", "needs more than 1 value"),
    ("pk.printf('%n', i)", "does not support %n"),
    ("pk.printf('%s', i)", "prints only a plain string"),
    ("def f(j: int): pass\npk.parallel_for(3, f)", "runs over a pk.TeamThreadRange"),
    ("def f(j: int): pass\nx = pk.parallel_reduce(pk.TeamThreadRange(team, 2), f)", "takes 2 parameters"),
    ("s = pk.ScratchView1D(team.team_scratch(0), 2)", "an element type"),
    ("v[0] = (1 +\n    missing)", "missing is not defined"),
]


@pytest.fixture(autouse=True)
def no_compiler(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("CXX", "/nonexistent/c++")


@pytest.mark.parametrize(("body", "message"), BODIES, ids=[message for _, message in BODIES])
def test_in_a_kernel(body: str, message: str, tmp_path: Path) -> None:
    path = tmp_path / "kernel.py"
    body = body if "# here" in body else body + "  # here"
    kernel = load(path, KERNEL.format(body=textwrap.indent(body, "    ")))["kernel"]
    with pytest.raises(pk.KernelError, match=message) as caught:
        pk.parallel_for(pk.TeamPolicy(1, 1), kernel, v=np.ones(2), frozen=np.broadcast_to(1.0, 2), i=0)
    assert (caught.value.file, caught.value.line) == (str(path), marked_line(path))
    assert not re.search(r"pkrt|py\d+_|static_cast", str(caught.value))


LAUNCH = """
@pk.workunit
def scale(i: int, v: pk.View1D[float], by: int):
    v[i] *= by
@pk.workunit
def add(i: int, acc: pk.Acc[int]):
    acc += i
@pk.workunit(scratch=[(float, lambda p: p.n / 2)])
def staged(team: pk.TeamMember, n: int): pass
@pk.workunit
def listed(i: int, v: list[float]): pass
@pk.workload
class Load: pass
def plain(i): pass
v = np.ones(4)
{launch}  # here
"""

LAUNCHES = [
    ("pk.parallel_for(4, scale, v=v)", "scale needs an argument by="),
    ("pk.parallel_for(4, scale, v=v, by=2, extra=1)", "scale has no parameter extra"),
    ("pk.parallel_for(4, scale, v, 2)", "arguments by name"),
    ("pk.parallel_for(4, scale, v=v, by=2.5)", "by is annotated int, but its value is a float64"),
    ("pk.parallel_for(4, scale, v=v, by=2**64)", "by does not fit in 64 bits"),
    ("pk.parallel_for(4, scale, v=np.arange(4), by=2)", "which holds float64, but .* array of int64"),
    ("pk.parallel_for(4, scale, v=np.ones((2, 2)), by=2)", "a 2-dimensional array"),
    ("pk.parallel_for(4, scale, v=v.astype('f2'), by=2)", "v holds float16"),
    ("pk.parallel_for(4, scale, v=v.astype('>f8'), by=2)", "v holds >f8"),
    ("pk.parallel_for(4, scale, v=np.ones(4, 'i1,f8')['f1'], by=2)", "not aligned"),
    ("pk.parallel_for(4, scale, v=[1.0], by=2)", "v is of type list"),
    (
        "pk.parallel_for(pk.RangePolicy(pk.Cuda, 0, 4), scale, v=v, by=2)",
        "v is in host .*HostSpace.*CudaSpace",
    ),
    ("pk.parallel_for(4.0, scale)", "a policy is an integer"),
    ("pk.parallel_for(4, add)", "accumulator acc"),
    ("pk.parallel_for(4, plain)", "plain is not a workunit"),
    ("pk.parallel_for(4, lambda i: i)", "a lambda .* stock PyKokkos"),
    ("pk.parallel_scan(pk.TeamPolicy(1, 1), add)", "parallel_scan runs over"),
    ("pk.parallel_reduce(pk.RangePolicy(pk.Debug, 0, 4), add)", "the Debug execution space"),
    ("pk.parallel_reduce(4, add)", "CXX names the C.. compiler /nonexistent"),
    ("pk.execute(pk.OpenMP, Load())", "@pk.workload .* stock PyKokkos"),
    ("pk.parallel_reduce(4, add, reducer=max)", "is not a reducer; use one of pk.Sum, pk.Prod"),
    ("pk.parallel_reduce(4, add, reducer=pk.Reducer('Median'))", "Median.* is not a reducer"),
    ("pk.parallel_scan(4, add, reducer=pk.Max)", "parallel_scan takes no reducer"),
    ("pk.workunit(scratch=[(float, 8)])(plain)", "scratch= takes a list of"),
    ("pk.parallel_for(pk.TeamPolicy(1, 1), staged)", "a scratch= function reads n, .* pass n="),
    ("pk.parallel_for(pk.TeamPolicy(1, 1), staged, n=4)", "must return a number of elements, not 2.0"),
    ("pk.TeamPolicy.scratch_size_max(0)", "TeamPolicy.scratch_size_max .* stock PyKokkos"),
    ("pk.TeamPolicy(1, 1).scratch_size_level = 0", "scratch_size_level .* use set_scratch_size"),
    ("pk.parallel_for(4, listed, v=v)", "as a parameter needs stock PyKokkos; annotate it `v: pk.View1D`"),
    ("pk.BinSort(v)", "pk.BinSort .* stock PyKokkos"),
    ("pk.sqrt(v)", "pk.sqrt on the host"),
    ("pk.atomic_add(v, [0], 1)", "only inside a kernel"),
    ("pk.TeamPolicy(4, 0)", "the team size must be from 1"),
    ("pk.MDRangePolicy([0], [1, 2])", "the same dimensions"),
    ("pk.View(3)", "a list of integers"),
    ("pk.View([3], str)", "not an element type"),
]


@pytest.mark.parametrize(("launch", "message"), LAUNCHES, ids=[message for _, message in LAUNCHES])
def test_at_a_launch(launch: str, message: str, tmp_path: Path) -> None:
    path = tmp_path / "launch.py"
    with pytest.raises(pk.KernelError, match=message) as caught:
        load(path, LAUNCH.format(launch=launch))
    assert (caught.value.file, caught.value.line) == (str(path), marked_line(path))


@pytest.mark.parametrize(
    ("reducer", "kernel", "message"),
    [
        (
            "MaxLoc",
            "(i, acc):\n    acc += i",
            "acc is an accumulator of pk.MaxLoc; use its fields: acc.val, acc.loc",
        ),
        ("MinMax", "(i, acc):\n    acc.val = i", "use its fields: acc.min_val, acc.max_val"),
        ("MinLoc", "(i, acc):\n    acc.loc = i < acc", "use its fields"),
        ("BOr", "(i, acc): pass", "acc is a float64, which pk.BOr cannot reduce"),
        ("Max", "(i, acc: pk.Acc[pk.complex64]): pass", "which pk.Max cannot reduce"),
    ],
)
def test_an_accumulator_that_does_not_fit_its_reducer(
    reducer: str, kernel: str, message: str, tmp_path: Path
) -> None:
    path = tmp_path / "kernel.py"
    module = load(path, f"@pk.workunit\ndef kernel{kernel}  # here\n")
    with pytest.raises(pk.KernelError, match=message) as caught:
        pk.parallel_reduce(4, module["kernel"], reducer=getattr(pk, reducer))
    assert caught.value.line == marked_line(path)


def test_a_fault_in_a_function_names_that_function_s_file(tmp_path: Path) -> None:
    helper = load(tmp_path / "helper.py", "@pk.function\ndef bad() -> int:\n    return missing  # here\n")
    module = load(tmp_path / "main.py", "@pk.workunit\ndef kernel(i):\n    bad()\n")
    module["bad"] = helper["bad"]
    with pytest.raises(pk.KernelError, match=rf"helper\.py:{marked_line(tmp_path / 'helper.py')}: missing"):
        pk.parallel_for(1, module["kernel"])


def test_a_kernel_with_no_source() -> None:
    module = {"pk": pk}
    exec("@pk.workunit\ndef kernel(i): pass", module)
    with pytest.raises(pk.KernelError, match="cannot find the source of kernel"):
        pk.parallel_for(1, module["kernel"])


def test_an_expression_too_deep_to_translate(tmp_path: Path) -> None:
    module = load(tmp_path / "deep.py", "@pk.workunit\ndef kernel(i):\n    x = i" + " + i" * 600)
    with pytest.raises(pk.KernelError, match="too long"):
        pk.parallel_for(1, module["kernel"])
