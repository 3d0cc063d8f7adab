"""Which files a name may stand for: one on sys.path, as in pdb, or else those whose path ends in it."""

from __future__ import annotations

import os

from pkdb.common.files import is_library_file

_MAX_FOLDERS_SEARCHED = 5000
_MAX_LISTED = 12
_NOT_THE_PROGRAM = frozenset({"__pycache__", "site-packages", "node_modules", "pk_cpp"})


def _below(top: str, name: str) -> set[str]:
    found = set()
    for count, (folder, folders, files) in enumerate(os.walk(top)):
        if count == _MAX_FOLDERS_SEARCHED:
            return set()  # A match could not be called unique.
        wanted = (inner for inner in folders if inner[0] != "." and inner not in _NOT_THE_PROGRAM)
        folders[:] = [] if "pyvenv.cfg" in files and folder != top else wanted
        if os.path.basename(name) in files:
            path = os.path.join(folder, os.path.basename(name))
            if path.endswith(os.sep + name):
                found.add(os.path.realpath(path))
    return found


def _ending_in(name: str, files: list[str]) -> set[str]:
    """By the path that the program knows, or by the one that pkdb prints."""
    base, tail = os.sep + os.path.basename(name), os.sep + name
    paths = ((file, os.path.realpath(file)) for file in files if file.endswith(base) or os.path.islink(file))
    return {real for file, real in paths if file.endswith(tail) or real.endswith(tail)}


def find(given: str, path: list[str], loaded: list[str]) -> list[str]:
    """The program's own files hide those of libraries, of which it may have loaded thousands."""
    name = os.path.expanduser(given)
    as_module = name.replace(".", os.sep)
    spellings = (
        [name]
        if name.endswith(".py")
        else [name + ".py", name, as_module + ".py", as_module + "/__init__.py"]
    )
    candidates = (os.path.join(folder, spelling) for spelling in spellings for folder in [*path, ""])
    exact = [os.path.realpath(file) for file in candidates if os.path.isfile(file)][:1]
    if os.path.isabs(name) or (exact and not is_library_file(exact[0])):
        return exact
    found = _ending_in(spellings[0], loaded)
    if exact:  # A library that has not been imported gives way to a file that has.
        return exact if exact[0] in found or not found else sorted(found)
    if path:
        found |= _below(os.path.abspath(path[0]), spellings[0])
    return sorted([file for file in found if not is_library_file(file)] or found)


def told_apart(files: list[str]) -> str:
    """A list of them, each with as much of its path as no other has."""

    def tail_of(file: str) -> str:
        tails = (file[start + 1 :] for start in reversed(range(len(file))) if file[start] == os.sep)
        return next((each for each in tails if sum(f.endswith(os.sep + each) for f in files) == 1), file)

    listed = ", ".join(map(tail_of, files[:_MAX_LISTED]))
    return listed + (f" and {len(files) - _MAX_LISTED} more" if len(files) > _MAX_LISTED else "")
