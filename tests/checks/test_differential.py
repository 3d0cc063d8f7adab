"""A correct program gives the same output, files and status plain, under --batch, and under every check."""

import re
import subprocess
import sys
import zipfile

import pytest
from checks.random_programs import random_program
from driver import PATIENCE, PKDB

CHECKS = ["bounds", "nan", "inf", "bounds,nan,inf"]
VERDICT = re.compile(r"pkdb: checked \d+ launches of 3 kernels; not checked: nothing\n\Z")


def contents(path):
    if path.suffix != ".npz":
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:  # whose own bytes hold the time
        return [archive.read(name) for name in archive.namelist()]


def outcome(folder, *command):
    folder.mkdir()
    done = subprocess.run(
        [*map(str, command), "an argument"],
        input="one\ntwo\nthree\n",
        capture_output=True,
        text=True,
        cwd=folder,
        timeout=PATIENCE,
    )
    files = {path.name: contents(path) for path in folder.iterdir()}
    return {"status": done.returncode, "output": done.stdout, "errors": done.stderr, "files": files}


@pytest.mark.parametrize("seed", range(4))
def test_a_random_program(seed, tmp_path):
    program = tmp_path / "program.py"
    program.write_text(random_program(seed))
    plain = outcome(tmp_path / "plain", sys.executable, "-m", "pkdb.kokkos", program)
    assert plain["files"]["log.csv"] and plain["files"]["arrays.npz"], plain["errors"]

    batch = [*PKDB, "--runtime", "embedded", "--batch"]
    assert outcome(tmp_path / "batch", *batch, program) == plain
    for checks in CHECKS:
        checked = outcome(tmp_path / checks, *batch, "--check", checks, program)
        checked["errors"], verdicts = VERDICT.subn("", checked["errors"])
        assert (checked, verdicts) == (plain, 1), checks


LEAVES_IT_TO_PYTHON = """\
import numpy as np
import pykokkos as pk

class Checkpoint:
    def __del__(self):
        print("saved", log.name)

@pk.workunit
def fill(i, v):
    v[i] = 1

checkpoint, log = Checkpoint(), open("log.csv", "w")
pk.parallel_for(1, fill, v=np.zeros(1))
log.write("never closed")
"""


@pytest.mark.parametrize("options", [[], ["--check", "bounds"]], ids=["batch", "checked"])
def test_python_still_closes_files_and_runs_destructors_at_exit(options, tmp_path):
    program = tmp_path / "program.py"
    program.write_text(LEAVES_IT_TO_PYTHON)
    done = outcome(tmp_path / "run", *PKDB, "--runtime", "embedded", "--batch", *options, program)
    assert (done["output"], done["files"]) == ("saved log.csv\n", {"log.csv": b"never closed"})
