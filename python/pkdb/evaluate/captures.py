"""The evaluator's part in `capture` and `pkdb replay`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from pkdb.common import capture_file
from pkdb.common.errors import Refusal

if TYPE_CHECKING:
    from pkdb.evaluate.scope import Context
    from pkdb.protocol.evaluator import Capture, Printed, Unpack, Unpacked


def save(context: Context, request: Capture) -> Printed:
    """The program's copy has the launch's objects, and so writes the file."""
    file = os.path.abspath(os.path.expanduser(request["file"]))
    return {"text": context.host.connections.copy().request("capture", {**request, "file": file})}


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else "?" for each in text)


def unpack(request: Unpack) -> Unpacked:
    saved = capture_file.unpack(request["file"], request["folder"])
    if request["space"] and request["space"].lower() not in map(str.lower, saved["spaces"]):
        raise Refusal(
            f"this launch cannot run on {request['space']}; give one of {', '.join(saved['spaces'])}"
        )
    lines = [f"A launch of {saved['kernel']}, saved on {saved['space']}."]
    lines += [f"It was saved at: {saved['failure']}"] * bool(saved["failure"])
    return {
        "script": os.path.join(request["folder"], saved["script"]),
        "line": saved["line"],
        "runtime": "embedded" * (saved["runtime"] == "embedded"),
        "summary": "\n  ".join(map(_printable, [*lines, *saved["notes"]])) + "\n",
    }
