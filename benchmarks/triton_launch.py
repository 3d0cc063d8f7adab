"""What recording adds to a Triton launch.

    python benchmarks/triton_launch.py

On a GPU it times real launches. Without one it times Triton's own Python on a stand-in driver, with CPU
tensors; the added time is then still a fair figure, and the ratio is not. Needs PyTorch and Triton.
"""

import socket
import sys
import tempfile
import timeit
from pathlib import Path

import torch
import triton
import triton.language as tl
from pkdb import _core
from pkdb.agent import adapters
from pkdb.agent.session import Session
from pkdb.link import Link


@triton.jit
def add(out, a, b, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(a + i, mask=i < n) + tl.load(b + i, mask=i < n), mask=i < n)


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu":
        sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/programs/triton"))
        import stand_in  # noqa: F401
    out, a, b = (torch.ones(1024, device=device) for _ in range(3))

    def launch() -> None:
        add[(1,)](out, a, b, 1024, BLOCK=1024)

    def microseconds() -> float:
        launch()
        return min(timeit.repeat(launch, number=200, repeat=200)) / 200 * 1e6

    plain = microseconds()
    ours, _engines = socket.socketpair()
    with tempfile.TemporaryFile() as ring:
        ring.truncate(_core.LAUNCH_RING_BYTES)
        adapters.install(Session(Link(ours.detach()), ring.fileno()))
    recorded = microseconds()
    where = torch.cuda.get_device_name() if device == "cuda" else "a stand-in driver"
    print(f"Triton {triton.__version__} on {where}, three tensors and two scalars")
    print(f"plain {plain:.1f} us, recorded {recorded:.1f} us: {recorded / plain:.2f} times")


if __name__ == "__main__":
    main()
