"""Reports each launch in one of those languages as missed."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterable
from types import FunctionType, ModuleType

from pkdb.agent.launcher import Launcher
from pkdb.common.files import real_path
from pkdb.languages.interface import Kernel, Scope
from pkdb.languages.unsupported.noticing import HOOKS

_kernels: weakref.WeakKeyDictionary[FunctionType, Kernel] = weakref.WeakKeyDictionary()


def _kernel_of(function: FunctionType) -> Kernel:
    if function not in _kernels:
        code = function.__code__
        # Its decorators and its `def` are the host's.
        lines = {line for *_, line in code.co_lines() if line and line != code.co_firstlineno}
        scopes = [Scope(real_path(code.co_filename), lines, frozenset(), {})]
        _kernels[function] = Kernel((function.__name__,), lambda: scopes, traced=True)
    return _kernels[function]


class _Reporter:
    def __init__(self, launcher: Launcher) -> None:
        self._session, self._coverage = launcher.session, launcher.coverage

    def launched(self, kernel: FunctionType, language: str, arguments: Iterable[object]) -> None:
        if self._session.is_attentive():
            self._report(_kernel_of(kernel), language, arguments)

    def compiled(self, kernel: FunctionType, language: str) -> None:
        known = _kernel_of(kernel)
        self._coverage.from_now_on(known, functools.partial(self._report, known, language, ()))

    def hides_launches(self, what: str) -> None:
        with self._session.untraced():
            self._coverage.from_now_on(what, functools.partial(self._coverage.unseen, what))

    def _report(self, kernel: Kernel, language: str, arguments: Iterable[object]) -> None:
        with self._session.untraced():
            self._coverage.missed(kernel, f"pkdb does not support {language}", arguments)


def hook(module: ModuleType, launcher: Launcher) -> None:
    HOOKS[module.__name__](module, _Reporter(launcher))
