"""The adapter for PyKokkos: the installed one, or pkdb's embedded runtime in its place."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING

from pkdb.common.imports import after_import, find_after
from pkdb.languages.pykokkos.source import kernel_functions

if TYPE_CHECKING:
    from pkdb.agent.launches import Launches

__all__ = ["install", "kernel_functions"]


def install(launches: Launches) -> None:
    def imported(package: ModuleType) -> None:
        with launches.session.untraced():
            if package.__name__ == "pkdb.kokkos":
                from pkdb.languages.pykokkos import embedded

                embedded.hook(launches)
            else:
                from pkdb.languages.pykokkos import stock

                stock.hook(launches, package)
                # It may try imports in each launch, which ask every finder.
                sys.meta_path[:] = [each for each in sys.meta_path if each is not choice]

    choice = _RuntimeChoice(launches)
    sys.meta_path.insert(0, choice)
    after_import("pykokkos", imported)


class _RuntimeChoice:
    """Answers `import pykokkos` as --runtime says. The program may well extend sys.path first."""

    def __init__(self, launches: Launches) -> None:
        self._launches = launches

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "pykokkos":
            return None
        wanted = self._launches.session.runtime
        installed = None if wanted == "embedded" else find_after(self, name, path, target)
        # A mere folder of that name, such as a clone beside the script, has no origin.
        if installed is not None and installed.origin is not None:
            return installed
        if wanted == "stock":
            raise ModuleNotFoundError(
                f"--runtime stock was given, but PyKokkos is not installed for {sys.executable}. "
                "Install it, or leave the option out to use pkdb's embedded runtime.",
                name=name,
            )
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        session = self._launches.session
        with session.untraced():
            from pkdb.kokkos import importing

            importing.install()  # the importer gets what this puts into sys.modules
            if session.runtime is None:
                session.notice("pkdb: PyKokkos is not installed; using pkdb's embedded runtime")
