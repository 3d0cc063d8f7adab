"""Keeps the cache within its size, by removing what has gone unused for longest.

Each folder that pkdb makes in the cache has a record in `pkdb-usage/records`, which holds its size and whose
time is that of its last use. Nothing without a record is ever removed, so the cache may share a folder with
other things. `total` holds the sum of the sizes, so the records are read only when there is something to do.

A process that uses a folder has a shared lock on one byte of `locks` until it ends, since it may load the
code, or a diagnosis may read it, at any later time. Removal needs that byte's exclusive lock. These are locks
of an open file, not of a process: one descriptor holds any number, and forked children keep them. Byte 0
guards the sizes.

Bookkeeping is never a reason for a run to fail, so nothing here raises OSError.
"""

import contextlib
import fcntl
import functools
import glob
import hashlib
import os
import re
import shutil
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, unquote

from pkdb.common.descriptors import set_aside

_DEFAULT_SIZE = "4G"
_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}
_BLOCK = 4096  # what a record, a folder or the tail of a file takes
_FILL = 0.9  # of the limit, after a clearing: the next build need not start another


class Usage:
    """The books of the cache at `root`. An item is a folder's path inside that."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._books = root / "pkdb-usage"
        self._holder: int | None = None

    def hold(self, item: str) -> None:
        """Marks the item as just used, and keeps it until this process ends."""
        with contextlib.suppress(OSError):
            _lock(self._holding_descriptor(), _byte_of(item), fcntl.F_RDLCK)
        with contextlib.suppress(OSError):
            os.utime(self._record(item))

    def knows(self, item: str) -> bool:
        return os.path.exists(self._record(item))

    def measure(self, item: str) -> None:
        """Records the item as pkdb's, with its present size, and makes room for that."""
        size = _size_of(self._root / item)
        with contextlib.suppress(OSError), self._guarded() as locks:
            record, total_file = self._record(item), self._books / "total"
            growth = size - (_number_in(record) or 0)
            record.write_text(str(size))
            total, limit = _number_in(total_file), _limit(os.environ.get("PKDB_CACHE_SIZE") or _DEFAULT_SIZE)
            if total is None or total + growth > limit:
                total_file.write_text(str(self._clear(locks, limit)))
            else:
                total_file.write_text(str(total + growth))

    def _clear(self, locks: int, limit: float) -> int:
        """Returns the size of what is left."""
        records = sorted((self._books / "records").iterdir(), key=lambda record: record.stat().st_mtime_ns)
        sizes = {unquote(record.name): _number_in(record) or 0 for record in records}
        for item in list(sizes):
            if not os.path.exists(self._root / item) and self._remove(item, locks):
                del sizes[item]
        total = sum(sizes.values())
        wanted = limit * _FILL if total > limit else total
        for item, size in sizes.items():
            if total > wanted and self._remove(item, locks):
                total -= size
        return total

    def _remove(self, item: str, locks: int) -> bool:
        folder = self._root / item
        if not Path(os.path.normpath(folder)).parent.is_relative_to(os.path.normpath(self._root)):
            return False
        try:
            _lock(locks, _byte_of(item), fcntl.F_WRLCK, wait=False)
        except OSError:
            return False
        if folder.exists():
            shutil.rmtree(folder, ignore_errors=True)
        else:  # Its build was killed together with the janitor, as a batch system does.
            for scratch in folder.parent.glob(f".{glob.escape(folder.name)}.*"):
                shutil.rmtree(scratch, ignore_errors=True)
            folder.with_name(f".{folder.name}.lock").unlink(missing_ok=True)
        # The record goes last, so that a removal that is cut short is finished by the next.
        if is_gone := not folder.exists():
            self._record(item).unlink()
        _lock(locks, _byte_of(item), fcntl.F_UNLCK)
        return is_gone

    def _record(self, item: str) -> Path:
        return self._books / "records" / quote(item, safe="")

    def _open_locks(self) -> int:
        (self._books / "records").mkdir(parents=True, exist_ok=True)
        return os.open(self._books / "locks", os.O_RDWR | os.O_CREAT, 0o666)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[int]:
        with open(self._open_locks(), "rb") as locks:
            _lock(locks.fileno(), 0, fcntl.F_WRLCK)
            try:
                yield locks.fileno()
            finally:  # Closing is not enough if another thread has forked.
                _lock(locks.fileno(), 0, fcntl.F_UNLCK)

    def _holding_descriptor(self) -> int:
        """The program may have closed the last one, and the user may have deleted the cache."""
        with contextlib.suppress(OSError):
            named = os.stat(self._books / "locks")
            if self._holder is not None and os.path.samestat(os.fstat(self._holder), named):
                return self._holder
        self._holder = set_aside(self._open_locks())
        return self._holder


@functools.cache
def _limit(text: str) -> float:
    if found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT]?)(?:I?B)?", text.strip().upper()):
        return float(found[1]) * _UNITS[found[2]]
    print(
        f"pkdb: PKDB_CACHE_SIZE is {text!r}, which is not a size, so nothing is removed from the cache. "
        "Set it to a size such as 500M or 10G.",
        file=sys.stderr,
    )
    return float("inf")


def _size_of(folder: Path) -> int:
    size = _BLOCK
    for parent, _, files in os.walk(folder):
        size += _BLOCK
        for name in files:
            with contextlib.suppress(OSError):
                size += -(-os.lstat(os.path.join(parent, name)).st_size // _BLOCK) * _BLOCK
    return size


def _number_in(file: Path) -> int | None:
    try:
        return int(file.read_bytes())
    except (OSError, ValueError):
        return None


def _byte_of(item: str) -> int:
    """Within 31 bits, for network file systems. Two items that share a byte only keep each other."""
    return 1 + int.from_bytes(hashlib.sha256(item.encode()).digest()[:4]) // 4


def _lock(fd: int, byte: int, kind: int, wait: bool = True) -> None:
    request = struct.pack("hhqqi4x", kind, os.SEEK_SET, byte, 1, 0)  # struct flock
    fcntl.fcntl(fd, fcntl.F_OFD_SETLKW if wait else fcntl.F_OFD_SETLK, request)
