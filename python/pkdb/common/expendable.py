"""For the processes that run the user's experiments."""

import contextlib
import ctypes
import resource
import signal

_PR_SET_PDEATHSIG = 1


def become_expendable() -> None:
    """This process ends with its parent, leaves no core dump, and is the first to go if memory runs out."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
