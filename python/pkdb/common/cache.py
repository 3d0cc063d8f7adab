"""pkdb's one build cache.

An entry is a folder named by a hash of everything that decides its contents. It is built under a temporary
name and renamed into place, so a reader never sees half an entry and a failed or interrupted build leaves
none. A lock makes concurrent runs wait for one build instead of repeating it; where the file system has no
locks they each build, and the first rename wins. A manifest of checksums finds an entry that was damaged
later, which is then rebuilt. Entries hold code that gets loaded, so the fallback for a cache that is full or
read-only is a private temporary folder, never a shared one with a predictable name.
cache_usage.py keeps the whole within its size.
"""

import atexit
import contextlib
import errno
import fcntl
import functools
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from pkdb.common import builds
from pkdb.common.cache_usage import Usage
from pkdb.common.janitor import removing_if_killed

_MANIFEST = "manifest.json"
_ROOM_FOR_A_BUILD = 16 << 20

_usage_of = functools.cache(Usage)


def root() -> Path:
    """$PKDB_CACHE_DIR, else pkdb under the XDG cache folder, else a temporary folder. It exists."""
    configured = os.environ.get("PKDB_CACHE_DIR")
    if not configured:
        base = os.environ.get("XDG_CACHE_HOME", "")
        configured = os.path.join(base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "pkdb")
    return _writable(Path(configured).absolute(), room=0)


def key(*parts: str | bytes) -> str:
    """The name of an entry that depends on exactly these parts: source, headers, flags and versions."""
    digest = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else part.encode(errors="surrogateescape")
        digest.update(len(data).to_bytes(8, "little") + data)
    return digest.hexdigest()[:32]


@functools.cache
def headers_key(*folders: Path) -> str:
    """A key part for the C++ headers in these folders. They are read once a process."""
    return key(*(path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.hpp"))))


@functools.cache
def program_version(program: str) -> str:
    """A key part for a compiler: what it says to --version."""
    done = subprocess.run([program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return done.stdout.decode(errors="replace")


def entry(kind: str, name: str, build: Callable[[Path], None]) -> Path:
    """The folder `kind/name`. If it is missing or damaged, `build` fills an empty folder that becomes it.

    `build` gets a temporary path, so nothing that it writes may depend on that path. If it raises, nothing
    is kept. It may run on another thread, and be cancelled and run again (builds.py). Files added to an
    entry afterwards are not checked. The entry stays while this process runs.
    """
    top, item = root(), f"{kind}/{name}"
    usage = _usage_of(top)
    usage.hold(item)
    place = top / item
    if not _intact(place):
        place = _writable(place.parent, _ROOM_FOR_A_BUILD) / name
        if place == top / item:  # not in a stand-in
            builds.run(item, functools.partial(_build_on_the_books, usage, item, place, build))
        elif not _intact(place):
            builds.run(item, functools.partial(_build_once, place, build))
    elif not usage.knows(item):
        usage.measure(item)
    return place


def open_folder(kind: str, name: str) -> Path:
    """The folder `kind/name`, for files that others write, such as a framework's own cache. It exists.

    It stays while this process runs. What it has gained is counted when the next process asks for it.
    """
    top = root()
    _claim(top, f"{kind}/{name}")
    (top / kind / name).mkdir(parents=True, exist_ok=True)
    return top / kind / name


@functools.cache
def _claim(top: Path, item: str) -> None:
    usage = _usage_of(top)
    if usage.knows(item):
        usage.measure(item)  # before it is held, or one that every run uses could grow for ever
    usage.hold(item)
    if not (top / item).exists():  # One that is there with no record is somebody else's.
        usage.measure(item)


def _build_on_the_books(usage: Usage, item: str, folder: Path, build: Callable[[Path], None]) -> None:
    usage.measure(item)  # first too, so that whatever a killed build leaves is known to be pkdb's
    _build_once(folder, build)
    usage.measure(item)


def _build_once(folder: Path, build: Callable[[Path], None]) -> None:
    lock = folder.with_name(f".{folder.name}.lock")
    with _locked(lock):
        if _intact(folder):
            return
        scratch = Path(tempfile.mkdtemp(prefix=f".{folder.name}.", dir=folder.parent))
        try:
            with removing_if_killed(scratch, lock):
                build(scratch)
                (scratch / _MANIFEST).write_text(json.dumps(_checksums(scratch, _files(scratch))))
                _publish(scratch, folder)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _publish(scratch: Path, folder: Path) -> None:
    if _intact(folder):
        return
    shutil.rmtree(folder, ignore_errors=True)
    with contextlib.suppress(OSError):
        folder.unlink()
    try:
        scratch.rename(folder)
    except OSError:
        if not _intact(folder):
            raise


def _files(folder: Path) -> list[str]:
    return [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()]


def _checksums(folder: Path, names: Iterable[str]) -> dict[str, str]:
    return {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in names}


def _intact(folder: Path) -> bool:
    try:
        expected = json.loads((folder / _MANIFEST).read_bytes())
        return isinstance(expected, dict) and _checksums(folder, expected) == expected
    except (OSError, ValueError):
        return False


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        try:
            fcntl.flock(
                stack.enter_context(path.open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB * builds.state.is_helper
            )
        except BlockingIOError:
            raise  # Somebody else is building it, and a helper has nobody waiting for it.
        except OSError:
            pass
        try:
            yield
        finally:
            # A run that still waits on this file finds the entry, or builds beside a newcomer: both are safe.
            with contextlib.suppress(OSError):
                path.unlink()


def _obstacle_to(folder: Path, room: int) -> str | None:
    """Why `room` bytes cannot be written there. Only trying finds a quota."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            if room:
                os.posix_fallocate(file.fileno(), 0, room)
    except OSError as error:
        if error.errno not in (errno.EOPNOTSUPP, errno.EINVAL):
            return error.strerror or "unknown error"
    return None


def _writable(folder: Path, room: int) -> Path:
    obstacle = _obstacle_to(folder, room)
    return folder if obstacle is None else _stand_in(folder, obstacle)


def _temporary_place() -> str | None:
    """A folder with room, from which code may be loaded. The usual one is often on the cache's disk."""
    for place in filter(os.path.isdir, (os.environ.get("TMPDIR", ""), "/tmp", "/var/tmp", "/dev/shm")):
        if not os.statvfs(place).f_flag & os.ST_NOEXEC and not _obstacle_to(Path(place), _ROOM_FOR_A_BUILD):
            return os.path.abspath(place)
    return None


@functools.cache
def _stand_in(folder: Path, reason: str) -> Path:
    print(
        f"pkdb: cannot write to the cache {folder} ({reason}), so this run's builds will not be kept. "
        "Set PKDB_CACHE_DIR to a writable folder.",
        file=sys.stderr,
    )
    temporary = Path(tempfile.mkdtemp(prefix="pkdb-cache-", dir=_temporary_place()))
    owner = os.getpid()
    until_exit = contextlib.ExitStack()
    until_exit.enter_context(removing_if_killed(temporary))

    def remove() -> None:
        if os.getpid() == owner:  # a forked child must leave it to its parent
            shutil.rmtree(temporary, ignore_errors=True)
            until_exit.close()

    atexit.register(remove)
    return temporary
