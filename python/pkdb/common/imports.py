"""Import hooks: learning of a framework's import, and standing in for a package."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


def after_import(name: str, hook: Callable[[ModuleType], None]) -> None:
    """Calls `hook` once the module `name` has been imported, before the importer gets it."""
    if name in sys.modules:
        hook(sys.modules[name])
        return
    # One finder for all modules: stock PyKokkos tries two imports in each launch, which ask every finder.
    watcher = next((each for each in sys.meta_path if isinstance(each, _Watcher)), None) or _Watcher()
    watcher.hooks.setdefault(name, []).append(hook)
    sys.meta_path[:] = [watcher, *(each for each in sys.meta_path if each is not watcher)]


@contextlib.contextmanager
def standard_library_first() -> Iterator[None]:
    """For pkdb's own imports in a running program, whose folder may hold a `code.py` or a `socket.py`."""
    try:
        names = os.listdir(sys.path[0] or os.curdir)
    except (OSError, IndexError, TypeError):
        names = []
    library = os.path.dirname(os.__file__)
    shadowed = {name.removesuffix(".py") for name in names} & sys.stdlib_module_names
    shadowed -= {name for name in shadowed if _file_of(name).startswith(library)} | set(
        sys.builtin_module_names
    )
    finder = _StandardFinder(shadowed, [each for each in sys.path[1:] if str(each).startswith(library)])
    programs = {name: sys.modules.pop(name) for name in shadowed if name in sys.modules}
    if shadowed:
        sys.meta_path = [finder, *sys.meta_path]
    try:
        yield
    finally:
        if shadowed:
            sys.meta_path = [each for each in sys.meta_path if each is not finder]
        for name in shadowed:
            sys.modules.pop(name, None)
        sys.modules.update(programs)


def _file_of(module: str) -> str:
    return str(getattr(sys.modules.get(module), "__file__", ""))


class _StandardFinder:
    def __init__(self, names: set[str], folders: list[str]) -> None:
        self._names, self._folders = names, folders

    def find_spec(self, name: str, _path: object = None, _target: object = None, /) -> ModuleSpec | None:
        return PathFinder.find_spec(name, self._folders) if name in self._names else None


def _find_after(
    finder: Any, name: str, path: Sequence[str] | None, target: ModuleType | None
) -> ModuleSpec | None:
    """What the finders after this one in sys.meta_path make of a module."""
    others = sys.meta_path[sys.meta_path.index(finder) + 1 :] if finder in sys.meta_path else []
    specs = (each.find_spec(name, path, target) for each in others if hasattr(each, "find_spec"))
    return next(filter(None, specs), None)


class Substitute:
    """A finder that answers for a package which is not installed, or for any if `always`.

    `provide` puts a module into `sys.modules`, and the importer gets that.
    """

    def __init__(self, name: str, always: bool, provide: Callable[[], object]) -> None:
        self._name, self._always, self._provide = name, always, provide
        sys.meta_path.insert(0, self)

    def withdraw(self) -> None:
        sys.meta_path[:] = [each for each in sys.meta_path if each is not self]

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name:
            return None
        installed = None if self._always else _find_after(self, name, path, target)
        # A mere folder of that name, such as a clone beside the script, has no origin.
        if installed is not None and installed.origin is not None:
            return installed
        return self._own_spec()

    def _own_spec(self) -> ModuleSpec:
        return ModuleSpec(self._name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        self._provide()


class _Watcher:
    """A finder that asks the others, and has the module that they find report back."""

    def __init__(self) -> None:
        self.hooks: dict[str, list[Callable[[ModuleType], None]]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = _find_after(self, name, path, target) if name in self.hooks else None
        if spec is not None and spec.loader is not None:
            spec.loader = _ReportingLoader(spec, functools.partial(self._imported, name))  # type: ignore[assignment]
        return spec

    def _imported(self, name: str, module: ModuleType) -> None:
        hooks = self.hooks.pop(name, ())
        if not self.hooks and self in sys.meta_path:
            sys.meta_path.remove(self)
        for hook in hooks:
            hook(module)


class _ReportingLoader:
    """Stands in for a spec's loader until the module is run, and leaves no trace on the module."""

    def __init__(self, spec: ModuleSpec, report: Callable[[ModuleType], None]) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._report = report

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._report(sys.modules.get(self._spec.name, module))
