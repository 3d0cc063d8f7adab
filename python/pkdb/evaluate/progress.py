"""Tells the user how far the reading of a large array has come."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

PATIENCE_SECONDS = 0.2
_WIDTH = 20

show: Callable[[str | None], None] | None = None
"""The worker sets it. None ends the display."""


def tracked(label: str, size: int, blocks: Iterable[Item]) -> Iterator[Item]:
    """`size` is in bytes, for all the blocks."""
    listed, due, is_shown = list(blocks), time.monotonic() + PATIENCE_SECONDS, False
    try:
        for index, block in enumerate(listed):
            if show is not None and index and time.monotonic() >= due:
                bar, percent = "#" * (_WIDTH * index // len(listed)), 100 * index // len(listed)
                show(f"Reading {label} [{bar:<{_WIDTH}}] {percent}% of {size / 2**20:.0f} MiB")
                due, is_shown = time.monotonic() + PATIENCE_SECONDS, True
            yield block
    finally:
        if is_shown and show is not None:
            show(None)
