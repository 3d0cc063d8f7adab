import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pexpect
import pytest


class Folder:
    """Programs written for one test, and ways to run them. It is also their home, so no rc file intrudes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.environment = {**os.environ, "HOME": str(path), "XDG_STATE_HOME": str(path / "state")}
        for name in ("NO_COLOR", "PYTHONBREAKPOINT", "PYTHONUNBUFFERED"):
            self.environment.pop(name, None)

    def write(self, source: str, name: str = "program.py") -> Path:
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(source).lstrip("\n"))
        return file

    def python(self, *arguments: str, typed: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [sys.executable, *arguments],
            input=typed,
            cwd=self.path,
            env=self.environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def pkdb(self, typed: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        """Pipes in the lines of `typed`, which are separated by ` | `."""
        lines = "".join(f"{line}\n" for line in typed.split(" | "))
        return self.python("-m", "pkdb", *(arguments or ["program.py"]), typed=lines)

    def debug(self, source: str, typed: str) -> subprocess.CompletedProcess[str]:
        self.write(source)
        return self.pkdb(typed)

    def on_terminal(self, **environment: str) -> pexpect.spawn:
        child = pexpect.spawn(
            sys.executable,
            ["-m", "pkdb", "program.py"],
            cwd=self.path,
            env={**self.environment, "TERM": "xterm", **environment},
            encoding="utf-8",
            timeout=120,
        )
        child.delaybeforesend = None
        child.expect_exact("(pkdb) ")
        return child


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path.resolve())
