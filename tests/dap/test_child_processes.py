"""The editor in child processes."""

from driver import PROGRAMS

FAMILY = PROGRAMS / "children" / "family.py"


def test_a_child_is_a_thread_from_its_first_launch_to_its_end(editor):
    editor.launch(FAMILY, args=["in_a_pool", "launch"])
    editor.break_at(FAMILY, kernel={"condition": "i == 3"})
    stop = editor.stop("configuration_done")
    child = stop["threadId"]
    assert editor.event("thread") == {"reason": "started", "threadId": child}
    names = {each["id"]: each["name"] for each in editor.call("threads")["threads"]}
    assert names[1] == "Python" and names[child].startswith("Process 1: ") and not stop["allThreadsStopped"]
    assert [name for name, _ in editor.stack()[:2]] == ["double", "launch"] and editor.value("v[i]") == "3.0"
    assert editor.stop("step_out", child)["threadId"] == child
    assert editor.value("v.tolist()") == "[0.0, 2.0, 4.0, 6.0]"
    assert editor.finish() == 0 and "the parent has cleaned up" in editor.output("stdout")
    assert editor.event("thread") == {"reason": "exited", "threadId": child}
