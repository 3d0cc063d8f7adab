"""The file that holds a saved launch. docs/captures.md describes the format, which later releases must read.

It is a zip of text, JSON and .npy files. `launch.py` makes the launch from the others without pkdb, so a
reader need understand no more than `capture.json`.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypedDict, cast, get_args, get_origin, get_type_hints

from pkdb.common.errors import Refusal
from pkdb.common.replacing import replacing

FORMAT, VERSION = "pkdb-capture", 1
MANIFEST = "capture.json"
MOST_BYTES = 64 << 30
_MOST_TEXT_BYTES = 16 << 20
_MOST_MEMBERS = 4096
_MOST_COMPRESSED = 32 << 20  # of one array; more would take seconds
_NAME = re.compile(r"(\w[\w.-]*/)*\w[\w.-]*\.(py|json|npy|txt)", re.ASCII)


class Manifest(TypedDict):
    """What a reader relies on. The file may say more."""

    format: str
    version: int
    kernel: str
    language: str
    space: str  # where it ran
    gpu_spaces: list[str]  # where the script can run it
    cpu_spaces: list[str]  # The first is for a machine without a GPU.
    environments: dict[str, dict[str, str]]  # the variables that the script sets, by space
    runtime: str  # PyKokkos': "stock" or "embedded"; or empty
    failure: str  # the headline of its finding, fault or hang; or empty
    notes: list[str]  # on how it may differ from the launch that was saved
    script: str
    line: int  # of the launch, in the script


class Data(NamedTuple):
    """A .npy file's contents, which are read only as they are written."""

    size: int
    pieces: Iterable[bytes | bytearray]


def _gibibytes(size: int) -> str:
    return f"{size / 2**30:.1f} GiB"


def _need_room(size: int, folder: str, what: str) -> None:
    if size > MOST_BYTES:
        raise Refusal(f"{what} holds {_gibibytes(size)}, and a capture may hold {_gibibytes(MOST_BYTES)}")
    if size > (free := shutil.disk_usage(folder).free):
        raise Refusal(f"{what} holds {_gibibytes(size)}, and {folder} has {_gibibytes(free)} free")


def _is_replaceable(path: str) -> bool:
    with contextlib.suppress(OSError, zipfile.BadZipFile):
        if os.path.isfile(path) and not os.path.getsize(path):
            return True
        with zipfile.ZipFile(path) as archive:
            return MANIFEST in archive.namelist()
    return not os.path.lexists(path)


def write(
    path: str, manifest: Mapping[str, object], texts: Mapping[str, str], data: Mapping[str, Data]
) -> None:
    """The file appears whole or not at all, and takes the place of none but a capture."""
    if not _is_replaceable(path):
        raise Refusal(f"{path} exists and is no capture; give another name")
    try:
        _need_room(sum(each.size for each in data.values()), os.path.dirname(path) or ".", "The launch")
        with replacing(path) as partial, zipfile.ZipFile(partial, "x", zipfile.ZIP_DEFLATED) as archive:
            for name, text in {MANIFEST: json.dumps(manifest, indent=1) + "\n", **texts}.items():
                archive.writestr(_member(name, 0), text)
            for name, (size, pieces) in data.items():
                with archive.open(_member(name, size), "w") as member:
                    for piece in pieces:
                        member.write(piece)
    except OSError as error:
        raise Refusal(f"Cannot write {path}: {error.strerror}") from None


def _member(name: str, size: int) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)
    member.file_size, member.external_attr = size, (stat.S_IFREG | 0o644) << 16
    member.compress_type = zipfile.ZIP_DEFLATED if size <= _MOST_COMPRESSED else zipfile.ZIP_STORED
    return member


def _is_a(value: Any, kind: Any) -> bool:
    if type(value) is not (get_origin(kind) or kind):
        return False
    parts = value.values() if type(value) is dict else value if type(value) is list else ()
    return all(_is_a(each, get_args(kind)[-1]) for each in parts)


def _read_manifest(archive: zipfile.ZipFile, path: str) -> Manifest:
    found = None
    if MANIFEST in archive.namelist() and archive.getinfo(MANIFEST).file_size <= _MOST_TEXT_BYTES:
        with contextlib.suppress(ValueError, RecursionError):
            found = json.loads(archive.read(MANIFEST))
    if type(found) is not dict or found.get("format") != FORMAT or type(found.get("version")) is not int:
        raise Refusal(f"{path} is no capture: it lacks a valid {MANIFEST}")
    if found["version"] > VERSION:
        raise Refusal(
            f"{path} has version {found['version']} of the format, and this pkdb reads up to {VERSION}; "
            "replay it with a newer pkdb"
        )
    for key, kind in get_type_hints(Manifest).items():
        if not _is_a(found.get(key), kind):
            raise Refusal(f"{path} is damaged: its {MANIFEST} has no valid {key!r}")
    if found["script"] not in archive.namelist() or not 0 < found["line"] <= _MOST_TEXT_BYTES:
        raise Refusal(f"{path} is damaged: it lacks its script")
    return cast(Manifest, found)


def _check_members(members: list[zipfile.ZipInfo], path: str) -> None:
    if len(members) > _MOST_MEMBERS:
        raise Refusal(f"{path} holds {len(members)} files, and a capture may hold {_MOST_MEMBERS}")
    for each in members:
        name = each.filename
        if os.path.isabs(name) or ".." in name.split("/") or stat.S_ISLNK(each.external_attr >> 16):
            raise Refusal(f"{path} is refused: {name!r} in it leads out of its folder")
        if not _NAME.fullmatch(name):
            raise Refusal(f"{path} is refused: a capture has no such file as {name!r}")
        if not name.endswith(".npy") and each.file_size > _MOST_TEXT_BYTES:
            raise Refusal(f"{path} is refused: {name} in it has over {_MOST_TEXT_BYTES >> 20} MiB of text")


def unpack(path: str, folder: str) -> Manifest:
    """Into a folder that is empty or not there yet. A refusal leaves it so."""
    if os.path.lexists(folder) and not (os.path.isdir(folder) and not os.listdir(folder)):
        raise Refusal(f"{folder} exists and is not an empty folder; give another")
    was_there = os.path.isdir(folder)
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = _read_manifest(archive, path)
            members = [each for each in archive.infolist() if not each.is_dir()]
            _check_members(members, path)
            os.makedirs(folder, exist_ok=True)
            _need_room(sum(each.file_size for each in members), folder, path)
            archive.extractall(folder, members)
    except BaseException as error:
        for name in os.listdir(folder) if os.path.isdir(folder) else ():
            (shutil.rmtree if os.path.isdir(each := os.path.join(folder, name)) else os.remove)(each)
        if not was_there:
            with contextlib.suppress(OSError):
                os.rmdir(folder)
        if isinstance(error, OSError) and error.strerror:
            raise Refusal(f"Cannot unpack {path}: {error.strerror}") from None
        if isinstance(error, zipfile.BadZipFile | zlib.error | EOFError | RuntimeError | OSError):
            raise Refusal(f"{path} is truncated, damaged or no capture ({error})") from None
        raise
    return manifest
