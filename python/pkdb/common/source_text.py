"""Which text Python takes for a file's, whatever happens to the file."""

import contextlib
import linecache
from collections.abc import Iterator


def pin(filename: str, lines: list[str]) -> None:
    """Makes these the file's lines for `list`, tracebacks and `inspect`, whatever happens on disk."""
    linecache.cache[filename] = (sum(map(len, lines)), None, lines, filename)


@contextlib.contextmanager
def showing(filename: str, lines: list[str]) -> Iterator[None]:
    """For a framework that is about to read a function's source."""
    before = linecache.cache.get(filename)
    pin(filename, lines)
    try:
        yield
    finally:
        linecache.cache.pop(filename, None)
        if before is not None:
            linecache.cache[filename] = before
