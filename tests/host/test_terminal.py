"""The host prompt on a terminal: Ctrl-C, editing, history, completion and colour."""

import re
import shutil
import subprocess
import sys

import pexpect
import pytest

UP, LEFT = "\x1b[A", "\x1b[D"
COLOUR = re.compile(r"\x1b\[(?:\d+;)*[39][0-7](?:;\d+)*m")


def answer(child: pexpect.spawn, keys: str) -> str:
    child.send(keys)
    child.expect_exact("(pkdb) ")
    return child.before


def leave(child: pexpect.spawn) -> int:
    child.sendline("quit")
    child.expect(pexpect.EOF)
    return child.wait()


@pytest.mark.parametrize("term", ["xterm", "dumb"])
@pytest.mark.parametrize("waiting", ["pass", "time.sleep(0.05)"])
def test_ctrl_c_stops_the_program_and_an_expression(folder, term, waiting):
    folder.write(f"""
        import time
        def wait():
            print("wait" + "ing", flush=True)
            while going:
                {waiting}
        going = True
        wait()
        print("went", "on")
    """)
    child = folder.on_terminal(TERM=term)
    child.sendline("continue")
    child.expect_exact("waiting\r\n")
    stop = answer(child, "\x03")
    assert "Program interrupted. (Use 'cont' to resume)." in stop
    assert "wait()" in stop
    child.sendline("p wait()")
    child.expect_exact("waiting\r\n")
    assert "KeyboardInterrupt" in answer(child, "\x03")
    assert "--KeyboardInterrupt--" in answer(child, "\x03")
    answer(child, "globals().update(going=False)\r")
    assert "went on" in answer(child, "continue\r")
    assert leave(child) == 0


def test_ctrl_c_in_the_middle_of_printing_leaves_output_usable(folder):
    folder.write("while True:\n    print('chatter', flush=True)")
    child = folder.on_terminal(TERM="dumb")
    for _ in range(10):
        child.sendline("continue")
        child.expect_exact("chatter")
        assert "Program interrupted" in answer(child, "\x03")
        assert "42\r\nNone" in answer(child, "p print(6 * 7)\r")
    assert leave(child) == 0


def test_editing_completion_and_history(folder):
    folder.write("velocity = 12\npass")
    child = folder.on_terminal()
    answer(child, "next\r")
    assert "\n13\r" in answer(child, f"p 1 velocity{LEFT * 8}+ \r")
    child.send("p abs(velo\t")
    child.expect_exact("city")
    assert "\n120\r" in answer(child, ") * 10\r")
    assert "\n1\r" in answer(child, f"p {' ' * 200}1\r")
    assert "\n42\r" in answer(child, "p 6 * 7\r")
    child.send("\x04")
    child.expect(pexpect.EOF)
    assert child.wait() == 0

    child = folder.on_terminal()
    child.send("p")
    child.expect_exact("p")
    assert "\n42\r" in answer(child, f"{UP}\r")
    assert leave(child) == 0


def test_what_is_typed_ahead_reaches_the_program(folder):
    folder.write("print(input().upper())")
    child = folder.on_terminal()
    assert "HELLO" in answer(child, "continue\nhello\n")
    assert leave(child) == 0


@pytest.mark.parametrize(
    ("environment", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_colour(folder, environment, coloured):
    folder.write("pass\nimport sys")
    child = folder.on_terminal(**environment)
    shown = answer(child, "next\r")
    assert bool(COLOUR.search(shown)) == coloured
    assert "\x1b[6n" not in shown
    assert leave(child) == 0


def test_piped_output_is_plain(folder):
    assert "\x1b" not in folder.debug("import sys", "list | next").stdout


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_unfinished_line_stays_on_the_screen(folder):
    folder.write("pass")

    def tmux(*arguments: str) -> str:
        command = ["tmux", "-f", "/dev/null", "-S", "tmux", *arguments]
        return subprocess.check_output(command, cwd=folder.path, env=folder.environment, text=True)

    def screen_with_prompts(count: int) -> str:
        while (screen := tmux("capture-pane", "-p")).count("(pkdb)") < count:
            pass
        return screen

    tmux("new-session", "-d", "-x", "200", sys.executable, "-m", "pkdb", "program.py")
    try:
        screen_with_prompts(1)
        tmux("send-keys", "print(6 * 7, end='')", "Enter")
        lines = [line.rstrip() for line in screen_with_prompts(2).strip().splitlines()]
        assert lines[1:] == ["-> pass", "(pkdb) print(6 * 7, end='')", "42", "(pkdb)"]
    finally:
        tmux("kill-server")
