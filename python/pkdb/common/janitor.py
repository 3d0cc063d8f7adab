"""Removes temporary files even if the process that made them is killed.

A shell in a session of its own waits on a socket whose other end only this process holds. However this
process ends, the socket closes. The shell is nobody's child, so the program's `os.wait` never meets it.
"""

import contextlib
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

# A compiler that has lost its parent may add a file while the first rm runs.
_SCRIPT = 'exec 3<&0; { read -r _ <&3 || rm -rf -- "$@" || rm -rf -- "$@"; } &'


@contextlib.contextmanager
def removing_if_killed(*paths: Path) -> Iterator[None]:
    """The paths must be absolute. Leaving the block in any other way leaves them alone."""
    ours, theirs = socket.socketpair()
    with ours:
        with theirs, contextlib.suppress(OSError):  # Litter is no reason to fail.
            subprocess.run(
                ["/bin/sh", "-c", _SCRIPT, "pkdb-janitor", *paths],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={"PATH": "/usr/bin:/bin"},
                start_new_session=True,
                check=False,
            )
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                ours.send(b"\n", socket.MSG_NOSIGNAL)
