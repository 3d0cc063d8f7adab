"""`%%pkdb [OPTIONS]`: one cell is one run."""

from __future__ import annotations

import ast
import contextlib
import shlex
from types import CodeType
from typing import Any

from IPython.core.error import UsageError

from pkdb import _core
from pkdb.agent import program
from pkdb.notebook.cells import Cells
from pkdb.notebook.relay import Relay
from pkdb.own_engine import OwnEngine, is_debugged

_VALUE = "_pkdb_value_of_cell"
_USAGE_STATUS = 2
_MEANINGS = {
    69: "not everything was checked",
    70: "a check has failed, or a kernel has faulted",
    124: "a kernel hangs",
}


class CellFailed(Exception):
    """Stops "Run All", as an exit status stops a script. The diagnosis has been shown."""

    def _render_traceback_(self) -> list[str]:
        return [f"pkdb: {self}"]


class _Quit(BaseException):
    pass


def load(shell: Any) -> None:
    if "pkdb" in shell.magics_manager.magics["cell"]:  # %reload_ext
        return
    if is_debugged():
        raise UsageError("This process is running under pkdb already")
    shell.register_magic_function(_Magic(shell).run, "cell", "pkdb")


class _Magic:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._is_relayed = hasattr(shell, "kernel")
        self._cells = Cells(shell.compile)
        self._engine = OwnEngine("relayed cell" if self._is_relayed else "cell")
        self._is_running = False

    def run(self, line: str, cell: str) -> object:
        """Debug this cell and its kernels with pkdb.

        It takes the options of the `pkdb` command, such as --check bounds,nan or -c "break scale", and stops
        at the cell's first line unless --batch is given. Other cells go by cell3.py for In[3].
        """
        if self._is_running:
            raise UsageError("%%pkdb is running already")
        try:
            options = shlex.split(line)
        except ValueError as error:
            raise UsageError(f"%%pkdb: {error}") from None
        if any(each.partition("=")[0] == "--runtime" for each in options):
            raise UsageError(
                "%%pkdb has no --runtime: a notebook gets the installed PyKokkos, else the embedded one"
            )
        code = self._compile(cell)
        self._cells.write()
        self._is_running = True
        try:
            with Relay() if self._is_relayed else contextlib.nullcontext() as relay:
                self._engine.begin(options, code.co_filename, relay.streams if relay else (), _Quit)
                try:
                    ending = self._debug(code) if self._engine.start_now() else None
                except _Quit:
                    ending = None
                finally:
                    status = self._engine.end()
        finally:
            self._is_running = False
        value = self._shell.user_global_ns.pop(_VALUE, None)
        if ending is not None:
            program.drop_own_frames(ending)
            raise ending
        if status == _USAGE_STATUS:
            raise UsageError("%%pkdb has not run the cell")
        if status != 0:
            raise CellFailed(
                _MEANINGS.get(status or 0, self._engine.failure or f"ended with status {status}")
            )
        return value

    def _compile(self, cell: str) -> CodeType:
        """Its lines keep their numbers, and the value of a last expression is kept to be shown."""
        blank = cell[: len(cell) - len(cell.lstrip())].count("\n")
        text = "# %%pkdb\n" + "\n" * blank + self._shell.transform_cell(cell)
        name = self._cells.add(text)
        tree = ast.parse(text, name)
        if tree.body and isinstance(last := tree.body[-1], ast.Expr) and not cell.rstrip().endswith(";"):
            tree.body[-1] = ast.copy_location(ast.Assign([ast.Name(_VALUE, ast.Store())], last.value), last)
        return compile(ast.fix_missing_locations(tree), name, "exec", dont_inherit=True)

    def _debug(self, code: CodeType) -> BaseException | None:
        """Returns what the cell has raised."""
        session, interrupts = self._engine.session, self._engine.guest.interrupts
        assert interrupts is not None
        debugger, names, ending = interrupts.debugger, self._shell.user_global_ns, None
        interrupts.take_ctrl_c()
        try:
            try:
                debugger.stop_at_start_of(code)
                _core.run_outermost(code, names)
            except _Quit:
                raise
            except BaseException as error:
                ending = error
            debugger.set_continue()
            debugger.update_tracing()
            self._engine.finish()
            if isinstance(ending, Exception) and not session.batch:
                session.notice(f"{type(ending).__name__}: {ending}")
                debugger.stop_at_end(ending)
            return ending
        finally:
            debugger.forget_program()
