"""The evaluator's part in `capture` and `pkdb replay`."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING

from pkdb.common import capture_file, devices
from pkdb.common.errors import Refusal
from pkdb.common.gpu import GpuError

if TYPE_CHECKING:
    from pkdb.evaluate.scope import Context
    from pkdb.protocol.evaluator import Capture, Printed, Unpack, Unpacked


def save(context: Context, request: Capture) -> Printed:
    """The program's copy has the launch's objects, and so writes the file."""
    file = os.path.abspath(os.path.expanduser(request["file"]))
    return {"text": context.host.connections.copy().request("capture", {**request, "file": file})}


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else "?" for each in text)


def _has_gpu() -> bool:
    for name in ("cuda", "hip"):
        with contextlib.suppress(GpuError):
            return bool(devices.load(name))
    return False


def unpack(request: Unpack) -> Unpacked:
    saved = capture_file.unpack(request["file"], request["folder"])
    spaces = {each.lower(): each for each in (*saved["gpu_spaces"], *saved["cpu_spaces"])}
    if (space := spaces.get((request["space"] or saved["space"]).lower())) is None:
        raise Refusal(
            f"this launch cannot run on {request['space']}; give one of {', '.join(spaces.values())}"
        )
    lines = [f"A launch of {saved['kernel']}, saved on {saved['space']}."]
    if not request["space"] and space in saved["gpu_spaces"] and saved["cpu_spaces"] and not _has_gpu():
        lines.append(f"There is no GPU here, so it runs on {(space := saved['cpu_spaces'][0])}.")
    lines += [f"It was saved at: {saved['failure']}"] * bool(saved["failure"])
    return {
        "script": os.path.join(request["folder"], saved["script"]),
        "line": saved["line"],
        "space": space,
        "environment": saved["environments"].get(space, {}),
        "runtime": "embedded" * (saved["runtime"] == "embedded"),
        "summary": "\n  ".join(map(_printable, [*lines, *saved["notes"]])) + "\n",
    }
