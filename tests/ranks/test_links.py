"""How ranks reach pkdb: secrets, other nodes, and other launchers."""

import json
import os
import select
import shlex
import shutil
import socket
import stat
import subprocess
import sys
from pathlib import Path

import driver
import pytest
from driver import EXAMPLES, PROGRAMS, line_of, run

RANKS = PROGRAMS / "ranks"

# Shows its command, then starts it as one rank when the test says so.
GATED_LAUNCHER = """
import os, sys
print("contact", sys.argv[-1], "named", flush=True)
open(sys.argv[1]).read()
os.execve(sys.argv[2], sys.argv[2:], os.environ | {"RANK": "0", "WORLD_SIZE": "1"})
"""


@pytest.mark.parametrize("listen", [(), ("--listen", "127.0.0.1")], ids=["unix", "tcp"])
def test_a_link_needs_the_runs_secret(start, tmp_path, listen):
    os.mkfifo(tmp_path / "gate")
    launcher = shlex.join([sys.executable, "-c", GATED_LAUNCHER, "gate"])
    pkdb = start("--launcher", launcher, *listen, RANKS / "plain.py", wait=False)
    file = Path(pkdb.read_until("contact (.*) named")[1][1].decode())
    contact = json.loads(file.read_text())
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]

    def connect():
        if listen:
            return socket.create_connection(("127.0.0.1", contact["port"]))
        link = socket.socket(socket.AF_UNIX)
        link.connect(contact["path"])
        return link

    with connect() as silent, connect() as wrong:
        wrong.sendall(b"0" * len(contact["rank_secret"]))
        assert wrong.recv(100) == b""
        (tmp_path / "gate").write_text("go")
        assert "[0] > " in pkdb.answer()
        assert silent.recv(100) == b""
    assert not file.parent.exists()
    if listen:  # It stays open for the ranks' children, but admits no more ranks.
        with connect() as late:
            join = {"type": "join", "host": "late", "rank": 1, "size": 2, "local_size": None}
            late.sendall(f"{contact['rank_secret']}{json.dumps(join)}\n".encode())
            while not select.select([late], [], [], 0)[0]:
                pkdb.send("p 1")
            assert late.recv(100) == b""
    else:
        with pytest.raises(OSError):
            connect()
    for pid in [pkdb.process.pid, *pkdb.processes()]:
        shown = b"".join(Path(f"/proc/{pid}/{part}").read_bytes() for part in ("cmdline", "environ"))
        assert contact["rank_secret"].encode() not in shown


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (("--launcher", "no-such-launcher -n 2"), 1, "cannot run no-such-launcher: no such program"),
        (("--launcher", "false"), 1, "false ended with status 1 while pkdb was waiting for its ranks"),
        (("--launcher", " "), 2, "--launcher needs a command"),
        (("--launcher", "env", "--listen", "localhost:x"), 2, "is not HOST or HOST:PORT"),
        (("--listen", "localhost"), 2, "--listen needs --launcher"),
    ],
)
def test_a_job_that_cannot_start_says_why(options, status, message):
    result = run(*options, RANKS / "plain.py")
    assert result.status == status and message in result.output


def test_ranks_in_two_network_namespaces(start, mpirun, monkeypatch):
    isolated = ["unshare", "--net", "--mount", str(RANKS / "namespaces.sh")]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"], capture_output=True).returncode:
        pytest.skip("network namespaces cannot be made here")
    monkeypatch.setattr(driver, "PKDB", [*isolated, *driver.PKDB])
    monkeypatch.setenv("OMPI_MCA_plm_rsh_agent", str(RANKS / "remote_shell.sh"))
    for layer in ("btl", "oob"):
        monkeypatch.setenv(f"OMPI_MCA_{layer}_tcp_if_include", "10.77.0.0/24")
    halo = RANKS / "halo.py"
    options = mpirun(2, "--host 10.77.0.1,10.77.0.2")
    pkdb = start(*options, "--listen", "10.77.0.1", "-c", "set rank_wait 200", halo)
    assert len(pkdb.send("all p __import__('os').readlink('/proc/self/ns/net')").splitlines()) == 2
    pkdb.send(f"tbreak {line_of(halo, 'average')} if i == 1")
    assert "OpenMP kernel breakpoint hit" in pkdb.send("continue")
    assert pkdb.send("all pp old[0]") == "[0] 1.0\n[1] 0.0\n"
    pkdb.send("rank 1")
    assert "on other)" in pkdb.send("ranks")
    assert "[0-1] --Return--" in pkdb.send("continue")
    assert pkdb.finish()[0] == 0 and "mass 8.0" in pkdb.transcript


def test_torchrun(start, with_torch):
    program = RANKS / "all_reduce.py"
    torchrun = shlex.join([sys.executable, "-m", "torch.distributed.run"])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = f"{torchrun} --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    pkdb = start(
        "--launcher",
        launcher,
        "-c",
        "set rank_wait 200",
        program,
        env=with_torch | {"GLOO_SOCKET_IFNAME": "lo"},
    )
    pkdb.send(f"break {line_of(program, 'collective')}")
    pkdb.send("continue")
    assert pkdb.send("all p gradient.item()") == "[0] 1.0\n[1] 2.0\n"
    assert "[0-1] > " in pkdb.send("all next")
    assert pkdb.send("all p gradient.item()") == "[0-1] 3.0\n"
    assert "[0-1] --Return--" in pkdb.send("continue")
    assert pkdb.finish()[0] == 0 and pkdb.transcript.count("sum 3.0") == 2


@pytest.mark.skipif("PKDB_TEST_SRUN" not in os.environ, reason="PKDB_TEST_SRUN=1 lets the tests use Slurm")
def test_srun(start):
    yax = EXAMPLES / "yax.py"
    pkdb = start("--runtime=embedded", "--launcher", "srun -n 3", "-c", "set rank_wait 200", yax)
    assert "[0-2] > " in pkdb.greeting
    assert pkdb.send("all p __import__('os').environ['SLURM_PROCID']") == "[0] '0'\n[1] '1'\n[2] '2'\n"
    pkdb.send("break 19 rank 1 if j == 200")
    assert "[1] OpenMP kernel breakpoint hit at yax.py:19" in pkdb.send("continue")
    assert "temp2 = 3206.0" in pkdb.send("print temp2")
    pkdb.send("continue")
    assert pkdb.finish()[0] == 0
    assert pkdb.transcript.count("result 44575360.0") == 3


SRUN_TASK = {"SLURM_PROCID": "0", "SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2"}


@pytest.mark.parametrize(
    ("variables", "terminal", "advice"),
    [
        (SRUN_TASK, False, "srun -n 2"),
        ({"TORCHELASTIC_RUN_ID": "a", "RANK": "0", "WORLD_SIZE": "2"}, True, "torchrun --nproc-per-node 2"),
        ({"PMI_RANK": "1", "PMI_SIZE": "2"}, False, "mpirun -n 2"),
        (SRUN_TASK, True, None),
        (SRUN_TASK | {"SLURM_STEP_NUM_TASKS": "1"}, False, None),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "2"}, False, None),
    ],
    ids=["srun", "torchrun", "hydra", "srun --pty", "one task", "sbatch"],
)
def test_pkdb_as_one_task_of_several(start, variables, terminal, advice):
    pkdb = start(RANKS / "plain.py", env=variables, terminal=terminal)
    if advice:
        assert f'pkdb --launcher "{advice}"' in pkdb.greeting and pkdb.finish()[0] == 2
    else:
        assert pkdb.prompt == "(pkdb) "
