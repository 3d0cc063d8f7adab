"""The race and init checks."""

import re

from driver import PROGRAMS, line_of, run

SILENT = PROGRAMS / "cute" / "silent.py"
RACY = ("reversed_in_shared", "within_a_warp", "histogram")
UNWRITTEN = ("half_filled", "largest")


def at(marker):
    return f"silent.py:{line_of(SILENT, marker)}"


def test_races_in_shared_and_global_memory(start, device):
    pkdb = start("--check", "race", SILENT, *RACY, env=device)
    for read, written in [("reversed", "staged"), ("neighbour", "own")]:
        between = f"is read here and written at line {line_of(SILENT, written)}, with no barrier between"
        assert re.search(rf"Race check failed at {at(read)}: tile\[\d+\] {between}", pkdb.send("continue"))
    said = pkdb.send("continue")
    found = re.search(
        rf"{at('lost')}: out\[(\d+)\] is \w+ by thread (\d+) and (?:\w+ )?by thread (\d+)", said
    )
    element, *threads = map(int, found.groups())
    assert sorted(threads) == [element, element + 64] and f"thread = {element}\n" in pkdb.send("print thread")


def test_unwritten_memory(start, device):
    pkdb = start("--check", "init,nan", SILENT, *UNWRITTEN, "no_mbarrier", env=device)
    empty = "empty" if "CUTE_DSL_LIBS" in device else "empty on a GPU"
    for marker, element, allocated in [
        ("half", "tile[40]", "allocated"),
        ("compared", "values[50]", empty),
        ("arrive", "the mbarrier ready", "for the mbarrier"),
    ]:
        headline = f"Init check failed at {at(marker)}: {element} was never written\n"
        headline += f"  allocated at {at(allocated)}\n"
        assert headline in pkdb.send("continue")
    pkdb.send("quit")


def test_their_mended_twins_pass(device):
    result = run("--batch", "--check", "all", SILENT, *RACY, *UNWRITTEN, "no_mbarrier", "mended", env=device)
    assert (
        result.status == 69
        and "within_a_warp 4032.0\n" in result.output
        and "half_filled 3120.0\n" in result.output
    )
    gap = f"no_mbarrier (1 launch: the race check cannot follow the mbarrier at {at('set up')})"
    assert result.output.endswith(f"checked 5 launches of 5 kernels; not checked: {gap}\n")
