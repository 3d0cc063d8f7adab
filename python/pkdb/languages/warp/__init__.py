"""The adapter for NVIDIA Warp.

Warp turns a whole module's kernels into one C++ file. Launches are caught where their arguments are packed
(`hooks`). For one that can stop, Warp generates that kernel alone again while pkdb adds to each statement
(`statements`), and compiles it with its own Clang or NVRTC (`building`). So no other compiler is needed.
"""

import sys

from pkdb.languages import versions
from pkdb.languages.interface import Hook, Language
from pkdb.languages.warp.source import kernel_functions


def too_old() -> str:
    """Says which release is needed, if the program has imported an older one."""
    return versions.too_old("warp-lang", getattr(sys.modules.get("warp.config"), "version", "0"))


# The rest of the package is its examples, and names for what is in here.
LANGUAGE = Language("warp._src", kernel_functions, [Hook("warp._src.context", "hooks.hook")])
