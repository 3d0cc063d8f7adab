"""The process that own_engine.py starts. Its arguments are PID LINK_FD KIND, and then those of `pkdb`."""

from __future__ import annotations

import os
import sys
from typing import NoReturn

from pkdb import _core
from pkdb.common.files import PACKAGE


def main() -> NoReturn:
    pid, link, kind, *arguments = sys.argv[1:]
    terminal: object = None
    if kind == "relayed cell":
        from pkdb.relayed_terminal import RelayedTerminal

        terminal = RelayedTerminal()
    elif os.isatty(0) and os.isatty(1):
        from pkdb.terminal import Terminal

        terminal = Terminal()
    guest = int(pid), int(link), kind == "test", kind == "relayed cell"
    sys.exit(_core.main(arguments, sys.executable, [], os.path.dirname(PACKAGE), terminal, guest))
