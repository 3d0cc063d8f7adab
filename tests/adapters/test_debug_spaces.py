"""Programs written for the published pkdb, which name DebugOpenMP, DebugCuda or DebugHIP."""

from driver import PROGRAMS, line_of

PROGRAM = PROGRAMS / "kokkos" / "debug_spaces.py"


def test_they_run_and_stop_in_the_ordinary_space(start, backend):
    pkdb = start(*backend.options, PROGRAM, *backend.arguments)
    pkdb.send(f"break {line_of(PROGRAM, 'add')} if i == 2 and a[i] < 2")
    for command, before in (("run", 0.0), ("continue", 1.0)):
        assert f"{backend.space} kernel breakpoint hit" in pkdb.send(command)
        assert f"a[i] = {before}\n" in pkdb.send("print a[i]")
    assert f"result [41.0, 41.0, 41.0, 41.0] {not backend.on_gpu} False\n" in pkdb.send("continue")
    assert pkdb.finish()[0] == 0
