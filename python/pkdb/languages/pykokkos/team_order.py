"""What orders the accesses of a team, and who makes them: the macros of src/probe/checked_run.hpp."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from pkdb.languages.pykokkos.effects import parameters, walk_body
from pkdb.languages.pykokkos.source import mentioned

Parts = list[str | ast.expr]

_OVER_THREADS = ("TeamThreadRange", "TeamThreadMDRange")


def _own_calls(node: ast.stmt) -> Iterator[ast.Call]:
    """Without those of the blocks in it."""
    for part in ast.iter_child_nodes(node):
        if isinstance(part, ast.expr):
            yield from (each for each in ast.walk(part) if isinstance(each, ast.Call))


def _launch(call: ast.Call) -> tuple[str, str]:
    """Its function and its policy's, such as "parallel_for" and "TeamThreadRange"."""
    policy = call.args[0] if len(call.args) > 1 else None
    return mentioned(call.func), mentioned(policy.func) if isinstance(policy, ast.Call) else ""


def _is_rank(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and mentioned(node.func) == "team_rank"


def _picks_first_thread(test: ast.AST) -> bool:
    if not (isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq) and _is_rank(test.left)):
        return False
    return isinstance(test.comparators[0], ast.Constant) and test.comparators[0].value == 0


class TeamOrder:
    """Of one build's functions, none of which has been instrumented."""

    def __init__(self, functions: Iterable[ast.FunctionDef]) -> None:
        self._roles: dict[ast.AST, Parts] = {}
        for function in functions:
            nodes = list(walk_body(function))
            picks = [each for each in nodes if isinstance(each, ast.If) and _picks_first_thread(each.test)]
            # One that asks for its rank may keep something of its own there, from one index to the next.
            has_strands = sum(map(_is_rank, nodes)) == len(picks)
            if has_strands:
                self._roles |= {each: ["PKDB_AS_THREAD();"] for each in picks}
            for call in (each for each in nodes if isinstance(each, ast.Call) and len(each.args) > 1):
                for body in nodes:
                    if isinstance(body, ast.FunctionDef) and body.name == mentioned(call.args[1]):
                        self._roles[body] = _role(call, body, has_strands)

    def role_of(self, node: ast.FunctionDef | ast.If) -> Parts:
        """What its body begins with."""
        return self._roles.get(node, [])

    @staticmethod
    def round(node: ast.stmt) -> tuple[Parts, Parts]:
        """What comes before the statement, and what after. A team's sums and scans wait for all of it."""
        before: Parts = []
        after: Parts = []
        for call in _own_calls(node):
            name, policy = _launch(call)
            if policy == "ThreadVectorRange":
                before.append("PKDB_VECTOR_RANGE();")
            elif name in ("team_barrier", "inclusive_scan") or (
                name == "parallel_scan" and policy in _OVER_THREADS
            ):
                before.append("PKDB_BARRIER();")
            elif name == "parallel_reduce" and policy in _OVER_THREADS:
                after.append("PKDB_BARRIER();")
            elif name in ("team_scratch", "thread_scratch") and isinstance(node, ast.Assign | ast.AnnAssign):
                view = mentioned(node.targets[0] if isinstance(node, ast.Assign) else node.target)
                is_private = "true" if name == "thread_scratch" else "false"
                after += [f"PKDB_SCRATCH({is_private}, ", ast.Name(view, ast.Load()), ");"]
        return before, after


def _role(call: ast.Call, body: ast.FunctionDef, has_strands: bool) -> Parts:
    policy = _launch(call)[1]
    rank = len(call.args[0].args) - 1 if policy == "TeamThreadMDRange" else 1  # type: ignore[attr-defined]
    indices = [part for each in parameters(body)[:rank] for part in (", ", ast.Name(each.arg, ast.Load()))]
    if policy == "ThreadVectorRange":
        return ["PKDB_AS_LANE(", *indices[1:], ");"]
    if has_strands and policy in (*_OVER_THREADS, "PerTeam"):
        return ["PKDB_AS_THREAD(", *indices[1:], ");"]
    return []
