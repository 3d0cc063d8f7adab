"""Where a breakpoint goes: the `place` and `source` requests. Refusals use pdb's words where pdb has them."""

from __future__ import annotations

import ast
import contextlib
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pkdb.common.errors import NotInFile, Refusal
from pkdb.common.files import is_library_file
from pkdb.common.introspection import is_library_module
from pkdb.evaluate import bindings, file_names, sources
from pkdb.evaluate.sources import Function, Source, first_line, last_line

if TYPE_CHECKING:
    from pkdb.protocol import evaluator as messages

_MAX_IMPORTS_SEARCHED = 200


def _is_text(statement: ast.stmt) -> bool:
    value = statement.value if isinstance(statement, ast.Expr) else None
    return isinstance(value, ast.Constant) and isinstance(value.value, str)


def _headers(parent: ast.AST) -> Iterator[tuple[ast.AST, int, int]]:
    """Each statement and clause, with the lines of its own text: a compound statement's without its body."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.expr):
            continue
        if isinstance(node, ast.stmt | ast.ExceptHandler | ast.match_case):
            first = node.pattern.lineno if isinstance(node, ast.match_case) else node.lineno
            if isinstance(node, ast.Match):
                last = node.cases[0].pattern.lineno - 1
            elif body := getattr(node, "body", None):
                last = first_line(body[0]) - 1
            else:
                last = getattr(node, "end_lineno", first)
            yield node, first, max(first, last)
            for decorator in getattr(node, "decorator_list", ()):
                yield node, decorator.lineno, last_line(decorator)
        yield from _headers(node)


def _inside_text(statement: ast.AST, line: int) -> bool:
    texts = (node for node in ast.walk(statement) if isinstance(node, ast.Constant | ast.JoinedStr))
    return any(node.lineno < line <= last_line(node) for node in texts)


def _kernel_entry(source: Source, function: Function) -> int:
    for statement in function.body:
        if isinstance(statement, Function):  # A nested definition is not a step: its calls are.
            continue
        if not _is_text(statement):
            return statement.lineno
    raise Refusal(f"{function.name} ({source.name}:{function.lineno}) has no statement to stop at")


def _line_place(source: Source, line: int) -> messages.Place:
    if not 1 <= line <= len(source.lines):
        raise NotInFile("End of file", "line")
    text = source.lines[line - 1].strip()
    covering = [header for header in _headers(source.tree) if header[1] <= line <= header[2]]
    node, first, last = covering[0] if covering else (None, line, line)
    docstring = isinstance(node, ast.stmt) and _is_text(node)
    in_text = node is not None and not docstring and _inside_text(node, line)
    if not in_text and (
        not text or text[0] == "#" or (text[:3] in ('"""', "'''") and (docstring or not node))
    ):
        raise Refusal("Blank or comment")
    if node is not None and not docstring:
        if source.is_kernel_line(line):
            entry = _kernel_entry(source, node) if isinstance(node, Function) else first
            return {"file": source.file, "line": entry, "function": None, "kernel": True}
        # The first line of `if (` may have no bytecode of its own.
        for candidate in range(first, last + 1):
            if candidate in source.executed_lines:
                return {"file": source.file, "line": candidate, "function": None, "kernel": False}
    what = "is part of a docstring" if docstring else "has no code"
    later = (
        start for other, start, _ in _headers(source.tree) if start > line and start in source.executed_lines
    )
    following = min(later, default=None)
    advice = f"; the next statement is at line {following}" if following else ""
    raise Refusal(f"Line {line} of {source.name} {what}{advice}")


def _function_place(source: Source, function: Function) -> messages.Place:
    kernel = source.is_kernel_line(function.lineno)
    line = _kernel_entry(source, function) if kernel else function.lineno
    if not kernel and sys.version_info >= (3, 13):  # From then on pdb names the first line that runs.
        body = range(first_line(function.body[0]), last_line(function) + 1)
        line = next((each for each in body if each in source.executed_lines), line)
    return {"file": source.file, "line": line, "function": function.name, "kernel": kernel}


def _defined(source: Source, name: str) -> Function | None:
    exact = [function for full, function in source.functions if full == name]
    inner = [(full, function) for full, function in source.functions if full.endswith("." + name)]
    if not exact and len({full for full, _ in inner}) > 1:
        raise Refusal(f"{name!r} could be any of {', '.join(full for full, _ in inner)}; say which")
    return exact[0] if exact else inner[0][1] if inner else None


def _local_module(module: str, importer: Source, path: list[str]) -> Source | None:
    """One of the program's own modules. Nothing is imported to find it."""
    name = module.lstrip(".")
    if name != module:
        folders = [os.path.join(importer.file, *[os.pardir] * (len(module) - len(name)))]
    elif is_library_module(name):
        return None
    else:
        folders = [folder for folder in path if not is_library_file(os.path.join(folder, ""))]
    for folder in folders:
        stem = os.path.normpath(os.path.join(folder, *name.split(".")))
        for file in (os.path.join(stem, "__init__.py"), stem + ".py"):
            if os.path.isfile(file):
                return sources.load(os.path.realpath(file))
    return None


def _imported(source: Source, name: str, path: list[str]) -> Iterator[tuple[Source, str]]:
    """The modules that `source` imports, each with what `name` would be called there."""
    every = [each for node in ast.walk(source.tree) for each in bindings.imports(node)]
    binding = [each for each in every if (name + ".").startswith(each.name + ".")]
    for each in binding or every:
        rest = name.removeprefix(each.name) if binding else None
        in_module = rest[1:] if rest else name
        if each.member is None:
            candidates = [(each.module, in_module)]
        else:
            submodule = each.module + ("" if each.module.endswith(".") else ".") + each.member
            candidates = [(each.module, name if rest is None else each.member + rest), (submodule, in_module)]
        for module, inner_name in candidates:
            if found := _local_module(module, source, path):
                yield found, inner_name


def _named_function(start: Source, name: str, path: list[str]) -> tuple[Source, Function]:
    """Looks in the file, then in the modules that it imports, then in theirs: they may not have run yet."""
    level, seen = [(start, name)], {(start.file, name)}
    while level and len(seen) <= _MAX_IMPORTS_SEARCHED:
        found: dict[tuple[str, int], tuple[Source, Function]] = {}
        deeper = []
        for source, inner_name in level:
            if source is not start and not source.parses:
                continue
            if function := _defined(source, inner_name):
                found[source.file, function.lineno] = source, function
                continue
            for module, called in _imported(source, inner_name, path):
                if (module.file, called) not in seen:
                    seen.add((module.file, called))
                    deeper.append((module, called))
        if len(found) > 1:
            choices = ", ".join(f"{source.name}:{function.lineno}" for source, function in found.values())
            raise Refusal(f"{name!r} could be any of {choices}; say which")
        if found:
            return found.popitem()[1]
        level = deeper
    text = f"The specified object {name!r} is not a function or was not found along sys.path."
    raise NotInFile(text, "function")


def _may_have(file: str, request: messages.FindPlace) -> bool:
    """A blank line counts: the user may have missed by one, and must not get another file for it."""
    try:
        source = sources.load(file)
        if "line" in request:
            return request["line"] <= len(source.lines)
        return any(f".{name}".endswith("." + request["function"]) for name, _ in source.functions)
    except Refusal:
        return False


def _file_of(request: messages.FindPlace) -> str:
    given = request["file"]
    named = file_names.find(given, request["path"], request.get("loaded", []))
    if not named:
        raise Refusal(f"{given!r} not found from sys.path")
    if len(named) > 1:
        named = [file for file in named if _may_have(file, request)] or named
    if len(named) > 1:
        raise Refusal(f"{given!r} could be any of {file_names.told_apart(named)}; give more of its path")
    return named[0]


def place(request: messages.FindPlace) -> messages.Place:
    file = _file_of(request)
    running = request.get("running", {}).get(file)
    if running is None:
        return _place_in(sources.load(file), request)
    # The file has been reloaded: its kernels count lines as it is now, and its host code as it was.
    with contextlib.suppress(Refusal):
        now = sources.load(file)
        defines = any(first_line(node) == request.get("line") for _, node in now.functions)
        if (defines or not request.get("definition")) and (found := _place_in(now, request))["kernel"]:
            return found
    found = _place_in(sources.from_text(file, running), request)
    if found["kernel"]:
        return _place_in(sources.load(file), request)
    return found


def _place_in(source: Source, request: messages.FindPlace) -> messages.Place:
    line = request.get("line")
    if line is None:
        return _function_place(*_named_function(source, request["function"], request["path"]))
    defined = (node for _, node in source.functions if first_line(node) <= line <= node.lineno)
    function = next(defined, None) if request.get("definition") else None
    return _function_place(source, function) if function else _line_place(source, line)


def source(request: messages.Source) -> messages.Listing:
    file = request["file"]
    loaded = sources.from_text(file, request["text"]) if "text" in request else sources.load(file)
    functions: list[messages.SourceFunction] = []
    if loaded.parses:  # A file that no longer does can still be listed.
        functions = [
            {
                "name": node.name,
                "first": first_line(node),
                "last": last_line(node),
                "parameters": bindings.parameters(node),
                "locals": list(bindings.bound(node)),
            }
            for _, node in loaded.functions
        ]
    reply: messages.Listing = {"lines": loaded.lines, "functions": functions}
    try:
        loaded.code_objects()
    except Refusal as refusal:
        return reply | {"problem": str(refusal)}
    return reply
