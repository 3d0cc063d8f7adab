"""Whose memory a tensor, a pointer or an address leads into.

A kernel's own arguments will not do. The host function may have cut one into tiles, which rounds its shape
up. So the search goes on through the launch, to the tensor that the program gave.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from cutlass._mlir import ir

from pkdb.evaluate import layouts
from pkdb.languages.cute import assembly, dataflow
from pkdb.languages.cute.dataflow import alternatives, maker, memory_of, operands

# Those that keep an address in an integer. Of a difference, only the first operand counts.
_ON_ADDRESSES = (
    *(f"arith.{name}" for name in ("addi", "subi", "andi", "ori", "xori", "extsi", "extui", "trunci")),
    *("arith.select", "cute.assume", "cute_nvgpu.arch.make_warp_uniform", "nvvm.shfl.sync"),
    *("llvm.inline_asm", "nvvm.inline_ptx"),
)


@dataclass(frozen=True)
class Owner:
    """Memory that the kernel has allocated, or a tensor that no other has led to."""

    value: Any
    space: str
    is_argument: bool = False  # The host function has it.


Owners = frozenset[Owner | None]
"""All that it may be. None stands for memory whose extent nothing tells."""


def _has_an_extent(value: Any) -> bool:
    text = dataflow.text_of(value)
    return str(value.type).startswith("!cute.memref") and "@" not in text and layouts.parse(text) is not None


def _is_atom(value: Any) -> bool:
    return str(value.type).startswith(("!cute_nvgpu.atom", "!cute.tiled_copy"))


class Finder:
    """For one kernel, given the operation that launches it."""

    def __init__(self, kernel: Any, launch: Any) -> None:
        self._body = kernel.regions[0].blocks[0]
        self._launch = launch
        self._given = operands(launch)[1:]
        self._found: dict[Any, Owners] = {}
        self.order: dict[Owner | None, None] = {}  # of their finding, which is the same in every trace

    def owners(self, value: Any) -> Owners:
        """Of a tensor, a pointer, an integer, or the atom of a TMA copy."""
        if value not in self._found:
            self._found[value] = frozenset()  # for a loop that leads back here
            found = self._search(value)
            self._found[value] = frozenset(found or {None})
        return self._found[value]

    def _search(self, start: Any) -> set[Owner | None]:
        found: set[Owner | None] = set()
        pending, seen = [start], {start}
        while pending:
            value = pending.pop()
            ends, sources = self._step(value)
            found |= ends
            self.order |= dict.fromkeys(ends)
            pending += [each for each in dict.fromkeys(sources) if each not in seen]
            seen.update(sources)
        return found

    def _step(self, value: Any) -> tuple[Owners, list[Any]]:
        """What it is known to lead into, and what it is made of."""
        nothing: Owners = frozenset()
        memory, operation = memory_of(value), maker(value)
        if before := alternatives(value):
            return nothing, before
        if operation is None and value.owner == self._body:
            number = ir.BlockArgument(value).arg_number
            return nothing, self._given[number : number + 1]
        if memory is None:
            return nothing, self._parts(value, operation) if operation else []
        if operation is None:
            is_given = _has_an_extent(value) and dataflow.is_visible(value, self._launch)
            return frozenset({Owner(value, "global", True) if is_given else None}), []
        if dataflow.is_allocation(value):
            return frozenset({Owner(value, memory.space)}), []
        if operation.name.endswith("inttoptr"):
            return self.owners(operands(operation)[0]), []
        sources = dataflow.viewed(operation)
        is_declared = operation.name == "cute.make_view" and memory.space in ("global", "generic")
        if is_declared and _has_an_extent(value) and all(self.owners(each) == {None} for each in sources):
            return frozenset({Owner(value, "global", dataflow.is_visible(value, self._launch))}), []
        return nothing if sources else frozenset({None}), sources

    @staticmethod
    def _parts(value: Any, operation: Any) -> list[Any]:
        name, given = operation.name, operands(operation)
        if _is_atom(value):
            if "tma_desc" in operation.get_asm(assume_verified=True, use_local_scope=True).partition("(")[0]:
                return []
            return [each for each in given[:1] if _is_atom(each) or memory_of(each)]
        if name.endswith("ptrtoint"):
            return given
        if name not in _ON_ADDRESSES or "[" in assembly.text_of(operation):
            return []
        return given[:1] if name == "arith.subi" else [each for each in given if str(each.type) != "i1"]
