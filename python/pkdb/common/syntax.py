"""The language of `print` and of conditions: Python, plus `$launch`."""

from __future__ import annotations

import ast
import re
import zlib
from types import CodeType

LAUNCH = "__launch__"
"""The identifier that stands for `$launch` once an expression has been parsed."""

LANGUAGE_MODULES = ("triton.language", "triton.experimental.gluon.language")
"""Those that an expression may use as a kernel does."""

_STRING_OR_LAUNCH = re.compile(
    r"""(?P<prefix>\b[rR]?[fF][rR]?)?(?P<string>(?P<quote>'''|\"\"\"|'|")(?:\\.|[^\\])*?(?P=quote))|\$launch\b""",
    re.DOTALL,
)


def _replace_launch(match: re.Match[str]) -> str:
    if match["string"] is None:
        return LAUNCH
    return match[0].replace("{$launch", "{" + LAUNCH) if match["prefix"] else match[0]


def _prepare(text: str) -> str:
    return _STRING_OR_LAUNCH.sub(_replace_launch, text.strip()) if "$" in text else text.strip()


def parse_expression(text: str) -> ast.expr:
    return ast.parse(_prepare(text), "<string>", "eval").body


def parse_statements(text: str) -> list[ast.stmt]:
    return ast.parse(_prepare(text), "<stdin>").body


def compile_expression(node: ast.expr) -> CodeType:
    return compile(ast.fix_missing_locations(ast.Expression(node)), "<string>", "eval", dont_inherit=True)


def source_of(node: ast.AST) -> str:
    """One spelling for every way of typing an expression. It names a term, and a value in a message."""
    return ast.unparse(node).replace(LAUNCH, "$launch")


def dotted_name(node: ast.AST) -> str | None:
    """`a.b.c` for a chain of attributes on a name; otherwise None."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute) and (owner := dotted_name(node.value)):
        return f"{owner}.{node.attr}"
    return None


def called_name(node: ast.AST | None) -> str:
    """`load`, for `tl.load(...)`."""
    function = node.func if isinstance(node, ast.Call) else None
    return str(getattr(function, "attr", None) or getattr(function, "id", ""))


def is_written_out(index: ast.expr) -> bool:
    """Whether it is a plain number such as `-1`, or a list of them, and not one that is computed."""
    plain = ast.Constant | ast.UnaryOp | ast.USub | ast.UAdd | ast.List | ast.Tuple | ast.Load
    return all(isinstance(part, plain) for part in ast.walk(index))


def bound_names(node: ast.AST) -> frozenset[str]:
    """The names that a comprehension or a lambda binds for its own parts."""
    if isinstance(node, ast.Lambda):
        return frozenset(part.arg for part in ast.iter_child_nodes(node.args) if isinstance(part, ast.arg))
    if isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
        targets = (part for clause in node.generators for part in ast.walk(clause.target))
        return frozenset(part.id for part in targets if isinstance(part, ast.Name))
    return frozenset()


def free_names(node: ast.AST) -> frozenset[str]:
    """The names that an expression takes from the scope round it."""
    if isinstance(node, ast.Name):
        return frozenset([node.id])
    names = frozenset[str]().union(*map(free_names, ast.iter_child_nodes(node))) - bound_names(node)
    # A comprehension's first iterable and a lambda's defaults are evaluated outside it.
    if isinstance(node, ast.Lambda):
        return names | free_names(node.args)
    if isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
        return names | free_names(node.generators[0].iter)
    return names


def assigned_names(node: ast.AST) -> frozenset[str]:
    """The targets of `:=`."""
    return frozenset(part.target.id for part in ast.walk(node) if isinstance(part, ast.NamedExpr))


def stored_names(node: ast.AST) -> set[str]:
    """The targets of any kind of assignment."""
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and type(each.ctx) is ast.Store}


def with_nested(code: CodeType) -> list[CodeType]:
    """It, and then the code of all that is defined in it."""
    codes = [code]
    for each in codes:  # which grows
        codes += [constant for constant in each.co_consts if isinstance(constant, CodeType)]
    return codes


def code_names(code: CodeType) -> set[str]:
    """The globals and attributes that it mentions, or that what is defined in it does."""
    return {name for each in with_nested(code) for name in each.co_names}


def fingerprint(code: CodeType) -> int:
    """Tells whether compiling a function's source again gave the function that the program has."""
    constants = [
        fingerprint(value) if isinstance(value, CodeType) else value
        for value in code.co_consts
        if not isinstance(value, frozenset)  # Its order differs between processes.
    ]
    return zlib.crc32(code.co_code + ascii((constants, code.co_names)).encode())
