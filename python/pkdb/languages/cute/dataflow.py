"""Reads a traced module: an operation's operands, where a value comes from, and what memory a type means."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from cutlass._mlir import ir

_SPACES = {
    **dict.fromkeys(("gmem", "1"), "global"),
    **dict.fromkeys(("smem", "dsmem", "3", "7"), "shared"),
    **dict.fromkeys(("rmem", "5"), "register"),
    **dict.fromkeys(("tmem", "6"), "tensor"),
}
_CUTE_MEMORY = re.compile(r"!cute\.(?:memref|ptr)<([^,>]*)")
_SPACE = re.compile(r"\b(gmem|smem|dsmem|rmem|tmem)\b|^!llvm\.ptr<(\d+)>")
_QUOTED = re.compile(r'"([^"]*)">$')
_DYNAMIC = re.compile(r"\?(?:\{[^}]*\})?")
_WIDTH = re.compile(r"(?:i|f|bf|tf)(\d+)")


class Memory(NamedTuple):
    """What a tensor or a pointer leads to."""

    space: str  # "generic" if the type does not say
    element: str  # by MLIR's name; empty if the type does not say


def plain(value: Any) -> Any:
    """The bindings hand a tensor or a pointer over in the DSL's wrapper."""
    return value if isinstance(value, ir.Value) else value.value


def bare(value: Any) -> Any:
    """Without the DSL's operators, so that it can be compared and hashed."""
    return ir.Value(plain(value))


def at(operation: Any) -> Any:
    return ir.InsertionPoint(operation)


def operands(operation: Any) -> list[Any]:
    with at(operation), operation.location:  # The DSL's wrappers make operations of their own.
        return [bare(each) for each in operation.operands]


def maker(value: Any) -> Any:
    """None for a block's argument."""
    owner = value.owner
    return None if isinstance(owner, ir.Block) else owner.operation


@functools.lru_cache(maxsize=4096)
def _memory(text: str) -> Memory | None:
    if text.startswith("!cute_nvgpu.smem_desc"):
        return Memory("shared", "")
    found = _CUTE_MEMORY.match(text)
    if found is None and not text.startswith("!llvm.ptr"):
        return None
    space = _SPACE.search(text)
    return Memory(
        _SPACES.get(space[1] or space[2], "generic") if space else "generic", found[1] if found else ""
    )


def memory_of(value: Any) -> Memory | None:
    return _memory(str(value.type))


def text_of(value: Any) -> str:
    """Of a layout, a tuple or a tensor's layout, with a bare `?` for each dynamic number."""
    found = _QUOTED.search(str(value.type))
    return _DYNAMIC.sub("?", found[1]) if found else ""


def bits_of(element: str) -> int:
    """In memory. 0 for what is no number."""
    found = _WIDTH.match(element)
    return 8 if element == "i1" else int(found[1]) if found else 0


def numbers_in(kind: Any) -> tuple[str, int]:
    """The element and the count of a number's or a vector's type."""
    if not isinstance(kind, ir.VectorType):
        return str(kind), 1
    return str(kind.element_type), functools.reduce(int.__mul__, kind.shape, 1)


def place_of(operation: Any) -> str:
    found = re.search(r'"([^"]*)":(\d+):', str(operation.location))
    return f"{os.path.basename(found[1])}:{found[2]}" if found else "an unknown line"


def _ending(region: Any) -> list[Any]:
    operations = region.blocks[0].operations
    return operands(operations[len(operations) - 1].operation)


def alternatives(value: Any) -> list[Any]:
    """The values that a loop or a branch may pass on as this one. Empty if it is no such value."""
    operation = maker(value)
    if operation is not None:
        number, is_result = ir.OpResult(value).result_number, True
    else:
        operation, number, is_result = value.owner.owner.operation, ir.BlockArgument(value).arg_number, False
    regions = list(operation.regions) if operation.name.startswith("scf.") else []
    if operation.name == "scf.for":
        carried = number if is_result else number - 1
        return [operands(operation)[3 + carried], _ending(regions[0])[carried]] if carried >= 0 else []
    if operation.name == "scf.while":
        if is_result or value.owner == regions[1].blocks[0]:
            return [_ending(regions[0])[1 + number]]
        return [operands(operation)[number], _ending(regions[1])[number]]
    return [_ending(region)[number] for region in regions] if is_result else []


def resolved(value: Any) -> Any:
    """Sees through the loops and branches that pass it on unchanged."""
    pending, seen, ends = [value], {value}, []
    while pending:
        each = pending.pop()
        before = alternatives(each)
        ends += [] if before else [each]
        pending += [other for other in dict.fromkeys(before) if other not in seen]
        seen.update(before)
    return ends[0] if len(ends) == 1 else value


def viewed(operation: Any) -> list[Any]:
    """The tensors and pointers into whose memory the operation's result leads."""
    if not operation.name.startswith(("cute", "builtin.", "llvm.", "nvvm.mapa", "arith.select")):
        return []
    if operation.name in ("llvm.load", "llvm.call", "llvm.inline_asm", "cute.memref.load", "cute.ptr.load"):
        return []
    return [each for each in operands(operation) if memory_of(each)]


def is_allocation(value: Any) -> bool:
    operation, memory = maker(value), memory_of(value)
    if operation is None or memory is None:
        return False
    is_fragment = "fragment" in operation.name and memory.space == "register"
    return is_fragment or "alloc" in operation.name or operation.name.endswith("get_dyn_smem")


def views(value: Any) -> Iterator[Any]:
    """The value, then the tensor or pointer that it was made from, and so on while there is only one."""
    while True:
        yield value
        if (source := resolved(value)) != value:
            value = source
        elif (operation := maker(value)) is None or is_allocation(value):
            return
        elif len(sources := viewed(operation)) == 1:
            value = sources[0]
        else:
            return


def is_visible(value: Any, operation: Any) -> bool:
    """Whether a value that was made before the operation is in scope there."""
    made = maker(value)
    home = value.owner if made is None else made.block
    while operation.parent is not None:
        if operation.block == home:
            return True
        operation = operation.parent
    return False
