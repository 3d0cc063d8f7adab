"""Puts a finding in one of PyTorch's operations into words."""

from __future__ import annotations

import itertools
import os
from typing import TYPE_CHECKING

from pkdb.agent import host_findings, torch_modules
from pkdb.agent.frames import locate
from pkdb.agent.session import Session
from pkdb.common.files import STANDARD_LIBRARY

if TYPE_CHECKING:
    from pkdb._core import OperationFinding, OperationObserver, OperationStep
    from pkdb.protocol.launches import HostFrame

_FATES = {
    "read": "The host has read it",
    "parameter": "It has been written to a parameter",
    "kernel": "It is about to be given to {kernel}",
    "dropped": "Its tensor has been freed, and no operation had masked it",
    "left": "No operation had masked it when the program ended",
}


def _is_machinery(frame: HostFrame) -> bool:
    file = frame["file"]
    is_standard = file.startswith(STANDARD_LIBRARY) and f"-packages{os.sep}" not in file
    return is_standard or file.startswith("<") or host_findings.is_pytorchs(file)


class _Site:
    """One of the observer's stacks."""

    def __init__(self, observer: OperationObserver, site: int) -> None:
        recorded = observer.frames_of(site)
        self.frames: list[HostFrame] = [
            {"file": file, "line": line, "function": code.co_name}
            for code, line, _, _ in recorded
            if (file := locate(code.co_filename)) is not None
        ]
        self.modules = [(module, kind() or object) for _, _, module, kind in recorded if module and kind]
        names = [each["function"] for each in self.frames]
        self.backward = names.index("_engine_run_backward") if "_engine_run_backward" in names else None

    def stack(self, first: int = 0, last: int | None = None) -> list[HostFrame]:
        """From the innermost line that is the model's or the program's."""
        return list(itertools.dropwhile(_is_machinery, self.frames[first:last]))

    def place(self, first: int = 0, last: int | None = None) -> str:
        stack = self.stack(first, last)
        return host_findings.short_place(stack[0]["file"], stack[0]["line"]) if stack else ""

    def at(self) -> str:
        return f" at {place}" if (place := self.place()) else ""


def report(session: Session, observer: OperationObserver, finding: OperationFinding, kernel: str) -> None:
    """`kernel` is the one that is about to be launched, if any is."""
    producer, value = finding["producer"], "nan" if finding["is_nan"] else "inf"
    site, place, notes = _producer(observer, producer)
    where = f" in {producer['node']}" if producer["node"] else ""
    if running := torch_modules.module_of(site.modules):
        paths = " or ".join(running["paths"])
        notes.append(
            f"Module: {paths} ({running['kind']} in {running['outermost']})"
            if paths
            else f"Module: {running['kind']}"
        )
    notes += _history(observer, finding, "a NaN" if finding["is_nan"] else "an infinity")
    notes.append(
        _FATES[finding["fate"]].format(kernel=kernel) + _Site(observer, finding["fate_site"]).at() + "."
    )
    host_findings.report(
        session,
        "nan" if finding["is_nan"] else "inf",
        place or "an unknown line",
        f"{producer['operation']} returned {value}{where}",
        subject=producer["operation"],
        space="CUDA" if finding["on_gpu"] else "CPU",
        notes=notes,
        earlier_stack=site.stack(),
    )


def _producer(observer: OperationObserver, step: OperationStep) -> tuple[_Site, str, list[str]]:
    """The stack and the line to blame, with notes. A derivative of PyTorch's has only its forward line."""
    own = _Site(observer, step["site"])
    if not step["node"]:
        return own, own.place(), []
    forward = _Site(observer, step["forward_site"])
    start = own.place(own.backward) if own.backward is not None else ""
    note = f"It is in the backward pass{start and ' that began at '}{start}"
    if forward.place():
        note += f", for the forward operation{forward.at()}"
    if (inside := own.place(0, own.backward)) or not forward.place():
        own.modules = forward.modules or own.modules
        return own, inside or own.place(), [note + "."]
    return forward, forward.place(), [note + "."]


def _history(observer: OperationObserver, finding: OperationFinding, value: str) -> list[str]:
    notes = []
    if source := finding["source"]["operation"]:
        at = _Site(observer, finding["source"]["site"]).at()
        notes.append(f"Its input held {value} already, which came from {source}{at}.")
    elif finding["was_in_input"]:
        notes.append(f"Its input held {value} already, which no checked operation had made.")
    if finding["revived_by"]:
        at = _Site(observer, finding["masked_at"]).at()
        notes.append(f"It was masked{at}, but {finding['revived_by']} has used it in the backward pass.")
    if finding["overwritten_at"]:
        at = _Site(observer, finding["overwritten_at"]).at()
        notes.append(
            f"Part of it was overwritten{at}. If that removed it, a later operation has made another."
        )
    return notes
