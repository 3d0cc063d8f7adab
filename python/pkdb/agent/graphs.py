"""CUDA graphs, which run the launches that they have captured with no Python in between.

No replay can stop or be checked. So each graph keeps a list of its Python kernels, and a replay reports them
as missed. Recording each of them again would undo what a graph is for: in the ring a replay is one entry,
under a name of its own, and the captured launches say in their detail that they were.
"""

from __future__ import annotations

import threading
from dataclasses import dataclass, field

from pkdb.agent.coverage import Coverage
from pkdb.common.arrays import describe
from pkdb.common.devices import open_gpu
from pkdb.common.gpu import GpuError
from pkdb.languages.interface import Kernel, Launch

IN_A_GRAPH = "it runs in a CUDA graph"
_BESIDE_A_CAPTURE = "it is launched while another stream is being captured into a CUDA graph"


@dataclass
class Captured:
    """The launches of one kernel in one graph."""

    count: int = 0
    spans: set[tuple[int, int]] = field(default_factory=set)  # The arrays themselves must be freed as usual.


Contents = dict[Kernel, Captured]

# Those in progress, by the thread that began them. Others join in, as PyTorch's does for a backward pass.
captures: dict[int, Contents] = {}


def current_capture() -> Contents | None:
    return captures.get(threading.get_ident(), next(iter(captures.values()), None))


def is_captured(device: str, stream: int | None) -> bool:
    """Whether a launch on that stream goes into a graph. For None, an unknown stream, it is a guess."""
    if stream is None:
        return bool(captures)
    if stream == 0:  # The default stream cannot be captured.
        return False
    try:
        return open_gpu(device).is_capturing(stream)
    except GpuError:
        return False


def takes_over(coverage: Coverage, launch: Launch) -> bool:
    """Whether a capture rules out this launch's variant, in which case it is reported as missed.

    It is asked about each launch that goes into a graph, and the driver says which do: the program may
    capture by means that pkdb has no hook for.
    """
    if launch.gpu is None:
        return False
    contents = current_capture()
    if contents is not None:
        launch.kernel.idle_at = -1  # so that its next launch comes here too
    if not is_captured(launch.gpu, launch.stream()):
        if contents is not None:  # Waiting for the device would spoil that capture.
            coverage.miss(launch, _BESIDE_A_CAPTURE)
        return contents is not None
    if contents is not None:
        captured = contents.setdefault(launch.kernel, Captured())
        captured.count += 1
        captured.spans.update(each.span() for each in map(describe, launch.arrays()) if each is not None)
    elif not coverage.checks_on(launch.kernel.names):  # for a check that is set later
        name = launch.kernel.names[0]
        coverage.from_now_on((IN_A_GRAPH, name), lambda: coverage.unchecked(name, IN_A_GRAPH))
    # Nothing runs now. But the launch is all that pkdb will see of a graph that it does not know.
    coverage.miss(launch, IN_A_GRAPH, launches=int(contents is None))
    return True
