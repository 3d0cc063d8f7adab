"""The NaN and infinity tests of a lean variant. Only a value on its way to memory is looked at.

The test is on the bits, and so takes a whole register of narrow floats at once: without its sign, a number
that is too large carries into the sign's place when the right constant is added. The table has that constant.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from pkdb.languages.triton.arguments import Pointer
from pkdb.languages.triton.lean.accesses import Access, Accesses, bits_of
from pkdb.languages.triton.lean.code import NOT_FINITE, PROGRAM_SLOTS, Code
from pkdb.languages.triton.lean.operations import Operations
from pkdb.languages.triton.lean.ptx import Instruction, Module, items_of


class Format(NamedTuple):
    bits: int  # Of a double, the high half is tested.
    largest_finite: int
    largest_number: int  # the infinity, if it has one


_FORMATS = {
    "f64": Format(32, 0x7FEFFFFF, 0x7FF00000),
    "f32": Format(32, 0x7F7FFFFF, 0x7F800000),
    "f16": Format(16, 0x7BFF, 0x7C00),
    "bf16": Format(16, 0x7F7F, 0x7F80),
    "f8E5M2": Format(8, 0x7B, 0x7C),
    "f8E4M3FN": Format(8, 0x7E, 0x7E),
}
_IN_SIGNATURES = {
    "fp64": "f64",
    "fp32": "f32",
    "fp16": "f16",
    "bf16": "bf16",
    "fp8e5": "f8E5M2",
    "fp8e4nv": "f8E4M3FN",
}


def _element_of(pointer: Pointer) -> str:
    """As the TTGIR has it."""
    declared = re.sub(r"^\*k?|^tensordesc\w*<|\[.*", "", pointer.type)
    return _IN_SIGNATURES.get(declared, declared.replace("u", "i"))


def format_of(pointer: Pointer) -> Format | None:
    return _FORMATS.get(_element_of(pointer))


def _repeated(pattern: int, bits: int, width: int = 32) -> int:
    return sum(pattern << shift for shift in range(0, min(width, 32), bits))


def word(element: str, kinds: Collection[str]) -> int:
    """For the table. A NaN may have come from an infinity, so it concerns that check too."""
    bits, finite, number = _FORMATS[element]
    largest = 2 ** (bits - 1) - 1
    return _repeated(largest - (finite if "inf" in kinds else number if "nan" in kinds else largest), bits)


def _test(code: Code, values: Sequence[str], bits: int, element: str, guard: str) -> str:
    size = _FORMATS[element].bits
    signs = _repeated(1 << size - 1, size, bits)
    text = code.read("%pkdb_t", "threshold", element, bits=32) + "mov.b32 %pkdb_s, 0;"
    gather = (
        f"and.b32 %pkdb_r, %pkdb_r, {_repeated(2 ** (size - 1) - 1, size, bits)};"
        "add.u32 %pkdb_r, %pkdb_r, %pkdb_t; or.b32 %pkdb_s, %pkdb_s, %pkdb_r;"
    )
    for value in dict.fromkeys(values):
        if bits == 64:
            text += f"mov.b64 %pkdb_a, {value}; mov.b64 {{%pkdb_size, %pkdb_r}}, %pkdb_a;"
            if element == "f64":
                text += "min.u32 %pkdb_size, %pkdb_size, 1; or.b32 %pkdb_r, %pkdb_r, %pkdb_size;"
            else:
                text += gather + "mov.b32 %pkdb_r, %pkdb_size;"
        else:
            text += f"mov.b32 %pkdb_r, {value};" if bits == 32 else f"cvt.u32.u{bits} %pkdb_r, {value};"
        text += gather
    return (
        text
        + f"and.b32 %pkdb_s, %pkdb_s, {signs}; {guard and '@' + guard} or.b32 %pkdb_odd, %pkdb_odd, %pkdb_s;"
    )


def _elements(access: Access, operations: Operations, pointers: Sequence[Pointer]) -> set[str]:
    """The types that it may store. A pointer may have been cast, and a helper may store several."""
    own = {_element_of(pointers[each]) for each in access.origins if each >= 0}
    used = {each.element for each in operations.at(access.instruction.location, f"tt.{access.kind}")}
    is_extreme = "max" in access.instruction.parts or "min" in access.instruction.parts  # made on the bits
    return own if is_extreme or not used else (own & used) or used


def _staged_elements(instruction: Instruction, operations: Operations, is_gluon: bool) -> set[str]:
    """Of a store to shared memory that a tensor copy may take on to an array."""
    location = instruction.location
    if instruction.name not in ("st", "stmatrix") or instruction.spaces != ["shared"]:
        return set()
    if not is_gluon and not operations.at(location, "ttng.async_tma"):
        return set()
    return {each.element for each in operations.at(location, "ttg.local_")}


def write_tests(
    code: Code,
    module: Module,
    accesses: Accesses,
    operations: Operations,
    pointers: Sequence[Pointer],
    is_gluon: bool,
) -> bool:
    """Returns whether they look at nothing but floats that go to an array."""

    def add(instruction: Instruction, values: Sequence[str], bits: int, elements: set[str]) -> None:
        for element in sorted(elements & _FORMATS.keys()):
            if _FORMATS[element].bits <= bits <= 64:
                code.before[instruction].append(_test(code, values, bits, element, instruction.guard))

    is_exact = True
    for access in accesses.all:
        if access.kind != "load" and access.values:
            add(
                access.instruction,
                access.values,
                access.value_bits,
                elements := _elements(access, operations, pointers),
            )
            is_exact &= len(elements) <= 1
    if any(each.is_copy and each.kind != "load" for each in accesses.all):
        is_exact &= not is_gluon
        for each in module.instructions:
            if elements := _staged_elements(each, operations, is_gluon):
                add(
                    each,
                    items_of(each.operands[1]),
                    32 if each.name == "stmatrix" else bits_of(each),
                    elements,
                )
    code.keep("%pkdb_odd")
    code.news.append("%pkdb_odd")
    code.epilogue.append(
        f"and.b64 %pkdb_a, %pkdb_program, {PROGRAM_SLOTS - 1}; mad.lo.u64 %pkdb_a, %pkdb_a, 8, %pkdb_record;"
        "not.b64 %pkdb_b, %pkdb_program; setp.ne.u32 %pkdb_p, %pkdb_odd, 0;"
        f"@%pkdb_p red.global.max.u64 [%pkdb_a+{NOT_FINITE}], %pkdb_b;"
    )
    return is_exact
