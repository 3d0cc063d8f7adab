"""What surrounds the body of a kernel that can be attempted: see src/probe/attempt.hpp and batch.hpp."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence

from pkdb.common.verbatim import TAKES_CALLER
from pkdb.languages.pykokkos.checking import CheckedBuild
from pkdb.languages.pykokkos.effects import parameters
from pkdb.languages.pykokkos.source import mentioned
from pkdb.languages.pykokkos.team_order import Parts

# A native stack shows the body's lambda as the kernel, and leaves out what is in no Python file.
_GLUE = '\n#line 1 "pkdb-glue.cpp"\n'


def attempt_round(
    build: CheckedBuild,
    kernel: ast.FunctionDef,
    numbers: str,
    accumulator: str | None,
    iteration: Parts,
    fields: Sequence[ast.expr],
) -> tuple[Parts, Parts]:
    """What comes before the body, and what after. `numbers` are those of its PKDB_ENTER_FROM."""
    known: dict[str, ast.expr] = {f"self.{mentioned(each)}": each for each in fields}
    known |= {each.arg: ast.Name(each.arg, ast.Load()) for each in parameters(kernel)}

    def tests(macro: str, groups: Iterable[Sequence[str]]) -> Parts:
        parts: Parts = []
        for names in groups:
            if not known.keys() >= set(names):
                return [" & false"]
            parts += [f" & {macro}(", *[part for name in names for part in (", ", known[name])][1:], ")"]
        return parts

    total = known[accumulator] if accumulator else "pkdb_no_sum"
    call: Parts = ["PKDB_ATTEMPT("]
    if (batch := build.batch) is not None:
        vars(kernel)[TAKES_CALLER] = True
        distinct = tests("PKDB_DISTINCT", ([each] for each in batch.distinct))
        call = ["PKDB_BATCHED(true", *distinct, *tests("PKDB_DISJOINT", batch.disjoint)]
        for name, indices in batch.accesses:
            given = [part for each in indices for part in (", ", each)]
            call += [" & PKDB_INSIDE(", known[name], *given, ")"] if name in known else [" & false"]
        call.append(", ")
    call += [
        "true",
        *tests("PKDB_DISJOINT", build.effects[kernel].disjoint or ()),
        ", ",
        total,
        ", ",
        *iteration,
    ]
    start: Parts = [
        f"{_GLUE}int pkdb_no_sum = 0; PKDB_BODY(",
        total,
        f") PKDB_ENTER_FROM(pkdb_caller, {numbers});",
    ]
    return start, [f"{_GLUE}PKDB_BODY_END(); ", *call, ");"]
