"""The kernels' part of the engine's breakpoint table: which lie in a kernel, and which can hit."""

from __future__ import annotations

from types import FrameType
from typing import TYPE_CHECKING

from pkdb.agent import generated_code
from pkdb.agent.frames import host_frames
from pkdb.agent.host_names import main_thread_frames
from pkdb.agent.session import Session
from pkdb.languages.interface import Kernel, Plan, Scope

if TYPE_CHECKING:
    from pkdb.protocol.orders import Breakpoint
    from pkdb.protocol.values import Names


def breakpoints_in(session: Session, kernel: Kernel) -> list[tuple[Breakpoint, Scope]]:
    """The enabled breakpoints on the kernel's lines."""
    version = session.breakpoints_version
    if kernel.breakpoints[0] != version:
        wanted = [
            each
            for each in session.breakpoints
            if each["enabled"] and (each["kernel"] or (kernel.traced and not each.get("trace")))
        ]
        found = {
            each["id"]: (each, scope)
            for scope in (kernel.find_scopes() if wanted else ())
            for each in (generated_code.as_in(scope.file, one) for one in wanted)
            if each["file"] == scope.file and each["line"] in scope.lines
        }
        kernel.breakpoints = version, list(found.values())
    return kernel.breakpoints[1]


def plan_to_stop(session: Session, kernel: Kernel, step: bool) -> Plan | None:
    """For the kernel's latest launch. None if the host's variables rule out every breakpoint's condition."""
    import pkdb.agent.terms as terms

    breakpoints = breakpoints_in(session, kernel)
    frames: list[FrameType] = []
    found: Names = {}
    skipped: list[int] = []
    functions: tuple[object, ...] = ()
    repeats = True
    for each, scope in breakpoints:
        if not frames and terms.host_names_in(each["condition"], scope.names):
            frames = [*host_frames(), *main_thread_frames()]
        outcome = terms.test(each["condition"], scope.names, frames, kernel.count, scope.globals)
        if outcome.can_hold:
            found |= outcome.terms
            functions += outcome.functions
            repeats = repeats and outcome.is_whole
        else:
            skipped.append(each["id"])
    if not step and len(skipped) == len(breakpoints):
        return None
    return Plan(step, found, skipped, False, True, functions, repeats)


def plan_to_pass(session: Session, kernel: Kernel, checked: bool = False) -> Plan:
    """For a launch that no breakpoint can stop, but that the engine must follow."""
    return Plan(False, {}, [each["id"] for each, _ in breakpoints_in(session, kernel)], checked)


def may_stop(session: Session, kernel: Kernel) -> bool:
    """Whether a launch that outer code is about to make of this kernel can hit a breakpoint."""
    breakpoints = breakpoints_in(session, kernel)
    if any("$launch" in (each["condition"] or "") for each, _ in breakpoints):
        return True
    return bool(breakpoints) and plan_to_stop(session, kernel, step=False) is not None
