"""Kernels written as text, for tests that need many or need them wrong."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

HEADER = "import math\nimport numpy as np\nimport pkdb.kokkos as pk\n"


def load(path: Path, text: str) -> dict[str, Any]:
    """Writes a module that has math, np and pk, runs it, and returns its globals."""
    path.write_text(HEADER + textwrap.dedent(text), encoding="utf-8")
    module = {"__name__": path.stem}
    exec(compile(path.read_bytes(), str(path), "exec"), module)
    return module


def marked_line(path: Path, marker: str = "# here") -> int:
    return 1 + next(n for n, line in enumerate(path.read_text().splitlines()) if line.endswith(marker))


def run_script(*arguments: str | Path, **environment: str) -> subprocess.CompletedProcess[str]:
    """`python -m pkdb.kokkos`, with its output buffered as it is in a pipe."""
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    return subprocess.run(
        [sys.executable, "-m", "pkdb.kokkos", *map(str, arguments)],
        env=inherited | environment,
        capture_output=True,
        text=True,
        check=False,
    )
