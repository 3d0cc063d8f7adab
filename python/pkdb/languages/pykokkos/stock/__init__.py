"""Stock PyKokkos, hooked as it is imported. No file of it is changed, and nothing goes into its pk_cpp.

PyKokkos translates and compiles as it always does, with three differences. Its C++ carries Python's line
numbers (translate.py). What it compiles goes into pkdb's cache, by content (build.py). And its one Runtime
gets a twin, whose kernels are translated with probes; a launch that can stop goes to the twin (launch.py).
"""

from __future__ import annotations

import os
from types import ModuleType

from pkdb.agent.launcher import Launcher
from pkdb.languages.pykokkos.stock import build, debug_spaces, translate, view_lifetime
from pkdb.languages.pykokkos.stock.hooks import MissingHook, Stock
from pkdb.languages.pykokkos.stock.launch import RuntimeHooks
from pkdb.languages.pykokkos.stock.live import StockKokkos
from pkdb.live.control import Live


def hook(launcher: Launcher, package: ModuleType) -> None:
    debug_spaces.install()
    try:
        stock = Stock()
    except MissingHook as missing:
        folder = os.path.dirname(package.__file__ or "")
        launcher.session.notice(
            f"pkdb: the PyKokkos in {folder} has no {missing}, so its kernels run undebugged. "
            "Use --runtime embedded, or a version of PyKokkos that pkdb supports."
        )
        return
    translate.install(stock)
    build.Builder(stock, launcher.session).install()
    language = StockKokkos(Live.of(launcher), stock)
    language.install()
    RuntimeHooks(stock, launcher, language).install()
    launcher.recorder.look_inside(stock.view_type, ("xp_array", "data"))
    view_lifetime.install(package, stock.view_type)
