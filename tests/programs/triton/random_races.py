"""Seeded random kernels under the race test of their lean variants, judged by a list of who touches what.

Each kernel is a few loads, stores, atomics and barriers on two views of one buffer. Its indices, masks and values
come from tables, so one build serves many launches. No prompt is involved, and so no debug variant is built.
"""
import importlib
import itertools
import sys
from collections import defaultdict, namedtuple
from pathlib import Path

import numpy as np
from device import tensor

from pkdb.languages.interface import Where
from pkdb.languages.triton.arguments import arrays_of, pointers_of
from pkdb.languages.triton.lean import shadow
from pkdb.languages.triton.lean.arranging import arrange
from pkdb.languages.triton.lean.build import Flavour, build
from pkdb.languages.triton.lean.running import Lean
from pkdb.languages.triton.probing.build import Ordinary

THREADS, STEPS, CELLS, SHIFT = 64, 6, 12, 4
HEAD = """import triton
import triton.language as tl
@triton.jit
def kernel(one, other, places, values, out):
    lanes = tl.program_id(0) * 64 + tl.arange(0, 64)
    total = lanes * 0
"""
STATEMENTS = {
    "load": "total += tl.load({array} + at, at >= 0, 0)",
    "store": "tl.store({array} + at, tl.load(values + lanes * 6 + {step}), at >= 0)",
    "atomic": "tl.atomic_add({array} + at, 1, at >= 0, sem='relaxed')",
    "barrier": "tl.debug_barrier()",
}
Touch = namedtuple("Touch", "program thread step epoch kind value line")


def write_kernel(random, path):
    steps = [(random.choice(["load", "store"] * 3 + ["barrier"] * 2 + ["atomic"]), random.integers(2)) for _ in range(STEPS)]
    body = [
        f"    at = tl.load(places + lanes * 6 + {step}); " + STATEMENTS[kind].format(array=("one", "other")[view], step=step)
        for step, (kind, view) in enumerate(steps)
    ]
    path.write_text(HEAD + "\n".join(body) + "\n    tl.store(out + lanes, total)\n")
    return steps


def touches(steps, places, values):
    by_cell = defaultdict(list)
    for program, thread, step in np.argwhere(places >= 0).tolist():
        kind, view = steps[step]
        epoch = sum(each == "barrier" for each, _ in steps[:step])
        touch = Touch(program, thread, step, epoch, kind, values[program, thread, step], HEAD.count("\n") + 1 + step)
        if kind != "barrier":
            by_cell[places[program, thread, step] + SHIFT * view].append(touch)
    return by_cell


def judge(one, other, cell):
    """"race", "either" where both answers are fair, or None."""
    kinds = {one.kind, other.kind}
    if kinds in ({"load"}, {"atomic"}):
        return None
    stores = [each for each in cell if each.kind == "store"]
    is_constant = len({each.value for each in stores}) == 1
    reader = one if one.kind == "load" else other
    own = [each for each in stores if each.program == reader.program]
    if one.program != other.program:
        if "atomic" in kinds or not is_constant:
            return "race"
        if kinds == {"store"}:
            return "either" if any(each.kind == "load" for each in cell) else None
        return None if any(each.epoch < reader.epoch for each in own) else "either" if own else "race"
    if "atomic" in kinds or one.epoch != other.epoch:
        return None
    is_same_warp = one.thread // 32 == other.thread // 32
    if kinds == {"store"}:
        if is_same_warp and one.step != other.step:
            return None
        is_plain = is_constant and not any(each.kind == "load" for each in cell)
        return "race" if one.value != other.value else None if is_plain else "either"
    if is_same_warp:
        return None
    has_stored = any(each.thread // 32 == reader.thread // 32 and each.step < reader.step for each in own)
    return None if has_stored and is_constant else "either" if has_stored else "race"


def party(touch, race):
    return f"thread {touch.thread}" if race["is_within"] else f"program {touch.program}", touch.line, touch.kind


def launch(kernel, built, steps, random):
    programs = int(random.integers(1, 4))
    places = np.full((programs, THREADS, STEPS), -1, np.int32)
    for _ in range(random.integers(2, 12)):
        thread = random.choice([0, 1, 31, 32, 63])
        places[random.integers(programs), thread, random.integers(STEPS)] = random.choice([0, 1, SHIFT, SHIFT + 1])
    values = random.integers(0, random.choice([1, 2, 100]), places.shape, np.int32)
    buffer = tensor(np.zeros(CELLS + SHIFT, np.int32))
    given = dict(one=buffer[:CELLS], other=buffer[SHIFT:], places=tensor(places), values=tensor(values))
    given["out"] = tensor(np.zeros(programs * THREADS, np.int32))
    if not built:
        compiled = kernel.warmup(**given, grid=(programs,), num_warps=2)
        ordinary, pointers = Ordinary(compiled.src, compiled.metadata, compiled.metadata_group), pointers_of(compiled.src)
        where = Where("kernel", "", 0, "cuda", "CUDA", "")
        built += Lean(build(ordinary, pointers, Flavour((0,) * 5, True)), ordinary, where), pointers
    lean, pointers = built
    arranged = arrange(lean, pointers, arrays_of(given, pointers), [programs], ["race"], {}, False)
    assert not arranged.gap
    lean.space.gpu.clear(arranged.aims.shadow.address, arranged.aims.shadow.size)
    lean.launch((programs, 1, 1, 0, *[None] * 5, *given.values()), arranged.table, True)
    outcome = lean.outcome()
    found = shadow.suspects(outcome.notes if outcome else [], lean.facts, [programs])

    cells = touches(steps, places, values)
    verdicts = {(cell, *pair): judge(*pair, each) for cell, each in cells.items() for pair in itertools.permutations(each, 2)}
    for suspect in found:
        race, cell = suspect.facts["race"], (suspect.at - buffer.data_ptr()) // 4
        named = [(race[side]["who"], race[side]["line"], race[side]["access"]) for side in ("here", "there")]
        possible = [[party(each, race) for each in pair] for (at, *pair), verdict in verdicts.items() if verdict and at == cell]
        assert named in possible, f"a false finding: {named} in {cells[cell]}"
    assert found or "race" not in verdicts.values(), f"a miss in {cells[max(verdicts, key=lambda key: verdicts[key] == 'race')[0]]}"
    return bool(found)


folder, seeds, launches = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
sys.path.insert(0, str(folder))
results = []
for seed in range(seeds):
    random, built = np.random.default_rng(seed), []
    steps = write_kernel(random, folder / f"random_{seed}.py")
    importlib.invalidate_caches()
    kernel = importlib.import_module(f"random_{seed}").kernel
    results += [launch(kernel, built, steps, random) for _ in range(launches)]
print(f"{sum(results)} with a race, {results.count(False)} without")
