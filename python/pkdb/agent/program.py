"""Loads the program so that it sees what it would under plain `python`, and reports how it failed."""

from __future__ import annotations

import builtins
import importlib.machinery
import importlib.util
import io
import itertools
import linecache
import os
import runpy
import sys
import types
import zipimport
from typing import Any

from pkdb.common.files import is_own
from pkdb.common.source_text import pin


class CannotRun(Exception):
    """There is no such program. The text is the whole message."""


def load(name: str | None, script: str, arguments: list[str]) -> tuple[types.CodeType, dict[str, Any]]:
    """Sets up `sys.argv`, `sys.path` and `__main__`, and returns the code to run and its namespace.

    `name` is that of a module to run in place of the script.
    """
    module = types.ModuleType("__main__")
    if sys.version_info < (3, 14):  # From then on they are worked out when asked for, unless they are there.
        module.__annotations__ = {}
    vars(module)["__builtins__"] = builtins
    sys.modules["__main__"] = module
    # From 3.13 this holds the text of `python -c`, which would pass for the source of the program's exec().
    linecache.cache.pop("<string>", None)
    if sys.path[:1] == [""]:
        del sys.path[0]

    after_options = max(len(sys.orig_argv) - len(sys.argv) - 1, 1)  # where the `-c` or `-m` that led here is
    if name:
        sys.argv[:] = ["-m", *arguments]
        sys.orig_argv[after_options:] = ["-m", name, *arguments]
        if not sys.flags.safe_path:
            _search_first(os.getcwd())
        code = _load_module(module, name)
        sys.argv[0] = vars(module)["__file__"]
    else:
        sys.argv[:] = sys.orig_argv[after_options:] = [script, *arguments]
        code = _load_script(module, script)
    return code, vars(module)


def _load_script(module: types.ModuleType, script: str) -> types.CodeType:
    path = script if os.path.isabs(script) else os.path.join(os.getcwd(), script)
    if os.path.isdir(path) or _is_archive(path):
        _search_first(path)
        if importlib.machinery.PathFinder.find_spec("__main__", [path]) is None:
            kind = "a directory" if os.path.isdir(path) else "an archive"
            raise CannotRun(f"Error: {script} is {kind} with no __main__.py. Name the script to debug.")
        return _load_module(module, None)
    try:
        with io.open_code(path) as file:
            source = file.read()
    except FileNotFoundError:
        raise CannotRun(f"Error: {script} does not exist") from None
    except OSError as error:
        raise CannotRun(f"Error: cannot read {script}: {error.strerror}") from None
    code = compile(source, path, "exec", dont_inherit=True)
    # It may be edited while it runs, even before its kernels are defined.
    pin(path, io.StringIO(importlib.util.decode_source(source).removeprefix("\ufeff")).readlines())
    if not sys.flags.safe_path:
        _search_first(os.path.dirname(os.path.realpath(path)))
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    vars(module).update(__file__=path, __cached__=None, __loader__=loader)
    return code


def _is_archive(path: str) -> bool:
    try:
        zipimport.zipimporter(path)
    except ImportError:
        return False
    return True


def _load_module(module: types.ModuleType, name: str | None) -> types.CodeType:
    """With no name, the `__main__` of the folder or archive that is first on `sys.path`."""
    finder: Any = runpy  # pdb finds modules through the same two private functions.
    if name is None:
        _, spec, code = finder._get_main_module_details(CannotRun)
    else:
        try:
            _, spec, code = finder._get_module_details(name, CannotRun)
        except CannotRun as error:
            raise CannotRun(f"ImportError: {error}") from None
    vars(module).update(
        __file__=spec.origin,
        __cached__=spec.cached,
        __loader__=spec.loader,
        __package__=spec.parent,
        __spec__=spec,
    )
    assert isinstance(code, types.CodeType)
    return code


def _search_first(folder: str) -> None:
    """Puts `folder` first on `sys.path`, and lets its modules win over those that only the agent imported."""
    sys.path.insert(0, folder)
    # sys.modules is in order of import, so `python SCRIPT` too would have had those before pkdb.
    since_pkdb = itertools.dropwhile(lambda name: name != "pkdb", sys.modules)
    for name in [name for name in since_pkdb if "." not in name and name not in ("pkdb", "__main__")]:
        if name in sys.builtin_module_names or importlib.machinery.FrozenImporter.find_spec(name):
            continue
        spec = importlib.machinery.PathFinder.find_spec(name, [folder])
        if spec is not None and spec.origin not in (None, getattr(sys.modules.get(name), "__file__", None)):
            for shadowed in [other for other in sys.modules if other.partition(".")[0] == name]:
                del sys.modules[shadowed]


def report(error: BaseException) -> None:
    """Prints an uncaught exception as the interpreter does, with none of pkdb's frames."""
    drop_own_frames(error)
    vars(sys).update(last_type=type(error), last_value=error, last_traceback=error.__traceback__)
    if sys.version_info >= (3, 12):
        vars(sys).update(last_exc=error)
    if not hasattr(sys, "excepthook"):
        print("sys.excepthook is missing", file=sys.stderr)
    try:
        getattr(sys, "excepthook", sys.__excepthook__)(type(error), error, error.__traceback__)
    except Exception as failure:
        drop_own_frames(failure)
        for heading, each in (("Error in sys.excepthook:", failure), ("\nOriginal exception was:", error)):
            print(heading, file=sys.stderr)
            sys.__excepthook__(type(each), each, each.__traceback__)


def drop_own_frames(error: BaseException | None) -> None:
    seen: set[int] = set()
    pending = [error]
    while pending:
        error = pending.pop()
        if error is None or id(error) in seen:
            continue
        seen.add(id(error))
        error.__traceback__ = _without_own_frames(error.__traceback__)
        pending += [error.__cause__, error.__context__]
        if isinstance(error, BaseExceptionGroup):
            pending += error.exceptions


def _without_own_frames(entry: types.TracebackType | None) -> types.TracebackType | None:
    kept: list[types.TracebackType] = []
    while entry is not None:
        filename = entry.tb_frame.f_code.co_filename
        # Before the program's first frame there is only the machinery that loaded it.
        loading = not kept and (filename.startswith("<frozen ") or filename == runpy.__file__)
        if not is_own(filename) and not loading:
            kept.append(entry)
        entry = entry.tb_next
    for outer in reversed(kept):
        outer.tb_next = entry
        entry = outer
    return entry
