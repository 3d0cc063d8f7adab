"""Keeps what Triton builds for pkdb out of the program's cache, which under torch.compile is Inductor's."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

from pkdb.common import cache


@contextlib.contextmanager
def own_cache() -> Iterator[None]:
    triton = sys.modules["triton"]
    with triton.knobs.cache.scope():
        triton.knobs.cache.dir = str(cache.open_folder("triton", cache.key(triton.__version__)))
        yield
