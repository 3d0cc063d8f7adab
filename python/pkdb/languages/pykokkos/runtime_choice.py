"""Answers `import pykokkos` as --runtime says, once the program asks, and hooks what that gives."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType

from pkdb.agent.launcher import Launcher
from pkdb.common import patching
from pkdb.common.imports import Substitute, after_import


class _StockOnly(Substitute):
    def _own_spec(self) -> ModuleSpec:
        raise ModuleNotFoundError(
            f"--runtime stock was given, but PyKokkos is not installed for {sys.executable}. "
            "Install it, or leave the option out to use pkdb's embedded runtime.",
            name="pykokkos",
        )


def install(_module: ModuleType, launcher: Launcher) -> None:
    session = launcher.session

    def provide() -> None:
        with session.untraced():
            from pkdb.kokkos import importing

            importing.install()
            if session.runtime is None:
                session.notice("pkdb: PyKokkos is not installed; using pkdb's embedded runtime")

    @functools.cache
    def hook_embedded() -> None:
        from pkdb.languages.pykokkos import embedded

        embedded.hook(launcher)

    def imported(package: ModuleType) -> None:
        with session.untraced():
            if package.__name__ == "pkdb.kokkos":
                hook_embedded()
            else:
                from pkdb.languages.pykokkos import stock

                stock.hook(launcher, package)
                choice.withdraw()  # It may try imports in each launch, which ask every finder.

    def install_and_hook(plain: Callable[[], None]) -> None:
        """The program may call it itself, and then no import of `pykokkos` shows."""
        plain()
        imported(sys.modules["pykokkos"])

    kind = _StockOnly if session.runtime == "stock" else Substitute
    choice = kind("pykokkos", session.runtime == "embedded", provide)
    after_import("pykokkos", imported)
    after_import("pkdb.kokkos.importing", lambda module: patching.around(module, "install")(install_and_hook))
