"""Keeps the origins of a graph's kernels in pkdb's cache, since a hit in Inductor's writes no kernel.

Inductor's keys leave out files and lines. Ours is the graph as Dynamo has just traced it, with every node's
stack, so that lines which have moved are never taken for the old ones. If Inductor has the graph and pkdb
does not, the hit is withheld this once: the kernels are written again, and Inductor's cache stays as it was.
"""

from __future__ import annotations

import contextlib
import json
import sys
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from pkdb.agent.launcher import Launcher
from pkdb.common import cache, patching
from pkdb.languages.triton.generated import origins

_folders: dict[object, Path] = {}  # by Dynamo's compile id, under which a backward graph is compiled later
_withheld: set[str] = set()  # Inductor's keys


def _compile_id() -> object:
    return sys.modules["torch._guards"].CompileContext.current_compile_id()


def _folder() -> Path | None:
    return _folders.get(_compile_id())


def keep(kernel: str, tags: origins.Tags) -> None:
    if folder := _folder():
        text = json.dumps([kernel, tags])
        with contextlib.suppress(OSError):  # Ranks may write it at once.
            (unfinished := folder / uuid.uuid4().hex).write_text(text)
            unfinished.replace(folder / f"{cache.key(text)}.json")


def _recall(launcher: Launcher, folder: Path) -> None:
    for path in folder.glob("*.json"):
        with contextlib.suppress(OSError, ValueError):
            kernel, tags = json.loads(path.read_text())
            stacks = {key: [tuple(map(tuple, stack)) for stack in each] for key, each in tags.items()}
            origins.learn(launcher.session, kernel, stacks)


def hook_graphs(module: ModuleType, launcher: Launcher) -> None:
    def note(model_: Any, example_inputs_: Sequence[Any], *_: Any, **_named: Any) -> None:
        _folders.pop(_compile_id(), None)
        with contextlib.suppress(AttributeError, OSError):
            devices = {each.device.type for each in example_inputs_ if isinstance(each, module.torch.Tensor)}
            if launcher.session.active and (devices != {"cpu"} or module.config.cpu_backend == "triton"):
                graphs = (each.graph for each in model_.modules() if hasattr(each, "graph"))
                parts = (f"{node.name} {node.stack_trace}" for graph in graphs for node in graph.nodes)
                _folders[_compile_id()] = cache.open_folder("inductor-lines", cache.key(*parts))

    patching.before(module, "compile_fx", note)


def _hook_cache(kind: Any, launcher: Launcher) -> None:
    patching.require(kind, "find_guarded_entry", "_write_to_local_cache")

    def find(key: str, *arguments: Any, **keywords: Any) -> Any:
        found, folder = plain_find(key, *arguments, **keywords), _folder()
        if found[0] is None or folder is None:
            return found
        if (folder / key).exists():
            _recall(launcher, folder)
            return found
        _withheld.add(key)
        return None, None, {**found[2], "cache_status_detailed": "full_miss"}

    def write(key: str, *arguments: Any, **keywords: Any) -> None:
        if folder := _folder():
            with contextlib.suppress(OSError):
                (folder / key).touch()
        if key in _withheld:
            _withheld.discard(key)
        else:
            plain_write(key, *arguments, **keywords)

    plain_find: Callable[..., Any] = patching.replace(kind, "find_guarded_entry", staticmethod(find))
    plain_write: Callable[..., None] = patching.replace(kind, "_write_to_local_cache", staticmethod(write))


def hook_graph_cache(module: ModuleType, launcher: Launcher) -> None:
    _hook_cache(module.FxGraphCache, launcher)


def hook_autograd_cache(module: ModuleType, launcher: Launcher) -> None:
    _hook_cache(module.AOTAutogradCache, launcher)
