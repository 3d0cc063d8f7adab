"""The accesses to memory that a piece of inline PTX makes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pkdb.languages.cute.dataflow import operands

_INSTRUCTION = re.compile(r"(@\S+\s+)?([a-z][\w.:]*)\s([^;]*\[[^;]*)")
_ADDRESS = re.compile(r"\[\s*\$(\d+)\s*(?:\+\s*(-?\d+))?\s*\]")
_TYPE = re.compile(r"\.(?:b|s|u|f|bf)(\d+)(x2)?(?=\.|$)")
_WITHOUT_EFFECT = ("prefetch", "createpolicy", "fence", "applypriority", "cp.async.bulk.prefetch")
# Whether it reads, and whether it writes.
_OPCODES = {
    **dict.fromkeys(("ld", "ldu"), (True, False)),
    "st": (False, True),
    **dict.fromkeys(("atom", "red", "mbarrier"), (True, True)),
}


class Reference(NamedTuple):
    opcode: str
    address: Any  # None if the text works it out
    offset: int
    size: int  # in bytes; 0 if pkdb cannot tell how much it touches, or whether it is made
    reads: bool
    writes: bool
    data: tuple[Any, ...] = ()  # the operands that it may store


def text_of(operation: Any) -> str:
    """Empty for any other operation."""
    keys = (key for key in ("asm_string", "ptxCode") if key in operation.attributes)
    return "".join(operation.attributes[key].value for key in keys)


def references(operation: Any) -> Iterator[Reference]:
    text = re.sub(r"//.*", "", text_of(operation))
    if "[" not in text:
        return
    given, is_guarded = operands(operation), False
    if operation.name == "llvm.inline_asm":
        outputs = operation.attributes["constraints"].value.count("=")
    else:
        inputs, _, guards = operation.attributes["operandSegmentSizes"]
        outputs, is_guarded = len(operation.results), bool(guards)
        first = {"w": 0, "r": outputs, "rw": outputs + inputs}
        text = re.sub(r"\{\$(rw|r|w)(\d+)\}", lambda each: f"${first[each[1]] + int(each[2])}", text)
    numbered = dict(enumerate(given, outputs))
    is_guarded = is_guarded or re.search(r"\bbra\b", text) is not None
    for guard, opcode, rest in _INSTRUCTION.findall(text):
        if opcode.startswith(_WITHOUT_EFFECT):
            continue
        reads, writes = _OPCODES.get(opcode.partition(".")[0], (True, True))
        size = 0 if guard or is_guarded else _size(opcode)
        for number, bracket in enumerate(re.findall(r"\[[^\]]*\]", rest)):
            found = _ADDRESS.fullmatch(bracket)
            address, offset = (numbered.get(int(found[1])), int(found[2] or 0)) if found else (None, 0)
            if number and ".mbarrier::" in opcode and size:
                yield Reference("mbarrier", address, offset, 8, True, True)
            else:
                named = [numbered.get(int(each)) for each in re.findall(r"\$(\d+)", rest.partition("]")[2])]
                data = tuple(each for each in named if each is not None) if writes else ()
                yield Reference(opcode, address, offset, size, reads, writes, data)


def _size(opcode: str) -> int:
    kind, count = _TYPE.findall(opcode), re.search(r"\.v(\d)\b", opcode)
    if not kind or opcode.partition(".")[0] not in _OPCODES or ".bulk" in opcode:
        return 0
    return int(kind[-1][0]) // 8 * (2 if kind[-1][1] else 1) * (int(count[1]) if count else 1)
