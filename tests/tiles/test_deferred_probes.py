"""A kernel that is slow to build has probes only at its breakpoints, until the user needs more."""

import pytest


@pytest.fixture
def session(debug, env, tmp_path):
    env["PKDB_CACHE_DIR"] = str(tmp_path)  # A variant that has been built before is not deferred.
    session = debug("heavy.py")
    session.stop_at("added", "step == 1 and program_id(0) == 1")
    return session


def test_the_first_step_builds_the_rest_and_keeps_what_was_assigned(session):
    session.send("total[:] = 5")
    assert "Compiling heavy" in (stop := session.send("next")) and "# doubled" in stop
    assert session.value("program_id(0), step, total[0]") == "(1, 1, 6.0)"
    session.send(f"tbreak {session.at('stored')}")
    assert "Compiling" not in session.send("continue") and session.value("total[0]") == "28.0"
    assert "x 256.0 out 28.0" in session.send("continue")


def test_so_does_a_breakpoint_on_another_line(session):
    assert "Compiling heavy" in session.stop_at("stored")
    assert session.value("program_id(0), total[0]") == "(1, 8.0)"
