"""A check that fails in host code is an exception to the editor."""

from driver import PROGRAMS, line_of

NANS = PROGRAMS / "pytorch" / "nans.py"


def test_a_nan_from_pytorch(editor, with_torch):
    editor.request("launch", program=str(NANS), args=["cpu", "read"], env=with_torch, stopOnEntry=True)
    editor.stop("configuration_done")
    editor.value("set check nan", context="repl")
    stop = editor.stop("continue_execution", 1)
    headline = f"NaN check failed at nans.py:{line_of(NANS, 'log')}: aten.log returned nan"
    assert (stop["reason"], stop["description"]) == ("exception", headline)
    assert editor.stack()[0] == ("read", line_of(NANS, "item"))
    assert editor.request("exceptionInfo", threadId=1)["exceptionId"] == "failed check"
