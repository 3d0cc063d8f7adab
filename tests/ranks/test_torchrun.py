"""Two ranks that share one device, and a rank's children."""

import shlex
import socket
import sys

import pytest
from driver import PROGRAMS, is_alive, line_of, run, wait_until

ONE_HANGS, POOLED = PROGRAMS / "ranks" / "one_hangs.py", PROGRAMS / "children" / "pooled.py"


@pytest.mark.parametrize(
    ("device", "space"), [("openmp", "OpenMP"), pytest.param("cuda", "CUDA", marks=pytest.mark.gpu)]
)
def test_a_breakpoint_in_one_rank_and_a_hang_in_the_other(start, with_torch, device, space):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = f"{shlex.quote(sys.executable)} -m torch.distributed.run --nproc-per-node 2"
    launcher = ("--launcher", f"{torchrun} --master-addr 127.0.0.1 --master-port {port}")
    pkdb = start(
        "--runtime=embedded", *launcher, "-c", "set rank_wait 200", ONE_HANGS, device, env=with_torch
    )
    line = line_of(ONE_HANGS, device)
    pkdb.send(f"break {line} rank 0")
    pkdb.send("set hang_timeout 2")
    stop = pkdb.send("continue")
    assert f"[0] {space} kernel breakpoint hit at one_hangs.py:{line}" in stop
    assert f"[1] {space} kernel hang in settle" in stop and stop.endswith("Current rank: 1\n")
    assert "value = 42" in pkdb.send("rank 0 p value")
    assert "#1 launch at one_hangs.py" in pkdb.send("bt")
    pkdb.send("rank 0 continue")
    assert "--Return--" in pkdb.transcript
    processes = pkdb.processes()
    assert pkdb.finish()[0] == 0 and "rank 0 has 42" in pkdb.transcript
    wait_until(lambda: not any(map(is_alive, processes)), "all have ended")


@pytest.mark.parametrize("listen", [(), ("--listen", "127.0.0.1")], ids=["unix", "tcp"])
def test_the_children_of_ranks(mpirun, listen):
    options = (*mpirun(2), *listen, "--batch", "--check=bounds", POOLED, "fork")
    if listen:
        done = run(*options, env={"BAD_TASK": "1"})
        assert "Bounds check failed at pooled.py" in done.output and done.status == 70
    else:
        done = run(*options)
        assert done.output.endswith("pkdb: checked 6 launches of 1 kernels; not checked: nothing\n")
