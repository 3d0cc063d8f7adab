"""Random commands that only look and move never crash or hang pkdb, and never change what the program does.

PKDB_WALKS sets the number of seeds.
"""

import os
import random
import subprocess
import sys

import pytest
from driver import PROGRAMS

WALKED = PROGRAMS / "robustness" / "walked.py"
LINES = len(WALKED.read_text().splitlines())
COMMANDS = [
    *["step", "next", "step", "next", "return", "finish", "until", "until {line}", "continue", ""],
    *["break {place}", "break {place} if {test}", "tbreak {place}", "tbreak {place}", "break"],
    *["delete {n}", "disable {n}", "enable {n}", "condition {n} {test}", "ignore {n} {n}", "watch {element}"],
    *[
        "bt",
        "up",
        "down",
        "up {n}",
        "list",
        "list {line}",
        "ll",
        "locals",
        "args",
        "retval",
        "whereami",
        "why",
    ],
    *["print {value}", "p {value}", "pp {value}", "whatis {value}", "display {value}", "undisplay"],
    *["threads", "thread {n}", "iteration {n}", "parallel_print {value}", "divergence", "show {value}"],
    *["set follow {switch}", "set check {check}", "set scan_passes both", "set print_elements {n}"],
    *[
        "help {value}",
        "brake 3",
        "print (",
        "break 0",
        "thread x",
        "iteration (1,",
        "ranks",
        "send -gdb-version",
    ],
]
WORDS = {
    "n": range(7),
    "line": range(1, LINES + 3),
    "place": [*range(8, LINES), "square", "spread", "add_up", "prefix", "rows", "turn", "nowhere"],
    "test": ["i == 3", "x > 4", "a[i] > 20", "$launch == 5", "missing", "a[99] > 0", "str(i) == '2'"],
    "value": [
        "i",
        "x",
        "a",
        "a[i]",
        "a[::2]",
        "b.sum()",
        "acc",
        "k + 1",
        "team",
        "a[99]",
        "1 / 0",
        "square(3.0)",
    ],
    "element": ["a[2]", "b[1:3]", "a[9]"],
    "switch": ["on", "off", "maybe"],
    "check": ["bounds", "nan", "bounds,nan", "off", "off"],
}


@pytest.fixture(scope="module")
def plain_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    done = subprocess.run([sys.executable, "-m", "pkdb.kokkos", WALKED], cwd=folder, check=False)
    assert done.returncode == 3
    return (folder / "results").read_text()


@pytest.mark.parametrize("seed", range(int(os.environ.get("PKDB_WALKS", 3))))
def test_a_walk(start, tmp_path, plain_run, seed):
    choose = random.Random(seed).choice
    pkdb = start("--runtime=embedded", WALKED)
    pkdb.send(f"break {choose(['spread', 'add_up', 'prefix', 'rows'])}")
    pkdb.send("run")
    for _ in range(250):
        if pkdb.prompt is not None:
            pkdb.send(choose(COMMANDS).format(**{name: choose(words) for name, words in WORDS.items()}))
    while pkdb.prompt is not None:
        for command in ("delete", "set check off", "continue"):
            pkdb.send(command)
    assert "(pkdb-omp)" in pkdb.transcript
    assert "Internal error" not in pkdb.transcript and "Traceback" not in pkdb.transcript
    assert pkdb.finish()[0] == 3
    assert (tmp_path / "results").read_text() == plain_run
