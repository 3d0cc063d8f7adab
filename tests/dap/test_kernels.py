"""The editor in kernels, and on ranks."""

import subprocess
import sys

import pytest
from driver import PROGRAMS, is_alive, line_of, process_field

SCALED = PROGRAMS / "editor" / "scaled.py"


def at(*places):
    return [(function, line_of(SCALED, marker)) for function, marker in places]


def test_stepping_into_a_kernel_and_out_again(editor, tmp_path):
    editor.launch(SCALED, env={"PKDB_CACHE_DIR": str(tmp_path / "cache")})
    editor.break_at(SCALED, launch={})
    editor.stop("configuration_done")
    host = [("run", "launch"), ("<module>", "main")]
    for move, stack in [
        ("step_in", [("scale", "first"), *host]),
        ("next", [("scale", "call"), *host]),
        ("step_in", [("twice", "twice"), ("scale", "call"), *host]),
        ("step_out", [("scale", "store"), *host]),
        ("step_out", [("run", "after"), host[1]]),
    ]:
        assert editor.stop(move, 1)["reason"] == "step"
        assert [name for name, _ in editor.stack()] == [name for name, _ in stack]
        assert editor.stack()[1:] == at(*stack)[1:]
        assert move == "step_out" or editor.stack()[0] == at(*stack)[0]
    assert editor.event("progressStart")["progressId"] == editor.event("progressEnd")["progressId"]
    assert editor.finish() == 0 and editor.output("stdout") == "result 15.0\n"


def test_values_at_a_kernel_stop(editor):
    editor.launch(SCALED)
    _, stopping = editor.break_at(
        SCALED, first={"condition": "i == 4", "logMessage": "a[{i}] is {a[i]}"}, store={"condition": "i == 5"}
    )
    assert editor.stop("configuration_done")["hitBreakpointIds"] == [stopping["id"]]
    assert "a[4] is 4.0\n" in editor.output("console")
    assert "scale, iteration 5 of 8" in editor.call("threads")["threads"][0]["name"]
    assert [editor.value("new", context=context) for context in ("hover", "watch", "repl")] == ["10.0"] * 3
    assert editor.value("whereami", context="repl").startswith("Location: scaled.py")

    frame = editor.locals_of()
    variables = editor.children(frame)
    assert [variables[name]["type"] for name in ("a", "table", "old")] == [
        "float64[1000000]",
        "float64[2, 3]",
        "float",
    ]
    large = variables["a"]
    assert large["indexedVariables"] == 1_000_000
    page = editor.children(large["variablesReference"], filter="indexed", start=999_998, count=5)
    assert {name: each["value"] for name, each in page.items()} == {
        "[999998]": "999998.0",
        "[999999]": "999999.0",
    }
    ranges = editor.children(large["variablesReference"])
    inner = editor.children(ranges["[990000:1000000]"]["variablesReference"])["[990100:990200]"]
    assert (
        len(ranges) == 100 and editor.children(inner["variablesReference"])["[990101]"]["value"] == "990101.0"
    )
    assert editor.children(editor.locals_of(1))["table"]["type"] == "float64[2, 3]"

    row = editor.children(variables["table"]["variablesReference"])["[1]"]["variablesReference"]
    assert editor.children(row)["[2]"]["value"] == "5.0"
    editor.call("set_variable", row, "[2]", "0.5")
    assert editor.call("set_variable", frame, "new", "old + 95")["value"] == "100.0"
    assert editor.finish() == 0 and editor.output("stdout") == "result 100.5\n"


def test_another_thread_has_its_own_frames(editor):
    editor.launch(SCALED)
    editor.break_at(SCALED, first={})
    editor.stop("configuration_done")
    assert editor.value("i") == "0"
    _, other = editor.call("threads")["threads"]
    editor.frames = editor.call("stack_trace", other["id"])["stackFrames"]
    assert editor.value("i") == "4" and editor.stack()[1] == at(("run", "launch"))[0]
    editor.stop("next", other["id"])
    assert editor.value("old") == "4.0"


def test_a_data_breakpoint(editor):
    editor.launch(SCALED)
    editor.break_at(SCALED, launch={})
    editor.stop("configuration_done")
    frame = editor.locals_of()
    array = editor.children(frame)["a"]["variablesReference"]
    editor.children(array, start=0, count=8)
    assert editor.request("dataBreakpointInfo", variablesReference=frame, name="a")["dataId"] is None
    element = editor.request("dataBreakpointInfo", variablesReference=array, name="[6]")["dataId"]
    assert editor.request("setDataBreakpoints", breakpoints=[{"dataId": element}])["breakpoints"][0][
        "verified"
    ]
    stop = editor.stop("continue_execution", 1)
    assert stop["reason"] == "data breakpoint" and "a[6] 6.0 -> 17.0" in stop["description"]
    assert editor.value("i") == "6"


def test_a_hang_is_an_exception_that_carries_its_diagnosis(editor):
    editor.launch(PROGRAMS / "kokkos" / "endless.py", hangTimeout=1)
    stop = editor.stop("configuration_done")
    assert (stop["reason"], stop["description"]) == ("exception", "OpenMP kernel hang in spin")
    assert "spin at endless.py:" in editor.request("exceptionInfo", threadId=1)["description"]
    assert [name for name, _ in editor.stack()] == ["spin", "<module>"] and editor.value("limit") == "1"
    editor.request("terminate")
    editor.event("terminated")


def test_a_failed_check_is_an_exception(editor, tmp_path):
    program = tmp_path / "beyond.py"
    program.write_text(SCALED.read_text().replace("table[1][2]", "table[1][i]"))
    editor.launch(program, check=["bounds"])
    stop = editor.stop("configuration_done")
    assert stop["reason"] == "exception" and stop["description"].startswith(
        "Bounds check failed at beyond.py"
    )
    assert int(editor.value("i")) >= 3


@pytest.mark.gpu
def test_a_million_gpu_threads_are_a_few_groups(editor):
    yax = PROGRAMS.parent.parent / "examples" / "yax.py"
    editor.launch(yax, args=["1000000", "cuda"])
    editor.call("set_breakpoints", {"path": str(yax)}, [{"line": 19, "condition": "j == 200"}])
    editor.stop("configuration_done")
    assert editor.value("temp2") == "3206.0" and editor.stack()[:2] == [("yAx", 19), ("run", 30)]
    assert 2 <= len(editor.call("threads")["threads"]) <= 12
    assert editor.finish() == 0


def test_attach_shows_a_running_kernel_and_leaves_it_running(editor):
    endless = PROGRAMS / "kokkos" / "endless.py"
    allowed = "import pkdb, runpy; pkdb.allow_attach(); runpy.run_module('pkdb.kokkos', run_name='__main__')"
    with subprocess.Popen(
        [sys.executable, "-c", allowed, endless], stdout=subprocess.PIPE, text=True
    ) as program:
        try:
            while (line := program.stdout.readline()) != "launching 1\n":
                assert line
            editor.call("attach", processId=str(program.pid))
            editor.stop("configuration_done")
            while editor.stack()[0][0] != "spin":  # It was still on its way into the kernel.
                editor.call("continue_execution", 1)
                editor.stop("pause", 1)
            assert editor.frames[0]["source"]["path"] == str(endless)
            editor.process.stdin.close()
            assert editor.process.wait() == 0
            assert is_alive(program.pid) and process_field(program.pid, "TracerPid") == "0"
        finally:
            program.kill()


def test_ranks_are_threads(mpirun, editor):
    halo = PROGRAMS / "ranks" / "halo.py"
    editor.launch(halo, launcher=mpirun(2)[-1])
    assert [each["name"] for each in editor.call("threads")["threads"]] == ["Rank 0", "Rank 1"]
    editor.break_at(halo, average={"condition": "rank == 1 and step == 1 and i == 1"})
    stop = editor.stop("configuration_done")
    assert (stop["threadId"], stop["allThreadsStopped"], editor.stack()[0][0]) == (2, False, "smooth")
    assert editor.stop("pause", 1)["threadId"] == 1
    assert editor.value("rank") == "0"
    assert editor.value("all pp rank", context="repl") == "[0] 0\n[1] 1"
    assert editor.finish() == 0 and "mass 8.0" in editor.output("stdout")


def test_stepping_back_and_restarting_the_frame(editor):
    editor.launch(SCALED)
    editor.break_at(SCALED, store={"condition": "i == 5"})
    editor.stop("configuration_done")
    editor.request("stepBack", threadId=1)
    assert editor.stop()["reason"] == "step"
    assert editor.stack()[0] == at(("scale", "call"))[0] and editor.value("old") == "5.0"
    editor.request("restartFrame", frameId=editor.frames[0]["id"])
    editor.stop()
    assert editor.stack()[0] == at(("scale", "first"))[0] and editor.value("i") == "5"
    editor.break_at(SCALED)
    assert editor.finish() == 0 and editor.output("stdout") == "result 15.0\n"
