"""Whole programs, the checks made at run time, and the hooks for the debugger."""

import ast
import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pkdb.kokkos as pk
import pytest
from embedded.machine import same
from embedded.programs import load, marked_line, run_script
from pkdb.common.verbatim import Verbatim
from pkdb.kokkos import dispatch

YAX = Path(__file__).parents[2] / "examples" / "yax.py"


@pytest.mark.parametrize(
    "arguments", [["256"], pytest.param(["256", "cuda"], marks=pytest.mark.gpu)], ids=str
)
def test_the_example(arguments: list[str]) -> None:
    done = run_script(YAX, *arguments)
    assert (done.returncode, done.stdout, done.stderr) == (0, "result 44575360.0\n", "")


def test_an_awkward_file_keeps_its_output_in_order(tmp_path: Path) -> None:
    folder = tmp_path / 'a "quoted" \\ földer??'
    folder.mkdir()
    (folder / "kernels.py").write_bytes(
        b"\xef\xbb\xbffrom __future__ import annotations\r\n"
        b"from pykokkos.interface.data_types import int64\r\nfrom pykokkos import workunit as w, printf\r\n"
        b"@w\r\ndef say(i: int64):\r\n\tprintf('kernel %d\\n', i * i)\r\n"
    )
    (folder / "main.py").write_text(
        "import sys, pathlib, pykokkos, kernels\n"
        "pathlib.Path(kernels.__file__).write_text('edited after the import')\n"
        "print('before', __name__, sys.argv[1:])\n"
        "pykokkos.parallel_for(pykokkos.RangePolicy(100000, 100001), kernels.say)\n"
        "print('after')\n"
        "sys.exit(3)\n"
    )
    done = run_script(folder / "main.py", "-x")
    assert (done.returncode, done.stderr) == (3, "")
    assert done.stdout == "before __main__ ['-x']\nkernel 10000000000\nafter\n"


def test_a_refusal_is_one_message(tmp_path: Path) -> None:
    script = tmp_path / "solve.py"
    script.write_text("import pykokkos.linalg\n")
    done = run_script(script)
    assert done.returncode == 1
    assert done.stderr.startswith(f"KernelError: {script}:1: the module pykokkos.linalg is not supported")
    assert done.stderr.splitlines()[1:] == ["    import pykokkos.linalg"]


def test_no_compiler(tmp_path: Path) -> None:
    done = run_script(YAX, PATH=str(tmp_path), CXX="")
    assert done.returncode == 1
    assert "yax.py:30: kernels need a C++ compiler" in done.stderr and "Traceback" not in done.stderr


def test_a_missing_script() -> None:
    done = run_script("nowhere.py")
    assert (done.returncode, done.stderr) == (
        2,
        "pkdb.kokkos: cannot open nowhere.py: No such file or directory\n",
    )


def test_values_are_checked_at_every_launch(tmp_path: Path) -> None:
    module = load(
        tmp_path / "k.py", "@pk.workunit\ndef add(i, acc: pk.Acc[int], by: pk.uint8):\n    acc += by\n"
    )
    assert pk.parallel_reduce(2, module["add"], by=255) == 510
    for by in (256, -1):
        with pytest.raises(pk.KernelError, match="the value of by does not fit"):
            pk.parallel_reduce(2, module["add"], by=by)
    with pytest.raises(pk.KernelError, match=r"annotate it `i: pk\.int64`"):
        pk.parallel_reduce(2**31, module["add"], by=1)
    with pytest.raises(pk.KernelError, match=r"the initial value 0\.5 does not fit"):
        pk.parallel_reduce(2, module["add"], 0.5, by=1)


SCRATCH = """
@pk.workunit
def fill(team: pk.TeamMember):
    s: pk.ScratchView1D[float] = pk.ScratchView1D(team.team_scratch(0), 100)  # here
    s[99] = 1
"""


def test_too_little_scratch_memory(tmp_path: Path) -> None:
    fill = load(tmp_path / "k.py", SCRATCH)["fill"]
    with pytest.raises(pk.KernelError, match="the scratch view s does not fit") as caught:
        pk.parallel_for(pk.TeamPolicy(4, 2).set_scratch_size(0, pk.PerTeam(400)), fill)
    assert caught.value.line == marked_line(tmp_path / "k.py")


@pytest.mark.gpu
def test_a_gpu_launch_that_cannot_start_says_why(tmp_path: Path) -> None:
    fill = load(tmp_path / "k.py", SCRATCH)["fill"]
    with pytest.raises(pk.KernelError, match="at most 1024"):
        pk.parallel_for(pk.TeamPolicy(pk.Cuda, 4, 64, 32), fill)
    with pytest.raises(pk.KernelError, match="more than this GPU's shared memory"):
        pk.parallel_for(pk.TeamPolicy(pk.Cuda, 4, 2).set_scratch_size(0, pk.PerTeam(1 << 24)), fill)
    pk.parallel_for(pk.TeamPolicy(pk.Cuda, 4, 2).set_scratch_size(0, pk.PerTeam(800)), fill)
    pk.fence()


FUNCTOR = """
@pk.function
def look_up(values, i: int) -> float:
    return values[i]  # callee
@pk.functor
class Copier:
    def __init__(self):
        self.source, self.target, self.spare = np.arange(256.0), np.zeros(256), 1000
    @pk.workunit
    def copy(self, i: int):
        self.target[i] = look_up(self.source, i)  # caller
"""


def test_a_debug_variant_runs_verbatim_code_on_a_static_schedule(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    functor = load(tmp_path / "k.py", FUNCTOR)["Copier"]()
    (file, workunit), (_, helper) = dispatch.sources(functor.copy)
    assert (file, helper.body[0].lineno) == (
        str(tmp_path / "k.py"),
        marked_line(tmp_path / "k.py", "# callee"),
    )
    index, spare = (ast.parse(text, mode="eval").body for text in ("i", "self.spare"))
    workunit.body.insert(0, Verbatim(["int thread = omp_get_thread_num();"]))
    workunit.body.append(Verbatim(["if (", spare, " == SPARE) threads[", index, "] = thread;"]))
    helper.body = ast.parse("pkdb_result: float = -values[i]\nreturn pkdb_result").body
    prelude = '#include <omp.h>\nextern "C" { int threads[256]; }'
    rewrite = dispatch.Rewrite([workunit, helper], prelude, ["-DSPARE=1000"])

    def debug(launch: dispatch.Launch) -> None:
        assert sorted(launch.arguments) == ["self.source", "self.spare", "self.target"]
        kernel = dispatch.prepare(launch, rewrite)
        assert kernel is dispatch.prepare(launch, rewrite)
        library = ctypes.CDLL(kernel.library)
        usual = library.omp_get_max_threads()
        library.omp_set_num_threads(3)
        kernel.run(launch)
        library.omp_set_num_threads(usual)
        same(list((ctypes.c_int * 256).in_dll(library, "threads")), [0] * 86 + [1] * 85 + [2] * 85)

    monkeypatch.setattr(dispatch, "interceptor", debug)
    pk.parallel_for(256, functor.copy)
    same(functor.target, -np.arange(256.0))


def test_an_ordinary_build_maps_inlined_code_to_python_lines(tmp_path: Path) -> None:
    path = tmp_path / "k.py"
    text = FUNCTOR.replace("return values[i]", "return math.tgamma(values[i])")
    library = dispatch.prepare(
        dispatch.make_launch("for", (256, load(path, text)["Copier"]().copy), {})
    ).library
    listing = subprocess.run(["objdump", "-d", library], capture_output=True, text=True, check=True).stdout
    address = [line.split(":")[0].strip() for line in listing.splitlines() if "<tgamma@plt>" in line][-1]
    stack = subprocess.run(["addr2line", "-ie", library, address], capture_output=True, text=True, check=True)
    places = [line.split(" (")[0] for line in stack.stdout.splitlines() if ".py:" in line]
    assert places == [f"{path}:{marked_line(path, marker)}" for marker in ("# callee", "# caller")]


def test_a_functor_has_the_slots_of_its_bases():
    class Base:
        __slots__ = ("weight",)

    @pk.functor
    class Counter(Base):
        @pk.workunit
        def count(self, i: int, acc: pk.Acc[int]):
            acc += self.weight

    counter = Counter()
    counter.weight = 3
    assert pk.parallel_reduce(2, counter.count) == 6


def test_a_kernel_s_own_names_reducer_and_scratch_keep_their_meaning(tmp_path: Path) -> None:
    text = """
        @pk.workunit(scratch=pk.ViewTypeInfo(trait=pk.Trait.Atomic))
        def kernel(i, acc, scratch, reducer):
            scratch[0] += 1
            acc += reducer
    """
    counter = np.zeros(1)
    assert pk.parallel_reduce(4, load(tmp_path / "k.py", text)["kernel"], scratch=counter, reducer=2) == 8
    same(counter, [4])
