"""Puts the agent together in a process that is already running: a child, pytest, or a notebook's kernel."""

from __future__ import annotations

import atexit

from pkdb.agent import frameworks
from pkdb.agent.joining import Guest
from pkdb.agent.launcher import Launcher
from pkdb.agent.session import Session
from pkdb.live.control import Live


def load(runtime: str | None, door: str, expects_init: bool) -> Guest:
    """Hooks the frameworks. Nothing is debugged until the guest joins a run."""
    session = Session(None)
    session.runtime, session.expects_init = runtime, expects_init
    launcher = Launcher(session)
    Live(launcher)
    atexit.register(session.detach)
    guest = Guest(launcher, door)
    frameworks.install(launcher)
    return guest


def start_child(runtime: str, door: str, expects_init: bool) -> None:
    load(None if runtime == "auto" else runtime, door, expects_init).become_child()
