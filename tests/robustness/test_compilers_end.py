"""No compiler outlives the run that started it."""

import os
import signal
import subprocess
import sys

import pytest
from driver import PROGRAMS, descendants, is_alive, wait_until
from pkdb import compilers

CLEAN = PROGRAMS / "robustness" / "clean.py"


class Stuck:
    """The real g++, made to wait in its child cc1plus for a header that never comes."""

    def __init__(self, folder):
        self.header = folder / "never.hpp"
        os.mkfifo(self.header)
        self.env = {"CXX": f"g++ -include {self.header}", "PKDB_CACHE_DIR": str(folder / "cache")}

    def wait_for(self, pkdb):
        wait_until(lambda: pkdb.pid_of("cc1plus"), "the compiler runs")
        return pkdb.processes()


def kill_pkdb(pkdb):
    pkdb.process.kill()


def kill_the_program(pkdb):
    os.kill(pkdb.pid_of("pkdb.agent.main"), signal.SIGKILL)


def kill_the_group(pkdb):
    os.killpg(pkdb.process.pid, signal.SIGKILL)


def terminate_pkdb(pkdb):
    pkdb.process.terminate()


@pytest.mark.parametrize("end", [kill_pkdb, kill_the_program, kill_the_group, terminate_pkdb])
def test_the_compilers_children_end_with_the_run(start, tmp_path, end):
    stuck = Stuck(tmp_path)
    pkdb = start("--batch", "--runtime=embedded", CLEAN, env=stuck.env, wait=False)
    processes = stuck.wait_for(pkdb)
    end(pkdb)
    wait_until(lambda: not any(map(is_alive, processes)), f"these have ended: {processes}")
    wait_until(lambda: not os.listdir(tmp_path / "cache" / "kernels"), "the half-built entry has gone")


def test_they_end_with_the_wait_while_the_program_goes_on(start, tmp_path):
    stuck = Stuck(tmp_path)
    (tmp_path / "impatient.py").write_text(
        "import runpy, signal, sys\n"
        "signal.signal(signal.SIGUSR1, lambda *_: 1 / 0)\n"
        "try:\n"
        f"    runpy.run_path({str(CLEAN)!r}, run_name='__main__')\n"
        "except ZeroDivisionError:\n"
        "    print('gave up', flush=True)\n"
        "sys.stdin.read()\n"
    )
    pkdb = start("--batch", "--runtime=embedded", "impatient.py", env=stuck.env, wait=False)
    stuck.wait_for(pkdb)
    compiler, program = pkdb.pid_of("cc1plus"), pkdb.pid_of("pkdb.agent.main")
    os.kill(program, signal.SIGUSR1)
    pkdb.read_until("gave up")
    wait_until(lambda: not is_alive(compiler), "the compiler has ended")
    assert descendants(program) == []
    assert pkdb.finish()[0] == 0


def test_neither_a_forked_child_nor_an_ignored_signal_keeps_them(tmp_path):
    program = """if True:
        import os, sys, threading
        from pkdb import compilers
        command = ["sh", "-c", "trap '' TERM; sleep 1000 & echo $!; wait"]
        threading.Thread(target=compilers.run, args=[command]).start()
        sys.stdin.readline()
        if os.fork() == 0:
            sys.stdin.read()
        os._exit(0)
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as parent:
        compiler = int(parent.stdout.readline())
        parent.stdin.write(b"\n")
        wait_until(lambda: not is_alive(compiler), "the compiler has ended")


def test_a_server_that_a_finished_compiler_has_started_stays():
    done = compilers.run(["sh", "-c", "sleep 1000 >/dev/null & echo $!; exit 3"], stdout=subprocess.PIPE)
    server = int(done.stdout)
    assert done.returncode == 3 and is_alive(server)
    os.kill(server, signal.SIGKILL)


def test_an_exception_as_the_compiler_starts_leaves_no_child():
    program = """if True:
        import os, sys
        from pkdb import compilers
        def interrupt(frame, event, function):
            if event == "c_return" and function.__name__ == "fork_exec" and "sleep" in frame.f_locals["args"]:
                raise KeyboardInterrupt
        sys.setprofile(interrupt)
        try:
            compilers.run(["sleep", "1000"])
        except KeyboardInterrupt:
            os.waitpid(-1, os.WNOHANG)
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr.splitlines()[-1:] == ["ChildProcessError: [Errno 10] No child processes"]
