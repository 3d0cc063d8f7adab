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
    folder = os.path.dirname(os.path.abspath(__file__))
    return _core.main(arguments, sys.executable, _interpreter_options(), folder, terminal)


def _interpreter_options() -> list[str]:
    """The `-O` of `python -O -m pkdb`. As with pdb, they are meant for the program."""
    options: list[str] = []
    words = iter(sys.orig_argv[1:])
    for word in words:
        if word == "--check-hash-based-pycs":
            options += [word, next(words)]
        elif word.startswith("-") and word not in ("-", "--"):
            # Letters may be joined, up to one that takes a value: -uWerror, -um pkdb.
            for place, letter in enumerate(word[1:], 2):
                if letter in "cm":
                    return options
                if letter in "WX":
                    options += [f"-{letter}", word[place:] or next(words)]
                    break
                if letter != "i":
                    options.append(f"-{letter}")
        else:
            break
    return options


if __name__ == "__main__":
    sys.exit(main())
