"""The spaces of the PyKokkos fork that the published pkdb needed, for programs that name them.

There a kernel could stop only in DebugOpenMP, DebugCuda or DebugHIP. Here any can, so each is a second
name of the ordinary space.
"""

from __future__ import annotations

import sys
from typing import Any

from pkdb.common import patching

_ORDINARY = {f"Debug{name}": name for name in ("OpenMP", "Cuda", "HIP")}


def install() -> None:
    spaces = getattr(sys.modules["pykokkos"], "ExecutionSpace", None)
    members = getattr(spaces, "__members__", {})
    for name, ordinary in _ORDINARY.items():
        if spaces is not None and ordinary in members and name not in members:
            space = spaces[ordinary]
            patching.add(spaces, name, space)
            # For ExecutionSpace[name] and ExecutionSpace(name). Enum offers no other way before Python 3.13.
            spaces._member_map_[name] = spaces._value2member_map_[name] = space
            for module in ("pykokkos", "pykokkos.interface"):
                patching.add(sys.modules[module], name, space)


def ordinary_name(space: Any) -> str:
    """In the fork itself they are spaces of their own."""
    name: str = space.name
    return _ORDINARY.get(name, name)
