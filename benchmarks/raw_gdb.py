"""gdb on its own, stopping in the same kernels as pkdb: what a user without pkdb would do."""

import os
import shlex
import sys
from pathlib import Path

import pexpect


class RawGdb:
    """Runs a script on the embedded runtime, with its kernels built as gdb needs them: -g -O0."""

    def __init__(self, folder: Path, *arguments: object) -> None:
        compiler = folder / "c++"
        compiler.write_text(f'#!/bin/sh\nexec {os.environ.get("CXX", "g++")} "$@" -g -O0\n')
        compiler.chmod(0o755)
        command = [os.environ.get("GDB", "gdb"), "-q", "-nx", "-iex", "set debuginfod enabled off"]
        for setting in ("breakpoint pending on", "pagination off", "confirm off", "editing off"):
            command += ["-ex", f"set {setting}"]
        command += ["--args", sys.executable, "-m", "pkdb.kokkos", *map(str, arguments)]
        env = os.environ | {"CXX": shlex.quote(str(compiler)), "TERM": "dumb"}
        self._child = pexpect.spawn(command[0], command[1:], env=env, encoding="utf-8", timeout=3600)
        self._child.delaybeforesend = self._child.delayafterread = None
        self._child.expect_exact("(gdb) ")

    def send(self, line: str) -> str:
        self._child.sendline(line)
        self._child.expect_exact("(gdb) ")
        return str(self._child.before)

    def finish(self) -> None:
        self._child.sendline("quit")
        self._child.expect(pexpect.EOF)
        self._child.wait()
