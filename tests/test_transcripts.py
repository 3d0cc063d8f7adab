"""The transcripts in the README and the docs are what pkdb prints.

A transcript starts with `$ pkdb ...`, or has a comment above it that says how to get to its first line, or
why it cannot be run:

    <!-- run: examples/yax.py | break 19 | run -->
    <!-- not run: it needs a GPU -->

An answer may be cut short, except in the README, and times and spacing may differ.
"""

import re
import shlex

import pytest
from driver import EXAMPLES, ROOT

TURN = re.compile(r"^(\(pkdb[-\w]*\) )(.*)\n", re.M)


def transcripts():
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        text = page.read_text()
        for block in re.finditer(
            r"^(?:<!-- ((?:not )?run: [^\n]*) -->\n)?```\w*\n(.*?)^```", text, re.M | re.S
        ):
            is_transcript = TURN.search(block[2]) or block[2].startswith("$ pkdb ")
            if is_transcript and not (block[1] or "").startswith("not run: "):
                line = text.count("\n", 0, block.start()) + 1
                yield pytest.param(block[1] or "", block[2], id=f"{page.name}:{line}")


def comparable(text):
    return re.sub(" +", " ", re.sub(r"[\d.]+ m?s\b", "TIME", text)).replace(str(EXAMPLES), "/home/me")


@pytest.mark.parametrize(("comment", "text"), list(transcripts()))
def test_transcript(start, request, comment, text):
    if comment:
        arguments, *before = comment.removeprefix("run: ").split(" | ")
    else:
        assert text.startswith("$ pkdb "), "say in a comment above the transcript how to run it"
        (arguments, text), before = text.removeprefix("$ pkdb ").split("\n", 1), []
    pkdb = start(
        "--runtime=embedded", *shlex.split(arguments), cwd=ROOT if "examples/" in arguments else EXAMPLES
    )
    said = pkdb.greeting + "".join(map(pkdb.send, before))
    opening, *turns = TURN.split(text)
    assert comparable(opening) in comparable(said)
    for prompt, command, shown in zip(turns[::3], turns[1::3], turns[2::3], strict=True):
        assert pkdb.prompt == prompt
        answer, shown = comparable(pkdb.send(command)), comparable(shown)
        assert answer == shown if "README" in request.node.name else answer.startswith(shown.rstrip())
