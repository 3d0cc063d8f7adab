"""The nodes that pkdb adds to a kernel's syntax tree to make its debug and checked variants."""

import ast

TAKES_CALLER = "pkdb_takes_caller"
"""A function's node with this attribute is a template on a last parameter: see src/probe/attempt.hpp."""


class Verbatim(ast.stmt):
    """C++ text, emitted in the scope of the block that holds it.

    Strings are emitted as they are. An expression (a name, or `self.field`) is emitted as the C++ lvalue of
    that variable, because only the translator knows what it calls a variable.
    """

    _fields = ("parts",)
    parts: list[str | ast.expr]

    def __init__(self, parts: list[str | ast.expr] | None = None) -> None:
        # The default lets copy.deepcopy and pickle rebuild the node.
        super().__init__()
        self.parts = [] if parts is None else parts


class Wrapped(ast.expr):
    """An expression with C++ text before and after it, which keeps its type."""

    _fields = ("before", "value", "after")

    def __init__(self, before: str = "", value: ast.expr | None = None, after: str = "") -> None:
        super().__init__()
        self.before, self.after = before, after
        self.value: ast.expr = value or ast.Constant(None)
