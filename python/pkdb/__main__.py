"""The `pkdb` command."""

from __future__ import annotations

import os
import sys


def main() -> int:
    # `python -m pkdb` searches the current folder first, where the user's modules may bear any name.
    if __name__ == "__main__" and not sys.flags.safe_path and sys.path[:1] == [os.getcwd()]:
        del sys.path[0]
    arguments = sys.argv[1:]
    if arguments[:1] == ["doctor"]:
        from pkdb.doctor import main as doctor

        return doctor(arguments[1:])
    if arguments[:1] == ["inline"]:
        from pkdb.inline import main as inline

        return inline(arguments[1:])

    from pkdb import _core

    terminal = None
    if os.isatty(0) and os.isatty(1):
        from pkdb.terminal import Terminal

        terminal = Terminal()
    return _core.main(arguments, sys.executable, os.path.dirname(os.path.abspath(__file__)), terminal)


if __name__ == "__main__":
    sys.exit(main())
