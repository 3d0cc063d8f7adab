"""Gives each cell a file, `cell3.py` for In[3], since the engine reads sources from files."""

from __future__ import annotations

import atexit
import linecache
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pkdb.common import files, patching

_DEBUGGED = "get_ipython().run_cell_magic('pkdb',"


class Cells:
    def __init__(self, compiler: Any) -> None:
        """`compiler` is the shell's, which names every cell and remembers its text."""
        self.number = 0  # of the one that is running
        self._compiler = compiler
        self._folder = Path(tempfile.mkdtemp(prefix="pkdb-cells-")).resolve()
        self._unwritten: dict[Path, str | Path] = {}  # with their text, or the file that has it
        self._taken: set[Path] = set()
        atexit.register(self._remove, os.getpid())
        for name, number in list(compiler._filename_map.items()):
            self._note(name, number)

        @patching.around(compiler, "cache")
        def cache(plain: Callable[..., str], /, code: str, number: int = 0, *more: Any, **named: Any) -> str:
            name = plain(code, number, *more, **named)
            self._note(name, number)
            return name

    def add(self, text: str) -> str:
        """For the body of the running cell. Returns the name to compile it under."""
        return str(self._compiler.cache(text, self.number, raw_code=text))

    def write(self) -> None:
        """Only now, so that a notebook that debugs nothing writes nothing."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        while self._unwritten:
            file, text = self._unwritten.popitem()
            file.symlink_to(text) if isinstance(text, Path) else file.write_text(text, encoding="utf-8")

    def _note(self, name: str, number: int) -> None:
        self.number = number
        text = "".join(linecache.getlines(name))
        if text.startswith(_DEBUGGED):  # Its body gets the number.
            return
        file, copies = self._folder / f"cell{number}.py", 1
        while file in self._taken:  # A silent cell has the next one's number.
            copies += 1
            file = self._folder / f"cell{number}-{copies}.py"
        self._taken.add(file)
        # Jupyter gives a cell that is run again unchanged its old name, which its kernels have.
        self._unwritten[file] = Path(files.STAND_INS[name]) if name in files.STAND_INS else text
        files.add_stand_in(name, str(file))

    def _remove(self, owner: int) -> None:
        if os.getpid() == owner:
            shutil.rmtree(self._folder, ignore_errors=True)
