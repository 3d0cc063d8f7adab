"""An editor's stop button lets the program clean up."""

import pytest
from driver import PROGRAMS

OPEN_LOG = PROGRAMS / "lifetime" / "open_log.py"


@pytest.mark.parametrize("ending", ["terminate", "disconnect"])
@pytest.mark.parametrize("state", ["in a kernel", "running", "not debugged"])
def test_the_program_unwinds(editor, tmp_path, state, ending):
    editor.launch(
        OPEN_LOG, args=[] if state == "in a kernel" else ["sleeps"], noDebug=state == "not debugged"
    )
    if state == "in a kernel":
        editor.break_at(OPEN_LOG, store={"condition": "step == 90"})
        editor.stop("configuration_done")
    else:
        editor.call("configuration_done")
        editor.take(lambda each: "sleeping" in str(each.get("body")))
    editor.client.disconnect() if ending == "disconnect" else editor.client._send_request(ending, {})
    assert editor.take(lambda each: each.get("command") == ending)["success"]
    assert (tmp_path / "notes").read_text() == "finally\natexit\n"
    assert len((tmp_path / "results.csv").read_text().splitlines()) == 90
