"""What a variant is to do, and the tables that are gathered while it is traced."""

from __future__ import annotations

import json
import os
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pkdb.languages.triton.arithmetic import ARITHMETIC
from pkdb.languages.triton.probing import layout
from pkdb.languages.triton.probing.pointers import Origins, is_descriptor
from pkdb.languages.triton.probing.shared_memory import Copies, View, is_shared

if TYPE_CHECKING:
    from pkdb.conditions.tree import Node
    from pkdb.languages.triton.arguments import Path
    from pkdb.languages.triton.probing.fusion import Fusion
    from pkdb.languages.triton.probing.outline import Outline
    from pkdb.languages.triton.probing.suspects import Sought
    from pkdb.protocol import probes as protocol
    from pkdb.protocol.basics import Opaque

Place = tuple[str, int]

_WEIGHT_OF_A_GATE = 15
TOO_SLOW = "it would take minutes to compile"


def named(places: Iterable[Place]) -> str:
    return ", ".join(f"{os.path.basename(file)}:{line}" for file, line in sorted(places))


class TooLarge(Exception):
    pass


class Filter(NamedTuple):
    """A breakpoint's condition, whose constants are places in a list of numbers."""

    place: Place
    form: Node


class Recipe(NamedTuple):
    """All that a variant depends on, besides the ordinary kernel."""

    filters: tuple[Filter, ...] = ()
    checks: frozenset[str] = frozenset()  # those that it makes for itself; "init" is of shared memory
    watches: int = 0
    left_alone: frozenset[Place] = frozenset()  # loops that get no gates
    only: frozenset[Place] | None = None  # if set, the statements that do get them
    gaps: tuple[tuple[Path, int], ...] = ()  # the arguments that have some, with how many levels
    is_counted: bool = False  # its launches count as checked, if only by a lean run
    is_repeat: bool = False  # of a lean run, which has printed all that the kernel prints
    sought: tuple[Sought, ...] = ()
    leaves_trail: bool = False  # and has no gates

    @property
    def is_checked(self) -> bool:
        return bool(self.checks or self.watches or self.is_counted or self.leaves_trail)


@dataclass(eq=False)
class Call:
    """One call of a function, at one place in one call of its caller."""

    number: int
    outline: Outline
    partition: int
    loops: tuple[Place, ...]  # those round the call
    is_root: bool  # of the program, or of a partition
    parameters: dict[str, Any] = field(default_factory=dict)  # what the caller passed
    uneven: frozenset[str] = frozenset()  # the parameters that may differ between threads


class Value(NamedTuple):
    """One that a statement assigns, passes, returns, loads or stores."""

    place: Place
    role: Literal["computed", "loaded", "stored"]
    name: str
    shape: tuple[int, ...]
    group: int  # Those of one expression have the same operands.
    defines: Hashable  # its key
    reads: tuple[Hashable, ...]  # the keys of its operands
    mixes: bool  # an element may depend on others than its own
    names_infinity: bool
    origin: int | None  # of what is loaded


class Tables(NamedTuple):
    """What is kept of a `Trace` once it has ended. It can be pickled."""

    recipe: Recipe
    origins: Origins
    weight: int
    values: dict[int, Value]
    suspects: dict[int, int]
    words: dict[Hashable, int]
    obstacles: dict[int, str]
    bypassed: dict[Place, str]
    unbounded: set[Place]
    unwatched: set[Place]
    loops_round: dict[Place, set[Place]]
    remarks: list[str]
    probes: protocol.GatedProbes


class Trace:
    def __init__(self, recipe: Recipe, fusion: Fusion, heaviest: int) -> None:
        self._heaviest = heaviest
        self.fusion = fusion
        self.recipe = recipe
        self.origins = Origins()
        self.rehearsing = 0  # Triton runs through a loop once, and discards that, to see what it assigns
        self.bypass = ""  # why the code being traced has no gates
        self.uneven_reads = 0  # how often a scalar has been met that may differ between threads
        self.partitions = 1
        self.arena_bytes = 0
        self.weight = 0  # how many elements each thread stores, over all gates
        self.calls: list[protocol.Call] = []
        self.gates: list[protocol.Gate] = []
        self.checks: list[protocol.TileCheck] = []
        self.words: dict[Hashable, int] = {}
        self.obstacles: dict[int, str] = {}  # by filter
        self.bypassed: dict[Place, str] = {}
        self.unbounded: set[Place] = set()  # accesses that the bounds check does not test
        self.unwatched: set[Place] = set()  # writes that a watchpoint does not see
        self.loops_round: dict[Place, set[Place]] = {}
        self.remarks: dict[str, None] = {}
        self.copies = Copies()
        self.value_count = 0
        self.values: dict[int, Value] = {}  # by number, if it leaves a trail
        self.suspects: dict[int, int] = {}  # by the number of their checks
        # By handle. A descriptor has its origin, or its base and the call that made it.
        self.descriptors: dict[int, tuple[Any, int]] = {}
        self.views: dict[int, View] = {}
        self._functions: dict[Place, tuple[int, Outline]] = {}
        self._sites: dict[tuple[int, int], int] = {}
        self._variables: dict[str, int] = {}

    @property
    def writes_gates(self) -> bool:
        return not self.rehearsing and not self.bypass

    def note_argument(self, received: Any, passed: Any) -> None:
        """A helper's parameter is another handle for what it was passed."""
        if isinstance(getattr(received, "values", None), list) and hasattr(passed, "values"):  # a tuple
            for pair in zip(received.values, passed.values, strict=False):
                self.note_argument(*pair)
        elif getattr(received, "__triton_aggregate__", False):
            for name, _ in received.type.fields:
                self.note_argument(getattr(received, name), getattr(passed, name))
        elif is_descriptor(received) and passed.handle.id() in self.descriptors:
            self.descriptors[received.handle.id()] = self.descriptors[passed.handle.id()]
        elif is_shared(received):
            self.copies.note_argument(received, passed)
            if passed.handle.id() in self.views:
                self.views[received.handle.id()] = self.views[passed.handle.id()]

    def function(self, outline: Outline) -> int:
        return self._functions.setdefault((outline.file, outline.line), (len(self._functions), outline))[0]

    def site(self, outline: Outline, line: int) -> int:
        return self._sites.setdefault((self.function(outline), line), len(self._sites))

    def variable(self, name: str, value: Opaque) -> int:
        """Most gates have most variables in common, so each is listed once."""
        return self._variables.setdefault(json.dumps({"name": name, "value": value}), len(self._variables))

    def add_gate(self, gate: protocol.Gate) -> int:
        if len(self.gates) == layout.MAX_GATES:
            raise TooLarge(f"it has over {layout.MAX_GATES} statements once inlined and unrolled")
        self.weight += _WEIGHT_OF_A_GATE
        if self.weight > self._heaviest and self.recipe.only is None:
            raise TooLarge(TOO_SLOW)
        self.gates.append(gate)
        return len(self.gates) - 1

    def word(self, meaning: Hashable) -> int:
        """The offset of a value that the agent writes for each launch."""
        offset = self.words.setdefault(meaning, layout.WORDS + 8 * len(self.words))
        if offset >= layout.ORDERS:
            raise TooLarge("it has too many arrays and conditions")
        return offset

    def tables(self) -> Tables:
        return Tables(
            self.recipe, self.origins, self.weight, self.values, self.suspects, self.words, self.obstacles,
            self.bypassed, self.unbounded, self.unwatched, self.loops_round, list(self.remarks),
            self._probes(),
        )  # fmt: skip

    def _probes(self) -> protocol.GatedProbes:
        """What only the build or a launch can tell is left empty."""
        functions = [outline.describe() for _, outline in self._functions.values()]
        quantities = (name for gate in self.gates for name in gate["quantities"])
        probes: protocol.GatedProbes = {
            "arithmetic": ARITHMETIC,
            "names": list(dict.fromkeys(quantities)),
            "functions": functions,
            "sites": [{"function": function, "line": line} for function, line in self._sites],
            "calls": self.calls,
            "gates": self.gates,
            "variables": list(map(json.loads, self._variables)),
            "partitions": self.partitions,
            "arena_bytes": self.arena_bytes,
            "bypassed": [
                {"file": file, "line": line, "why": why} for (file, line), why in self.bypassed.items()
            ],
            "remarks": [],
            "threads": 0,
            "architecture": 0,
            "arrays": [],
            "filters": [],
        }
        return {**probes, "checks": self.checks} if self.recipe.is_checked else probes
