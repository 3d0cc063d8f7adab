"""The launches that a workload's @pk.main makes from C++, which src/probe/workload.hpp reports here."""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pkdb.agent.launcher import Launcher
from pkdb.languages.interface import Launch, Policy, Where
from pkdb.languages.pykokkos.stock.job import Job
from pkdb.languages.pykokkos.stock.kernels import StockKernel
from pkdb.languages.pykokkos.stock.variants import variant_of

if TYPE_CHECKING:
    from pkdb.protocol.launches import PolicyKind

_KINDS: tuple[PolicyKind, ...] = ("unknown", "range", "mdrange", "team")


class _NativePolicy(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_int64),
        ("rank", ctypes.c_int64),
        ("begin", ctypes.c_int64 * 8),
        ("end", ctypes.c_int64 * 8),
    )


_Listener = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.POINTER(_NativePolicy))


@functools.cache
def _library(path: str) -> ctypes.CDLL:
    return ctypes.CDLL(path)


class InnerLaunches:
    """One run of a @pk.main. `built` is None unless the engine is following it."""

    def __init__(
        self,
        launcher: Launcher,
        main: StockKernel,
        where: Where,
        fields: dict[str, Any],
        built: Job | None,
    ) -> None:
        self._launcher = launcher
        self._main = main
        self._where = where
        self._fields = fields
        self._built = built
        self._running = contextlib.ExitStack()
        self._raised: BaseException | None = None

    @contextlib.contextmanager
    def heard(self) -> Iterator[None]:
        listen = _library(self._where.library).pkdb_workload_listen
        listener = _Listener(self._hear)
        listen(listener)
        try:
            with self._running:
                yield
        except RuntimeError:
            if self._raised is None:
                raise
        finally:
            listen(None)
        if self._raised is not None:
            raised, self._raised = self._raised, None
            raise raised

    def _hear(self, number: int, policy: Any) -> int:
        try:
            if policy:
                native = policy.contents
                bounds = (native.begin[: native.rank], native.end[: native.rank])
                self._begin(self._main.inner[number], (_KINDS[native.kind], *bounds))
            else:
                self._running.close()
        except BaseException as error:  # it cannot cross the C++ frames, which unwind by their own means
            self._raised = error
        return self._raised is not None

    def _begin(self, inner: StockKernel, policy: Policy) -> None:
        launcher = self._launcher
        where = self._where._replace(kernel=inner.name, line=inner.line)
        launch = Launch(inner.kernel, policy, self._fields, prefix="self.")
        if self._built is None:
            launch.count = inner.kernel.count = inner.kernel.count + 1
        # Only the engine knows whether the user is stepping from @pk.main into this launch.
        elif (plan := launcher.plan(launch, steps=False, follow=True)) and self._running.enter_context(
            launcher.debugging(launch, plan, variant_of(launcher, self._built, where, launch))
        ):
            return
        self._running.callback(launcher.ended, launcher.record(launch, where))
