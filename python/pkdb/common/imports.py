"""Learning of a framework's import, and finding its decorators in source that has not been run."""

from __future__ import annotations

import ast
import functools
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pkdb.agent.launches import Launches


def after_import(name: str, hook: Callable[[ModuleType], None]) -> None:
    """Calls `hook` once the module `name` has been imported, before the importer gets it."""
    if name in sys.modules:
        hook(sys.modules[name])
        return
    # One finder for all modules: stock PyKokkos tries two imports in each launch, which ask every finder.
    watcher = next((each for each in sys.meta_path if isinstance(each, _Watcher)), None) or _Watcher()
    watcher.hooks.setdefault(name, []).append(hook)
    sys.meta_path[:] = [watcher, *(each for each in sys.meta_path if each is not watcher)]


def hook_after_import(
    launches: Launches, name: str, hook: Callable[[ModuleType, Launches], None], otherwise: str
) -> None:
    """`otherwise` says what the user loses if that module lacks what the hook needs."""

    def guarded(module: ModuleType) -> None:
        try:
            with launches.session.untraced():
                hook(module, launches)
        except (AttributeError, ImportError) as error:
            launches.notice_once(f"pkdb cannot hook this version of {name} ({error}). {otherwise}")

    after_import(name, guarded)


def find_after(
    finder: Any, name: str, path: Sequence[str] | None, target: ModuleType | None
) -> ModuleSpec | None:
    """What the finders after this one in sys.meta_path make of a module."""
    others = sys.meta_path[sys.meta_path.index(finder) + 1 :] if finder in sys.meta_path else []
    specs = (each.find_spec(name, path, target) for each in others if hasattr(each, "find_spec"))
    return next(filter(None, specs), None)


class _Watcher:
    """A finder that asks the others, and has the module that they find report back."""

    def __init__(self) -> None:
        self.hooks: dict[str, list[Callable[[ModuleType], None]]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = find_after(self, name, path, target) if name in self.hooks else None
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


class ImportedNames:
    """What the names in a source file stand for, going by its import statements and plain aliases."""

    def __init__(self, tree: ast.Module) -> None:
        self._names: dict[str, set[str]] = {}
        self._starred: list[str] = []
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    self._bind(alias.asname or top, {alias.name if alias.asname else top})
            elif isinstance(node, ast.ImportFrom):
                module = "." * node.level + (node.module or "")
                for alias in node.names:
                    if alias.name == "*":
                        self._starred.append(module)
                    else:
                        self._bind(alias.asname or alias.name, {f"{module}.{alias.name}"})
        for node in tree.body:
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                self._bind(node.targets[0].id, self.meanings(node.value))

    def _bind(self, name: str, meanings: set[str]) -> None:
        if meanings:
            self._names.setdefault(name, set()).update(meanings)

    def meanings(self, node: ast.expr) -> set[str]:
        """The dotted names, such as `pykokkos.workunit`, that an expression or its callee may be."""
        if isinstance(node, ast.Call):
            return self.meanings(node.func)
        if isinstance(node, ast.Attribute):
            return {f"{base}.{node.attr}" for base in self.meanings(node.value)}
        if isinstance(node, ast.Name):
            return self._names.get(node.id) or {f"{module}.{node.id}" for module in self._starred}
        return set()
