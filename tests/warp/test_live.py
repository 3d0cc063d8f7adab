import shutil

import pytest
from driver import PROGRAMS, line_of, run

TROUBLE = PROGRAMS / "warp" / "trouble.py"


@pytest.fixture
def script(tmp_path):
    return type(tmp_path)(shutil.copy(PROGRAMS / "warp" / "edited.py", tmp_path))


def test_compare_and_reload(start, script):
    pkdb, text = start(script), script.read_text()
    pkdb.send(f"break {line_of(script, 'launch')} if step == 1")
    assert "step 0 [4.0, 2.0]" in pkdb.send("continue")
    compared = pkdb.send("compare other")
    assert "state.x" in compared and "4 of 8" in compared and "***" not in compared
    script.write_text(text.replace("SCALE * value", "nothing * value"))
    assert "Nothing is reloaded" in pkdb.send("reload")
    script.write_text(text.replace("SCALE * value", "SCALE * value * 10.0"))
    assert "Reloaded scaled" in pkdb.send("reload")
    assert "step 1 [100.0, 40.0]" in pkdb.send("continue")


def test_going_back_and_a_capture(start, script, tmp_path):
    pkdb = start(script)
    pkdb.send(f"tbreak {line_of(script, 'end')} if i == 3")
    pkdb.send("continue")
    assert "***" not in pkdb.send(f"capture {tmp_path / 'saved'}")
    assert "# store" in pkdb.send("back")
    assert "= [2.0, 1.0]" in pkdb.send("p moved")
    assert "iteration 3 of 4" in pkdb.send("rewind")
    assert "= [1.0, 1.0]" in pkdb.send("p state.x[3]")
    assert "step 1 [10.0, 4.0]" in pkdb.send("continue")
    replay = start("replay", tmp_path / "saved")
    replay.send(f"break edited.py:{line_of(script, 'store')} if i == 3")
    assert "advance, iteration 3 of 4" in replay.send("continue")
    assert "= [2.0, 1.0]" in replay.send("p moved")


@pytest.mark.parametrize(("trouble", "status"), [("hang", 124), ("fault", 70)])
def test_a_hang_or_a_fault_names_its_launch(trouble, status):
    result = run("--batch", "--hang-timeout", "1", TROUBLE, trouble)
    assert result.status == status and "stray" in result.output
    assert f"advance at trouble.py:{line_of(TROUBLE, 'launch')}" in result.output


def test_a_variant_is_never_built_from_other_constants(tmp_path):
    """Warp does not compile again for a global that has changed. Nor does pkdb write to its cache."""
    commands = [f"break {line_of(TROUBLE, 'wait')} if $launch == 2", "continue"]
    output = run(TROUBLE, "changed", commands=commands, env={"WARP_CACHE_PATH": str(tmp_path)}).output
    assert "cannot stop in stray: something that it reads has changed" in output and "ended" in output
    assert (
        run("--batch", "--check", "bounds", TROUBLE, "changed", env={"WARP_CACHE_PATH": str(tmp_path)}).status
        == 0
    )
    assert len(list(tmp_path.rglob("*.o"))) == 1
