"""`capture`, `--capture` and `pkdb replay` with PyKokkos, and `rewind` at a fault."""

import json
import shutil
import sys
import zipfile

import pytest
from driver import PROGRAMS, line_of, run, run_command

FOLDER = PROGRAMS / "captures"
PROGRAM, LIBRARY = FOLDER / "program.py", FOLDER / "stencils.py"
EMBEDDED = ("--runtime", "embedded")
BLENDED = "left = [ 0.  7. 13. 19. 25. 31.]\nresult = 95.0\n"


def at(marker):
    return f"stencils.py:{line_of(LIBRARY, marker)}"


@pytest.mark.parametrize(
    "stop", [f"{PROGRAM}:{line_of(PROGRAM, 'blend')}", f"{LIBRARY}:{line_of(LIBRARY, 'sum')} if i == 5"]
)
def test_a_launch_replays_from_its_inputs_without_its_library(start, tmp_path, stop):
    pkdb = start(*EMBEDDED, "-c", f"tbreak {stop}", "-c", "run", PROGRAM)
    assert pkdb.send("capture blend.zip").startswith("Saved the launch of blend in blend.zip (")
    assert BLENDED in pkdb.send("continue")
    with zipfile.ZipFile(tmp_path / "blend.zip") as archive:
        assert [name for name in archive.namelist() if name.startswith("data/")] == ["data/left.npy"]
        contents = b"".join(map(archive.read, archive.namelist()))
    assert b"secret" not in contents and str(FOLDER).encode() not in contents

    replay = start("replay", "blend.zip", "--on", "serial")
    assert replay.greeting.startswith("A launch of blend, saved on OpenMP.\n")
    assert "-> result = pykokkos.parallel_reduce(policy, sources.stencils.blend, left=left" in replay.greeting
    assert "(16,), True" in replay.send("p left.strides, saved.np.may_share_memory(left, right)")
    replay.send(f"tbreak {at('weighted')} if x == 4")
    assert f"breakpoint hit at {at('weighted')}\n  blend, iteration 2 of" in replay.send("continue")
    assert BLENDED in replay.send("continue")


def test_the_launch_that_fails_a_check_is_saved(tmp_path):
    failed = run(*EMBEDDED, "--batch", "--check", "bounds", "--capture", "bad.zip", PROGRAM, 3, cwd=tmp_path)
    headline = next(line for line in failed.output.splitlines() if "check failed" in line)
    assert failed.status == 70 and at("gather") in headline
    assert "Saved the launch of run in bad.zip" in failed.output
    again = run("replay", "bad.zip", "--batch", "--check", "bounds", cwd=tmp_path)
    assert again.status == 70 and again.output.count(headline) == 2
    assert run(*EMBEDDED, "--batch", "--capture", "none.zip", PROGRAM, cwd=tmp_path).status == 0
    assert [each.name for each in tmp_path.iterdir()] == ["bad.zip"]


@pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not installed")
def test_rewind_at_a_fault_gives_the_variables_and_the_fault_stays(start, tmp_path):
    pkdb = start(*EMBEDDED, "--capture", "fault.zip", "-c", "run", PROGRAM, 2**44)
    assert "Saved the launch of run in fault.zip" in pkdb.greeting
    assert "not recorded" in pkdb.send("p place")
    assert f"Bounds check failed at {at('gather')}" in pkdb.send("rewind")
    assert pkdb.send("p place - j").startswith(f"place - j = {2**44}\n")
    assert pkdb.send("back").endswith("# place\n")
    assert "still at its fault" in pkdb.send("quit")
    assert "not recorded" in pkdb.send("p place")
    assert pkdb.send("set check") == "check: off\n"
    again = run("replay", "fault.zip", "--batch", cwd=tmp_path)
    assert again.status == 70 and f"#0 run at {at('gather')}" in again.output


def test_a_file_of_version_1_replays_and_unpacks_into_a_plain_script(tmp_path):
    kept = FOLDER / "version_1.zip"
    assert run("replay", kept, "--batch").output.endswith(BLENDED)
    assert "Its script is plain/launch.py" in run("replay", kept, "--unpack", "plain", cwd=tmp_path).output
    assert json.loads((tmp_path / "plain" / "capture.json").read_text())["version"] == 1
    script = [sys.executable, "-m", "pkdb.kokkos", "plain/launch.py", "serial"]
    assert run_command(script, cwd=tmp_path).output == BLENDED
    assert "is not an empty folder" in run("replay", kept, "--unpack", "plain", cwd=tmp_path).output
    assert "give one of Cuda, HIP, OpenMP, Serial" in run("replay", kept, "--on", "interpreter").output


def test_capture_replaces_no_other_file(start, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    pkdb = start(*EMBEDDED, "-c", f"tbreak {line_of(PROGRAM, 'blend')}", "-c", "run", PROGRAM)
    assert "is no capture; give another name" in pkdb.send("capture notes.txt")
    assert "Cannot write" in pkdb.send("capture missing/launch.zip")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["mine"]
    assert "cannot write" in run("--capture", tmp_path / "missing" / "x.zip", PROGRAM).output
