"""What orders a kernel's threads, as far as the race check can follow it: a block's or a warp's barriers."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any, Literal

from pkdb.languages.cute import assembly, dataflow
from pkdb.languages.cute.accesses import Access, Survey, words_of

_BLOCK_BARRIERS = ("nvvm.barrier", "nvvm.barrier0", "nvvm.barrier.cta.sync", "nvvm.barrier.cta.red")
_ACQUIRES = re.compile(r"acquire|acq_rel|seq_cst|volatile")
_FENCE = re.compile(r"nvvm\.memory\.barrier|llvm\.fence|\bmembar|\bfence\.(?!proxy|mbarrier)")


def _number(value: Any) -> int | None:
    made = dataflow.maker(value)
    return made.attributes["value"].value if made is not None and made.name == "arith.constant" else None


def _reads_for_use(access: Access) -> bool:
    return access.reads and any(True for result in access.operation.results for _ in result.uses)


class Ordering:
    def __init__(self, survey: Survey, block: Sequence[int]) -> None:
        self.barriers: dict[Any, Literal["block", "warp"]] = {}  # by operation
        # What the check cannot follow, with its place.
        self.within_blocks = self.between_blocks = ""
        operations = survey.operations
        for operation in operations:
            self._classify(operation, math.prod(block))
        has_fence = any(_FENCE.search(f"{each.name} {assembly.text_of(each)}") for each in operations)
        for access in survey.accesses:
            operation = access.operation
            if access.is_mbarrier:
                self._give_up(operation, "mbarrier", is_between=False)
            elif access.is_ordered and _reads_for_use(access):
                if has_fence or _ACQUIRES.search(words_of(operation)) or _is_polled(operation):
                    self._give_up(operation, "lock or flag", is_between=access.is_global)
            elif access.is_by_warp:
                self.barriers[operation] = "warp"

    def _give_up(self, operation: Any, what: str, is_between: bool) -> None:
        why = f"the race check cannot follow the {what} at {dataflow.place_of(operation)}"
        self.within_blocks = self.within_blocks or why
        self.between_blocks = self.between_blocks or why * is_between

    def _classify(self, operation: Any, threads: int) -> None:
        name, text = operation.name, assembly.text_of(operation)
        if name == "nvvm.cluster.wait" or "barrier.cluster" in text:
            self._give_up(operation, "cluster barrier", is_between=True)
        elif name == "nvvm.bar.warp.sync":
            if _number(dataflow.operands(operation)[0]) in (-1, 2**32 - 1):
                self.barriers[operation] = "warp"
            else:
                self._give_up(operation, "barrier of some lanes", is_between=False)
        elif name in _BLOCK_BARRIERS and _count_of(operation) in ((), (threads,)):
            self.barriers[operation] = "block"
        elif name.startswith("nvvm.barrier") or re.search(r"\bbar(rier)?\.", text):
            self._give_up(operation, "named barrier", is_between=False)


def _count_of(barrier: Any) -> tuple[int | None, ...]:
    """Empty if it is for all the threads. Its first number is its name."""
    return tuple(_number(each) for each in dataflow.operands(barrier) if str(each.type) == "i32")[1:2]


def _is_polled(operation: Any) -> bool:
    while (operation := operation.parent) is not None:
        if operation.name == "scf.while":
            return True
    return False
