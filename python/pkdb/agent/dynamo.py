"""Keeps torch.compile from compiling pkdb.

After a graph break, Dynamo tries every frame that has a tensor. In a launch those would be pkdb's too, with
warnings, graphs and recompilations that the plain program does not have.
"""

from __future__ import annotations

from pathlib import Path
from types import ModuleType

import pkdb
from pkdb.agent.launcher import Launcher

# Dynamo must see through its `kernel[grid]` to the launch, as it does through Triton's.
_TRACEABLE = Path("languages/triton/live.py")


def hook(rules: ModuleType, _launcher: Launcher) -> None:
    package = Path(pkdb.__file__).parent
    on_the_way = {package / each for each in (_TRACEABLE, *_TRACEABLE.parents)}
    others = (each for folder in _TRACEABLE.parents for each in (package / folder).iterdir())
    rules.SKIP_DIRS.extend(
        f"{each}/" if each.is_dir() else str(each) for each in others if each not in on_the_way
    )
    rules._recompile_re()
