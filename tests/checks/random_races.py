"""Seeded kernels whose elements come from a table, and a brute-force account of who touches what in them."""

import itertools
import random
from typing import NamedTuple

ITERATIONS, INDICES, ELEMENTS, STATEMENTS = 4, 3, 24, 7
FORMS = {
    "read": "seen[{who}] += {array}[{index}]",
    "constant": "{array}[{index}] = 7.0",
    "store": "{array}[{index}] = 100.0 * ({who}) + {number}.5",
    "update": "{array}[{index}] += 1.0",
    "atomic": "pk.atomic_fetch_add({array}, [{index}], 1.0)",
}
HEAD = """\
import json, sys
import numpy as np
import pykokkos as pk
xp = __import__("cupy") if "cuda" in sys.argv else np
pk.set_default_space(pk.ExecutionSpace.Cuda if "cuda" in sys.argv else pk.ExecutionSpace.OpenMP)
@pk.workunit{scratch}
def touch({first}, at: pk.View2D[pk.int32], a: pk.View1D[float], b: pk.View1D[float], seen: pk.View1D[float]):
"""
TAIL = """\
for offset, size, table in json.load(open(sys.argv[1])):
    room, seen, at = xp.zeros({elements} * 2), xp.zeros(64), xp.array(table, dtype=xp.int32)
    breakpoint()
    a, b = room[:{elements}], room[offset : offset + {elements}]
    pk.parallel_for({policy}, touch, at=at, a=a, b=b, seen=seen)
breakpoint()
"""
TEAMS = f"pk.TeamPolicy({ITERATIONS}, size or pk.AUTO)"


class Statement(NamedTuple):
    kind: str
    array: str
    line: int
    barriers: int  # before it


class Access(NamedTuple):
    element: tuple
    team: int
    index: int  # in a nested range
    statement: Statement


class RandomKernel:
    """Each iteration, or each index of a team, makes those statements for which its row names an element."""

    def __init__(self, seed, teams):
        self._random, self._teams = random.Random(seed), teams
        self._indices = INDICES if teams else 1
        self._statements = []
        kinds = [each for each in FORMS if not (teams and each == "constant")]
        kinds += self._random.choices(kinds, k=STATEMENTS - len(kinds))
        self._random.shuffle(kinds)
        scratch = f"(scratch=[(float, lambda p: {ELEMENTS})])" * teams
        lines = HEAD.format(scratch=scratch, first="team: pk.TeamMember" if teams else "i: int").splitlines()
        if teams:
            lines.append(
                f"    s: pk.ScratchView1D[float] = pk.ScratchView1D(team.team_scratch(0), {ELEMENTS})"
            )
        who, indent = (f"team.league_rank() * {INDICES} + k", " " * 8) if teams else ("i", " " * 4)
        barriers = 0
        for number, kind in enumerate(kinds):
            array, index = self._random.choice("abss" if teams else "ab"), f"at[{who}][{number}]"
            lines += [f"    def part{number}(k: int):"] * teams + [f"{indent}if {index} >= 0:"]
            lines.append(
                f"{indent}    " + FORMS[kind].format(who=who, array=array, index=index, number=number)
            )
            self._statements.append(Statement(kind, array, len(lines), barriers))
            if teams:
                lines.append(f"    pk.parallel_for(pk.TeamThreadRange(team, {INDICES}), part{number})")
            if teams and self._random.random() < 0.4:
                lines.append("    team.team_barrier()")
                barriers += 1
        self.source = (
            "\n".join(lines) + "\n" + TAIL.format(elements=ELEMENTS, policy=TEAMS if teams else ITERATIONS)
        )

    def cases(self, count):
        """Half are as crowded as they can be without a race, and the rest have one access more."""
        for number in range(count):
            offset, size = self._random.choice([0, 2, ELEMENTS]), self._random.choice([0, 2])
            table = [[-1] * STATEMENTS for _ in range(ITERATIONS * self._indices)]
            elements = self._random.choice([3, 6, ELEMENTS])
            free = list(itertools.product(table, range(STATEMENTS)))
            self._random.shuffle(free)
            refused = []
            for row, column in free:
                row[column] = element = self._random.randrange(elements)
                if self.races((offset, size, table)):
                    row[column] = -1
                    refused.append((row, column, element))
            for row, column, element in self._random.sample(refused, len(refused)) * (number % 2):
                row[column] = element
                if self.races((offset, size, table)):
                    break
            yield offset, size, table

    def races(self, case):
        """Each pair of accesses that races, as the lines of both."""
        offset, _, table = case
        by_element = {}
        for who, row in enumerate(table):
            team, index = divmod(who, self._indices)
            for statement, at in zip(self._statements, row, strict=True):
                element = (team, at) if statement.array == "s" else (at + offset * (statement.array == "b"),)
                if at >= 0:
                    by_element.setdefault(element, []).append(Access(element, team, index, statement))
        return {
            frozenset((one.statement.line, other.statement.line))
            for accesses in by_element.values()
            if not _holds_one_value(accesses)
            for one, other in itertools.combinations(accesses, 2)
            if _may_race(one, other)
        }


def _may_race(one, other):
    if {one.statement.kind, other.statement.kind} <= {"read", "atomic"}:
        return False
    in_one_stretch = one.statement.barriers == other.statement.barriers
    return one.team != other.team or (in_one_stretch and one.index != other.index)


def _holds_one_value(accesses):
    """All store the constant, and read it only then."""
    stored = set()
    for each in accesses:
        if each.statement.kind == "constant":
            stored.add(each.team)
        elif each.statement.kind != "read" or each.team not in stored:
            return False
    return True
