"""parallel_launch and compare."""

import re

import ml_dtypes
import numpy as np
import pytest
from driver import EXAMPLES, PROGRAMS, is_alive, line_of, wait_until
from pkdb.live import report
from pkdb.live.differences import Tolerance

RIVALS = PROGRAMS / "live" / "rivals.py"
ENTRY = "pkdb.live.entry_process"


def stop_at(marker):
    return "-c", f"break {line_of(RIVALS, marker)}", "-c", "run"


@pytest.fixture
def pkdb(start, backend):
    return start(*backend.options, *stop_at("launch"), RIVALS, *backend.arguments)


@pytest.fixture
def embedded(start):
    return start("--runtime", "embedded", *stop_at("launch"), RIVALS)


def statuses(answer):
    return re.findall(r"^Status: (\w+)$", answer, re.M)


def test_the_example(start):
    pkdb = start("--runtime", "embedded", "-c", "break 27", "-c", "run", EXAMPLES / "variants.py")
    answer = pkdb.send("parallel_launch scale n v=a ; scale_off n v=a ; scale_add Serial n v=a")
    assert answer.startswith(
        "=== Parallel Kernel Launch Results ===\n"
        "--- Kernel: scale [OpenMP] (#1 of 3) ---\nStatus: SUCCESS\nTime: "
    )
    assert "\nv: 300 of 1000 elements differ, first at [700]: 2.0 vs 3.0\n" in answer
    assert "#3 scale_add [Serial] ---\nv: identical\n" in answer
    assert pkdb.send("launches") == "No kernel has been launched yet.\n"
    assert "sums 2000.0 2000.0" in pkdb.send("continue")


def test_compare_takes_the_launch_of_this_line_and_leaves_the_program_alone(pkdb, backend):
    answer = pkdb.send("compare nearly double@serial")
    assert statuses(answer) == ["SUCCESS"] * 3
    assert "v: 8 of 8 elements differ, first at [0]: 0.0 vs 1e-09\n" in answer
    assert "#3 double [Serial] ---\nv: identical\n" in answer
    assert pkdb.send("set tolerance 1e-6") == "tolerance: 1e-06\n"
    assert "v: within tolerance\n" in pkdb.send("compare nearly")
    pkdb.send(f"tbreak {line_of(RIVALS, 'reduction')}")
    pkdb.send("continue")
    assert pkdb.send("compare @serial").count("Return value: 168.0\n") == 2
    assert f"sum 168.0 {'Cuda' if backend.on_gpu else 'OpenMP'}\n" in pkdb.send("continue")


def test_only_mut_is_written_back(pkdb):
    answer = pkdb.send(
        "parallel_launch double 4 mut:v=v[4:] ; reduce add_up pk.RangePolicy(1, n - 5) v k = 1 + 1.0"
    )
    assert "Return value: 6.0\n" in answer
    assert pkdb.send("p v.tolist()") == "[0.0, 1.0, 2.0, 3.0, 8.0, 10.0, 12.0, 14.0]\n"


def test_functors_are_copied_with_their_views(start, backend):
    pkdb = start(*backend.options, *stop_at("functor"), RIVALS, *backend.arguments)
    assert "self.cells: 1 of 12 elements differ, first at [2, 1]: 1.0 vs 0.0" in pkdb.send(
        "compare fill_most"
    )
    assert pkdb.send("p float(grid.cells.data.sum())") == "0.0\n"
    assert statuses(pkdb.send("parallel_launch grid.fill_most 4 value=2.0 mut:cells")) == ["SUCCESS"]
    assert pkdb.send("p float(grid.cells.data.sum()), grid.value") == "(6.0, 1.0)\n"


def test_arguments_that_overlap_still_do_and_gaps_are_not_written(embedded):
    embedded.send("parallel_launch chain 4 a=v[::2] mod:b=v[::2] ; chain 1 mut:a=v[7:] b=v[5:]")
    assert embedded.send("p v.tolist()") == "[6.0, 1.0, 6.0, 3.0, 6.0, 5.0, 6.0, 5.0]\n"


def test_an_entry_that_crashes_hangs_or_does_not_compile_fails_alone(pkdb):
    pkdb.send("set hang_timeout 2")
    answer = pkdb.send("parallel_launch crash n mut:v ; spin 1 v ; double n w=v ; double n v ; nearly n v")
    assert statuses(answer) == ["FAILED", "FAILED", "FAILED", "SUCCESS", "SUCCESS"]
    assert re.search("SIGSEGV|illegal", answer)
    assert "still running after 2 s" in answer
    assert "#4 double" in answer.partition("Comparison")[2]
    assert "Not written back" in answer
    assert pkdb.pid_of(ENTRY) is None
    pkdb.send("set hang_timeout off")
    assert "sum 168.0" in pkdb.send("continue")


def test_ctrl_c_gives_up_the_entries_that_still_run(start):
    pkdb = start("--runtime", "embedded", *stop_at("launch"), RIVALS, terminal=True)
    pkdb.type("parallel_launch spin Serial 1 v")
    pkdb.read_until("Running the entries")
    pkdb.interrupt()
    assert "Status: FAILED\nReason: interrupted after" in pkdb.answer()
    assert "sum 168.0" in pkdb.send("continue")


def test_entries_end_with_pkdb(embedded):
    embedded.type("parallel_launch spin Serial 1 v")
    wait_until(lambda: embedded.pid_of(ENTRY), "the entry has started")
    entry = embedded.pid_of(ENTRY)
    embedded.process.kill()
    wait_until(lambda: not is_alive(entry), "the entry has ended")


def test_mistakes_are_refused_before_anything_runs(embedded):
    for command, complaint in [
        ("parallel_launch", "Usage"),
        ("parallel_launch double", "needs a policy"),
        ("parallel_launch duoble n v", "No kernel named duoble"),
        ("parallel_launch doubled n v", "doubled is not a kernel|is a helper"),
        ("parallel_launch double Vulkan n v", "Vulkan: NameError"),
        ("parallel_launch double v v", "a policy is an integer"),
        ("parallel_launch double n v=v[", "bracket"),
        ("parallel_launch double n v[0]", "is not an argument"),
        ("parallel_launch double n v v", "twice"),
        ("parallel_launch add_up n v mut:k=1.0", "mut:k is not an array"),
        ("parallel_launch double n mut:v ; nearly 1 mut:v=v[3:]", "both write back"),
        ("parallel_launch Grid.fill n", "needs its functor"),
        ("compare", "Usage"),
        ("compare chain", "does not fit this launch"),
        ("compare double@vulkan", "There is no space 'vulkan'"),
        ("set tolerance close", "the tolerance must be"),
        ("set tolerance -1", "the tolerance must be"),
    ]:
        assert re.match(rf"\*\*\* .*({complaint})", embedded.send(command)), command
    assert embedded.send("set tolerance ulp 4 rel 0.5") == "tolerance: rel 0.5 ulp 4\n"
    embedded.send("continue")
    assert "launches no kernel" in embedded.send("compare double")


ONE = np.float32(1)


@pytest.mark.parametrize(
    ("one", "other", "tolerance", "expected"),
    [
        ([np.nan, 0.0], [np.nan, -0.0], (), "v: identical|  NaNs: 1 vs 1"),
        (
            [1.0, 2.0],
            [1.0, np.nan],
            (9, 9, 9),
            "v: 1 of 2 elements differ, first at [1]: 2.0 vs nan|  NaNs: 0 vs 1",
        ),
        ([np.inf], [1e308], (0, 1, 0), "v: 1 of 1 elements differ, first at [0]: inf vs 1e+308|"),
        ([-5e-324], [5e-324], (), "|largest ULP difference 2;"),
        ([ONE], [np.nextafter(ONE, 2 * ONE)], (), "1.0 vs 1.0000001|largest ULP difference 1;"),
        (
            [ONE],
            [np.nextafter(ONE, 2 * ONE)],
            (0, 0, 1),
            "v: within tolerance|1 unequal but within tolerance",
        ),
        ([1.0, 1.0, 1.0], [1.1, 2.0, 4.0], (0.5, 0, 0), "2 of 3 elements differ, first at [1]|3.0 at [2]"),
        ([-(2**63)], [2**63 - 1], (), f"|largest absolute difference {2**64 - 1} at [0]"),
        ([True], [False], (), "True vs False|difference 1 at"),
        ([1 + 1j], [1 + 2j], (), "(1+1j) vs (1+2j)|difference 1.0 at"),
        ([ml_dtypes.bfloat16(1)], [ml_dtypes.bfloat16(1.0078125)], (), "|largest ULP difference 1;"),
        ([ONE], [1.0], (), "v: identical|types: float32 vs float64"),
        ([1.0], [1.0, 1.0], (), "v: shapes differ, (1,) vs (2,)"),
        ([], [], (), "v: identical"),
    ],
)
def test_differences(one, other, tolerance, expected):
    lines = list(report.describe("v", np.array(one), np.array(other), Tolerance(*tolerance)))
    for part, line in zip(expected.split("|"), lines, strict=True):
        assert part in line


def test_differences_are_found_across_blocks_in_row_major_order():
    one = np.zeros((1500, 1000), order="F")
    other = one.copy()
    other[1400, 3], other[1100, 900] = 7, 1
    first, details = report.describe("v", one, other, Tolerance())
    assert first == "v: 2 of 1500000 elements differ, first at [1100, 900]: 0.0 vs 1.0"
    assert "7.0 at [1400, 3]" in details
