"""pkdb, the Python kernel debugger.

PYTEST_DONT_REWRITE, or pytest warns under pkdb that its plugin's package has been imported already.
"""

__version__ = "0.1.0"


def load_ipython_extension(shell: object) -> None:
    """For `%load_ext pkdb`, which adds `%%pkdb`."""
    __import__("pkdb.notebook.magic", fromlist=["load"]).load(shell)


def allow_attach(pid: int | None = None) -> None:
    """Lets `pkdb attach` inspect this process where Yama's ptrace_scope is 1.

    Any process of the same user may then trace it; with `pid`, only that process and its descendants. Under
    pkdb itself this does nothing: the program has its debugger, and a process can name only one.
    """
    import sys

    if pid is None and "pkdb.agent.main" in sys.modules:
        return

    import ctypes

    set_ptracer, anyone = 0x59616D61, -1
    # Fails only without Yama, where there is nothing to allow.
    ctypes.CDLL(None).prctl(set_ptracer, *map(ctypes.c_ulong, (anyone if pid is None else pid, 0, 0, 0)))
