"""The program's process: sets the agent up, runs the program as `python` would, and ends as it would."""

from __future__ import annotations

import atexit
import sys
from typing import TYPE_CHECKING, NoReturn

import pkdb
from pkdb import _core
from pkdb.agent import entry_points, frameworks, observer, program, quitting, reporter, stdin
from pkdb.agent.children import Children, Door
from pkdb.agent.debugger import HostDebugger
from pkdb.agent.interrupts import Interrupts
from pkdb.agent.joining import Guest
from pkdb.agent.launcher import Launcher
from pkdb.agent.operations.checks import OperationChecks
from pkdb.agent.session import Session
from pkdb.common import devices
from pkdb.common.callbacks import at_any_exit
from pkdb.common.descriptors import set_aside
from pkdb.common.link import Link
from pkdb.live.control import Live

if TYPE_CHECKING:
    from pkdb.protocol.agent import Greeting


def main() -> NoReturn:
    link_fd, ring_fd, supervisor = map(int, sys.argv[1:4])
    pkdb.allow_attach(supervisor)
    session = Session(Link(set_aside(link_fd)), set_aside(ring_fd) if ring_fd >= 0 else ring_fd)
    try:
        _debug(session)
    except BaseException:
        if not session.quitting:
            raise
        quitting.Quit.arrived = True
    quitting.exit_after_quit()


def _debug(session: Session) -> NoReturn:
    debugger, launcher = HostDebugger(session), Launcher(session)
    live = Live(launcher)
    interrupts = Interrupts(debugger)
    interrupts.take_ctrl_c()
    if len(sys.argv) > 4:
        observer.start(debugger, *map(set_aside, map(int, sys.argv[4:])))
    # Registered first, so it runs last: the program's own exit handlers can still be debugged.
    atexit.register(session.detach)
    at_any_exit(session.announce_exit)
    greeting = session.request({"type": "hello", "python": sys.version.split()[0]})
    session.runtime = greeting.get("runtime")
    session.batch = bool(greeting.get("batch"))
    session.terminal = bool(greeting.get("terminal"))
    if not session.batch:
        stdin.share_with_prompt()
    quitting.install(session)
    reporter.install(debugger, launcher, greeting)
    frameworks.install(launcher)
    children = Children(session, door := Door.new())
    children.tell_them_the_way()
    children.open_door()
    Guest(launcher, str(door), interrupts)
    entry_points.replace(debugger)
    _run(session, debugger, live, OperationChecks(debugger, launcher), greeting)


def _run(
    session: Session, debugger: HostDebugger, live: Live, operations: OperationChecks, greeting: Greeting
) -> NoReturn:
    try:
        code, namespace = program.load(
            greeting.get("module"), greeting.get("script", ""), greeting["arguments"]
        )
    except program.CannotRun as error:
        print(error, file=sys.stderr)
        sys.exit(1)
    except Exception as error:
        program.report(error)
        sys.exit(1)

    ending: BaseException | None = None
    try:
        debugger.stop_at_start_of(code, greeting.get("entry_line", 0))
        _core.run_outermost(code, namespace)
    except BaseException as error:
        if session.quitting:
            raise
        ending = error
    debugger.set_continue()
    debugger.update_tracing()
    session.raise_pending()

    crashed = ending is not None and not isinstance(ending, SystemExit)
    if ending is not None and crashed:
        program.report(ending)
    if session.active:
        devices.wait()  # so that a last kernel that hangs or faults is diagnosed
    if session.active:
        operations.finish()
        live.at_end()
    if not session.batch:
        debugger.stop_at_end(ending)
    debugger.forget_program()

    if isinstance(ending, KeyboardInterrupt):
        # Only the interpreter can end by SIGINT after its exit handlers. The traceback has been shown.
        sys.excepthook = lambda *_: None
        raise KeyboardInterrupt
    status = ending.code if isinstance(ending, SystemExit) else int(crashed)
    # The traceback holds the program's frames, and some frameworks' objects must go before they shut down.
    del ending, namespace
    sys.exit(status)
