"""The editor on Python code, and what it may get wrong."""

import importlib.util
import json
import os
import signal
import sys
from pathlib import Path

import pytest
from driver import PROGRAMS, descendants, is_alive, line_of, wait_until

HOST = PROGRAMS / "editor" / "host.py"


def test_launch_keys_and_output(editor, tmp_path):
    (tmp_path / "a folder").mkdir()
    environment = {"GREETING": "hi", "PYTHONPATH": ":".join([str(HOST.parent), *sys.path])}
    editor.request("launch", module="host", args=["x y"], cwd="a folder", env=environment, stopOnEntry=True)
    assert editor.stop("configuration_done")["reason"] == "entry"
    assert editor.stack() == [("<module>", 1)]
    assert editor.finish() == 3
    expected = f"total 55 {{'a': [1, 2]}} ['x y'] {tmp_path}/a folder hi ''\nContent-Length: 2\r\n\r\n{{}}"
    assert editor.output("stdout") == expected
    assert editor.output("stderr") == "é"


def test_kinds_of_breakpoint(editor):
    # Before the launch, as some editors do.
    (logging, counted) = editor.break_at(
        HOST, square={"logMessage": "n={n} {{1: 'x'}[1]} {m}"}, add={"hitCondition": "%2"}
    )
    assert logging["verified"] and counted["verified"]
    editor.launch(HOST)
    assert editor.stop("configuration_done")["hitBreakpointIds"] == [counted["id"]]
    assert editor.value("n") == "1"
    assert editor.output("console") == "n=0 x <NameError: name 'm' is not defined>\n"
    # A log point on the way does not end a step.
    assert editor.stop("next", 1)["reason"] == "step" and editor.stack()[0] == (
        "main",
        line_of(HOST, "add") - 1,
    )
    assert "n=1 " in editor.output("console")
    editor.stop("continue_execution", 1)
    assert editor.value("n") == "3"

    refused = editor.break_at(HOST, add={"hitCondition": "often"}, report={"condition": "1 +"})
    assert [each["verified"] for each in refused] == [False, False] and "hit condition" in refused[0][
        "message"
    ]
    asked = [{"name": "square", "condition": "n == 5"}, {"name": "missing"}]
    assert [each["verified"] for each in editor.call("set_function_breakpoints", asked)["breakpoints"]] == [
        True,
        False,
    ]
    assert editor.stop("continue_execution", 1)["reason"] == "function breakpoint"
    assert (editor.value("n"), editor.value("total", frame=1)) == ("5", "30")
    editor.stop("step_out", 1)
    assert editor.stack()[0][0] == "main"


def test_variables_and_the_console(editor):
    editor.launch(HOST)
    editor.break_at(HOST, square={"hitCondition": "3"})
    editor.stop("configuration_done")
    box = editor.children(editor.locals_of(1))["box"]
    items = editor.children(box["variablesReference"])["items"]
    numbers = editor.children(items["variablesReference"])["'a'"]["variablesReference"]
    assert editor.children(numbers)["[1]"]["evaluateName"] == "box.items['a'][1]"
    assert editor.call("set_variable", numbers, "[1]", "7")["value"] == "7"
    assert editor.call("set_variable", editor.locals_of(1), "total", "total + 100")["value"] == "101"

    assert editor.value("n", context="repl") == "2"
    assert editor.value("print total", frame=1, context="repl") == "total = 101\n  (type: int)"
    assert editor.value("max(n, 9)", context="repl") == "9"
    assert editor.value("interact", context="repl") is not None and editor.value("n") == "2"
    editor.call("set_variable", editor.locals_of(), "n", "10")
    labels = editor.request("completions", text="box.it", column=7, frameId=editor.frames[1]["id"])
    assert labels["targets"] == [{"label": "items"}]
    editor.value(f"break {line_of(HOST, 'report')}\ncontinue", context="repl")
    assert editor.stop()["reason"] == "breakpoint"
    editor.finish()
    assert editor.output("stdout").startswith("total 151 {'a': [1, 7]}")


@pytest.mark.skipif(importlib.util.find_spec("pykokkos") is not None, reason="PyKokkos is installed")
def test_a_notice_from_an_expression_does_not_hold_up_its_value(editor):
    editor.request("launch", program=str(HOST), stopOnEntry=True)
    editor.stop("configuration_done")
    assert editor.value("__import__('pykokkos').__name__") == "'pkdb.kokkos'"
    editor.finish()
    assert "using pkdb's embedded runtime" in editor.output("console")


def test_a_running_program_takes_breakpoints_and_pauses(editor):
    editor.launch(HOST, args=["spin"])
    editor.call("configuration_done")
    editor.take(lambda each: each.get("body", {}).get("category") == "stderr")
    editor.break_at(HOST, spin={})
    assert editor.stop()["reason"] == "breakpoint"
    editor.break_at(HOST)
    editor.call("continue_execution", 1)
    assert editor.stop("pause", 1)["reason"] == "pause"
    assert "main" in dict(editor.stack())
    processes = descendants(editor.process.pid)
    editor.process.stdin.close()
    assert editor.process.wait() == 0
    wait_until(lambda: not any(map(is_alive, processes)), "all have gone")


def test_a_breakpoint_set_before_the_program_has_said_that_it_runs(editor):
    editor.launch(HOST, args=["spin"], stopOnEntry=True)
    editor.stop("configuration_done")
    (program,) = [
        pid
        for pid in descendants(editor.process.pid)
        if "agent.main" in Path(f"/proc/{pid}/cmdline").read_text()
    ]
    os.kill(program, signal.SIGSTOP)
    editor.call("continue_execution", 1)
    editor.break_at(HOST, spin={})
    os.kill(program, signal.SIGCONT)
    assert editor.stop()["reason"] == "breakpoint"


def test_an_uncaught_exception_stops(editor):
    editor.launch(HOST, args=["raise"])
    stop = editor.stop("configuration_done")
    assert (stop["reason"], stop["description"]) == ("exception", "KeyError: 'lost'")
    assert editor.stack()[0] == ("main", line_of(HOST, "raise"))
    assert editor.request("exceptionInfo", threadId=1)["exceptionId"] == "KeyError"
    assert editor.finish() == 1


def framed(body):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


def test_bad_messages_and_failing_requests_lose_nothing(editor):
    from editor import Refused

    for keys, message in [
        ({"program": "absent.py"}, "does not exist"),
        ({}, "either"),
        ({"program": 3}, "a string"),
    ]:
        with pytest.raises(Refused, match=message):
            editor.request("launch", **keys)
    editor.launch(HOST)
    editor.break_at(HOST, report={})
    editor.stop("configuration_done")
    for data, message in [
        (framed(b"{not json"), "JSON"),
        (framed([1]), "JSON object"),
        (framed(b"[" * 100_000), "deep"),
        (framed({"seq": 900, "type": "request"}), "'command'"),
        (framed({"seq": 901, "type": "request", "command": "threads", "arguments": 1}), "'arguments'"),
        (b"Content-Length: -5\r\n\r\n", "not a number"),
        (b"Content-Length: 99999999999999999999999\r\n\r\n", "longer than"),
        (framed(b" " * (17 << 20)), "longer than"),
    ]:
        editor.write(data)
        assert message in editor.take(lambda each: each.get("success") is False)["message"]
        assert editor.value("total") == "55"
    frame = editor.frames[0]["id"]
    for command, arguments in [
        ("noSuchRequest", {}),
        ("stackTrace", {"threadId": 99}),
        ("stackTrace", {"threadId": "1"}),
        ("variables", {"variablesReference": 12345}),
        ("scopes", {"frameId": -1}),
        ("evaluate", {"expression": "1 / 0", "frameId": frame}),
        ("evaluate", {"expression": "sys.exit(1)", "frameId": frame, "context": "hover"}),
        ("evaluate", {"expression": "nothing()", "frameId": frame, "context": "repl"}),
        ("setVariable", {"variablesReference": editor.locals_of(), "name": "total", "value": "1; n = 2"}),
        ("launch", {"program": str(HOST)}),
    ]:
        with pytest.raises(Refused):
            editor.request(command, **arguments)
    assert editor.value("total") == "55" and editor.finish() == 3


def test_cancel_ends_a_command(editor):
    editor.launch(HOST, stopOnEntry=True)
    editor.stop("configuration_done")
    endless = editor.client.evaluate(
        "import os, time; os.write(1, b'begun'); time.sleep(999)", context="repl"
    )
    editor.take(lambda each: "begun" in each.get("body", {}).get("output", ""))
    editor.request("cancel", requestId=endless)
    assert "KeyboardInterrupt" in str(editor.take(lambda each: each.get("request_seq") == endless))
    assert editor.finish() == 3
