"""Warns of arguments that stock PyKokkos gets wrong without a word."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

from pkdb.agent.launcher import Launcher
from pkdb.common import patching
from pkdb.common.arrays import is_kokkos_view
from pkdb.languages.pykokkos.stock.hooks import MissingHook, Stock, find

_is_view = functools.lru_cache(maxsize=256)(is_kokkos_view)


def has_gaps(value: object) -> bool:
    """Whether it is a view of an array that is not contiguous."""
    if not _is_view(type(value)):  # type: ignore[arg-type]
        return False
    attributes = value.__dict__
    flags = getattr(attributes.get("xp_array", attributes.get("data")), "flags", None)
    return flags is not None and not (flags.c_contiguous or flags.f_contiguous)


class Warnings:
    def __init__(self, stock: Stock, launcher: Launcher) -> None:
        self._view_type = stock.view_type
        self._notice = launcher.session.notice_once
        self.has_copied_bools = False

    def install(self) -> None:
        with contextlib.suppress(MissingHook):
            find("interface.views", "from_numpy")
            patching.around(find("interface.views"), "from_numpy")(self._from_numpy)

    def _from_numpy(self, original: Any, /, array: Any, *args: Any, **kwargs: Any) -> Any:
        """A view keeps no trace of having been copied from a bool array, so one is left on it."""
        view = original(array, *args, **kwargs)
        if array.dtype.kind == "b" and getattr(view, "orig_array", array) is not array:
            view._pkdb_copied_bools = self.has_copied_bools = True
        return view

    def check_reducer(self, method: str, keywords: dict[str, Any]) -> None:
        """For the launch of a functor's work unit."""
        reducer = getattr(keywords.get("reducer"), "name", "Sum")
        if reducer != "Sum":
            self._notice(
                f"pkdb: warning: PyKokkos ignores reducer=pk.{reducer} for a functor, so {method} is summed "
                "from 0. Make it a standalone work unit."
            )

    def check(self, kernel: str, arguments: dict[str, Any], prefix: str) -> None:
        for name, value in arguments.items():
            if not isinstance(value, self._view_type):
                continue
            attributes = value.__dict__
            if "_pkdb_copied_bools" in attributes:
                self._notice(
                    f"pkdb: warning: {prefix}{name} of {kernel} is a bool array. PyKokkos gives the kernel a "
                    "copy, so writes to it are lost. Pass a uint8 array."
                )
            if has_gaps(value):
                self._notice(
                    f"pkdb: warning: {prefix}{name} of {kernel} is not contiguous. PyKokkos ignores its "
                    "strides, so the kernel sees other elements. Pass a contiguous copy."
                )
