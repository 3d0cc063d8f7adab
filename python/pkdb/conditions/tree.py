"""The tree of a condition."""

from __future__ import annotations

import ast
import functools
from dataclasses import dataclass, field
from types import CodeType
from typing import TYPE_CHECKING, Any, Literal

from pkdb.common import syntax

if TYPE_CHECKING:
    from pkdb.protocol.evaluator import Operation

OtherOperation = Literal[
    "variable",  # the kernel's, by its dotted `name`
    "grid",  # `name` is program_id or num_programs, and `value` the axis
    "call",  # of a function that is spelt `name`. Until it is folded, the callee is its first argument.
    # Folding leaves none of these.
    "term",  # its one argument is the same expression taken apart, for when its own value is of no use
    "attribute",  # `name`, of its argument
    "subscript",
    "keyword",  # a call's argument of that `name`
    "in",
    "tuple",
    "list",  # or a set
    "other",  # any other Python; its arguments are its parts
]


@dataclass(frozen=True)
class Node:
    """An operation of the bytecode (src/probe/bytecode.hpp) or another. A binary one takes any number.

    The first argument of `extent`, `size`, `rank`, `team` and `element` is their subject. The arguments of
    `in_table` and `pick` after the first are their table. The `name` of `unsure` is its obstacle, or empty.
    The `value` of `element` says of each index whether it is written out, and so may count from the end.
    """

    op: Operation | OtherOperation
    args: tuple[Node, ...] = ()
    name: str = ""
    value: Any = None  # a constant's; or the axis of `extent`, or the word of `team`
    numpy: bool = False  # the constant or the function is NumPy's
    source: ast.expr = field(default=ast.Constant(None), compare=False)

    @functools.cached_property
    def text(self) -> str:
        return syntax.source_of(self.source)

    @functools.cached_property
    def code(self) -> CodeType:
        return syntax.compile_expression(self.source)

    @functools.cached_property
    def names(self) -> frozenset[str]:
        return syntax.free_names(self.source)

    @functools.cached_property
    def fixed_outcomes(self) -> dict[bool, int] | None:
        """For trial.py to fill in. None if a term in it has a name, and so may differ between launches."""
        varies = self.names if self.op == "term" else any(each.fixed_outcomes is None for each in self.args)
        return None if varies else {}

    @property
    def obstacle(self) -> str:
        """Why the evaluator is needed, if an emitter can make nothing of this node."""
        return self.name if self.op == "unsure" else f"a kernel cannot compute {self.text}"
