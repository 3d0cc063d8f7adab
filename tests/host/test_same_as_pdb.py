"""Types the same commands into `python -m pdb` and into pkdb. The answers must match, command by command."""

import os
import pdb
import re
import subprocess
import sys
from pathlib import Path

import pytest

TOUR = Path(__file__).parent.parent / "programs" / "host" / "tour.py"

SCRIPTS = {
    "stepping": """
        n | next | n |  | until 38 | s | step | s | s | a | args | s | s | s | unt | r | retval | rv
        n | n | n | s | s | s | s | s | n | n | until 30 | n | n | n | n | s | return | s
    """,
    "looking": """
        b 8 | c | l | list | l . | l 20 | l 5, 9 | l 5, 2 | l x | ll | longlist | p result, i
        pp [rest] * 30 | p missing | whatis total | whatis Account().withdraw | whatis Account
        whatis i | source evens | source 3 | retval | i + 1 | !count | count = 2 | p count | 1 / 0
        1 + | print("text") | p i ;; p count
    """,
    "frames": """
        b 19 | cont | w | u | up | d | down | down | u 2 | d -1 | up x | bt | u | where | p first | l
    """
    # The pdb of 3.14 loses a `next` that is given in an outer frame, and runs to the end.
    + ("n | n" if sys.version_info < (3, 14) else "d | n | n"),
    "displays": """
        b 8 | continue | display result | display missing | display | c | c | undisplay missing | c
        undisplay x | undisplay | n | display
    """,
    "jumping": """
        b 9 | c | j 6 | n | p result | jump 100 | j x | until 2 | until x | u | j 26 | d | n | n
    """,
    "table": """
        b | break 8 | tbreak 28 | b tour.py:33, first > 100 | b | disable 1 | c | b | enable 1 | c | b
        b 100 | b 3 | b absent.py:1 | l 20 | | b 9 | b 9 | cl 4 5
        l | cl 1 | clear 1 | clear 9 | clear x | enable 9 | disable x | b 6 | clear {tour}:6 | b
    """,
    "conditions": """
        b 8, i == 2 | c | p i | b | condition 1 i == 3 | c | p i | condition 1 | ignore 1 2 | b | c
        p i, scale | ignore 1 1 | ignore 1 0 | ignore 7 1 | condition 7 | b
    """,
    "functions": """
        b evens | c | cl 1 | b Account.withdraw | tbreak total | c | a | c | a | b | b missing
    """,
    "clearing": """
        b 8 | b 9 | clear | n | b | clear | y | b
    """,
    "commands": """
        b 8 | commands | p i | end | c | c | commands 1 | silent | p result | end | c | b 33
        commands 1 | p -i | c | c | p first
    """,
    "aliases": """
        b 8 | c | alias twice p %1 * 2 | twice count | alias all p %* | all i, count | alias
        alias twice | alias both p 1 ;; p 2 | both | unalias twice | twice count
    """,
    "recursive": """
        until 37 | debug total(2) | s | s | n | n | p result | r | c | p 1 | debug 1 / 0 | c | p 2
    """,
}
# Compared in tests of their own, since they differ by design or write to standard error.
ELSEWHERE = {"run", "restart", "h", "help", "q", "quit", "exit", "EOF", "interact", "exceptions"}


def commands_of(script: str) -> list[str]:
    return [command.strip().format(tour=TOUR) for command in re.split(r"[|\n]", script.strip())]


def answers(debugger: str, commands: list[str], home: Path, program: str = "tour.py") -> list[str]:
    done = subprocess.run(
        [sys.executable, "-m", debugger, program, "an argument"],
        input="".join(f"{command}\n" for command in [*commands, "quit"]),
        cwd=TOUR.parent,
        env={**os.environ, "HOME": str(home)},
        text=True,
        capture_output=True,
        check=True,
    )
    text = done.stdout.replace("(pkdb)", "(Pdb)")
    # pdb lists its own frames, and pkdb does not.
    text = re.sub(r"  \S+/bdb\.py\(\d+\)run\(\)\n-> .*\n  <string>\(1\)<module>\(\)\n", "", text)
    return re.sub(r" at 0x[0-9a-f]+", "", text).split("(Pdb) ")


@pytest.mark.parametrize("name", SCRIPTS)
def test_answers_match(name, tmp_path):
    commands = commands_of(SCRIPTS[name])
    expected = answers("pdb", commands, tmp_path)
    assert len(expected) > len(commands) // 2
    assert "will be restarted" not in "".join(expected), "the script must end before the program does"
    assert answers("pkdb", commands, tmp_path) == expected


@pytest.mark.parametrize("script", ["n | n | n | n | n", "s | s | s | s | s | s", "b 4 | c | n | n | n"])
def test_loops_on_one_line(script, tmp_path):
    commands = commands_of(script)
    assert answers("pkdb", commands, tmp_path, "one_line_loops.py") == answers(
        "pdb", commands, tmp_path, "one_line_loops.py"
    )


@pytest.mark.skipif(sys.version_info < (3, 14), reason="these are new in Python 3.14")
@pytest.mark.parametrize(
    "script",
    [
        "c | p $_asynctask.get_name() | await doubled(1) | kept = await doubled(size) | n | n | p kept, size",
        "c | await doubled(None) | await missing | s | s | s | await doubled(1)",
        "b 6 | c | print(await doubled(4)) | p number | c | p size",
    ],
)
def test_awaiting_at_the_prompt(script, tmp_path):
    def shown(debugger):
        commands = commands_of(script)
        # pdb asks before it quits from `set_trace_async`.
        return answers(debugger, commands, tmp_path, "awaiting.py")[: len(commands) + 1]

    assert shown("pkdb") == shown("pdb")


@pytest.mark.skipif(sys.version_info < (3, 14), reason="this is new in Python 3.14")
def test_commands_that_the_program_gives(tmp_path):
    commands = commands_of("c | p size | c | p size | n")
    ours, theirs = (answers(each, commands, tmp_path, "giving_commands.py") for each in ("pkdb", "pdb"))
    assert ours[:6] == theirs[:6]
    assert "'given', 2" in ours[1]


def test_the_scripts_cover_every_command():
    typed = {command.split()[0] for script in SCRIPTS.values() for command in commands_of(script) if command}
    assert {name[3:] for name in dir(pdb.Pdb) if name.startswith("do_")} - typed <= ELSEWHERE
