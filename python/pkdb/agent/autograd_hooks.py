"""Learns of the work that a forward pass puts off, for torch_modules.py to name its module later."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from pkdb.agent.launcher import Launcher
from pkdb.agent.session import Session
from pkdb.agent.torch_modules import note_running_modules
from pkdb.common import patching


def _note_new_objects(kind: type[Any], session: Session) -> None:
    """Whenever a kernel may stop. At other times the class has its own constructor, so nothing is paid."""
    plain = kind.__init__

    def construct(self: object, /, *arguments: Any, **keywords: Any) -> None:
        plain(self, *arguments, **keywords)
        with session.untraced():
            note_running_modules(self)

    def follow_orders() -> None:
        wanted = construct if session.active and session.is_attentive() else plain
        if kind.__init__ is not wanted and kind.__init__ in (plain, construct):
            patching.replace(kind, "__init__", wanted)

    session.on_settings.append(follow_orders)
    session.on_breakpoints.append(follow_orders)
    follow_orders()


def hook_functions(module: ModuleType, launcher: Launcher) -> None:
    """Not on `Function.apply`, which torch.compile looks into, and of which programs keep bound copies."""
    _note_new_objects(module.BackwardCFunction, launcher.session)


def hook_checkpoints(module: ModuleType, launcher: Launcher) -> None:
    """For `use_reentrant=False`. The other kind of checkpoint is a Function."""
    _note_new_objects(module._CheckpointFrame, launcher.session)
