"""Seeded random accesses, judged by a list of who touches what."""

import itertools
import json
import random

import numpy as np
from driver import PROGRAMS, line_of

BY_TABLE = PROGRAMS / "cute" / "by_table.py"
READ, WRITE, ADD = 1, 2, 3


def findings(start, device, tmp_path, check, cases):
    """For each case, whether it has one. The check is set afresh each time, so that no line stays muted."""
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    pkdb = start(BY_TABLE, tmp_path / "cases.json", env=device)
    pkdb.send(f"break {line_of(BY_TABLE, 'next case')}")
    pkdb.send("continue")
    found = []
    for _ in cases:
        pkdb.send(f"set check {check}")
        found.append("check failed" in pkdb.send("continue"))
        while pkdb.prompt == "(pkdb-cuda) ":
            pkdb.send("continue")
    assert "not checked: nothing" in pkdb.finish()[1]
    return found


def has_race(accesses):
    def race(one, other):
        (block, phase, worker), (kind, *place, value) = one
        (its_block, its_phase, its_worker), (its_kind, *its_place, its_value) = other
        if place != its_place or WRITE not in (kind, its_kind) or (kind, value) == (its_kind, its_value):
            return False
        if block != its_block:
            return not place[0]
        is_ordered = phase // 2 != its_phase // 2 or (phase != its_phase and worker // 2 == its_worker // 2)
        return worker != its_worker and not is_ordered

    return any(race(*pair) for pair in itertools.combinations(accesses.items(), 2))


def test_races(start, device, tmp_path):
    generator, cases, expected = random.Random(1), [], []
    for _ in range(30):
        slots = generator.sample(list(np.ndindex(2, 4, 4)), 10)
        kinds = generator.choices([READ, WRITE, ADD], k=len(slots))
        accesses = {
            slot: (kind, int(generator.random() < 0.8), generator.randrange(2), value)
            for value, (slot, kind) in enumerate(zip(slots, kinds, strict=True))
        }
        table = np.zeros((2, 4, 4, 4), int)
        for slot, access in accesses.items():
            table[slot] = access
        cases.append({"table": table.tolist()})
        expected.append(has_race(accesses))
    assert 8 < sum(expected) < 22 and findings(start, device, tmp_path, "race", cases) == expected


def test_views_with_gaps(start, device, tmp_path):
    generator, cases, expected = random.Random(2), [], []
    for _ in range(40):
        slices = [
            (1, 5, generator.choice([1, 2])),
            *((0, generator.choice([end // 2, end])) for end in (6, 8)),
        ]
        offsets = np.arange(6 * 6 * 8).reshape(6, 6, 8)[tuple(slice(*each) for each in slices)] - 48
        offset = int(generator.choice(offsets.ravel())) + generator.randrange(-3, 4)
        cases.append({"slices": slices, "offset": offset})
        expected.append(not {offset, offset + 1} <= set(offsets.ravel()))
    assert 8 < sum(expected) < 32 and findings(start, device, tmp_path, "bounds", cases) == expected
