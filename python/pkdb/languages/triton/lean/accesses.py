"""A kernel's accesses to the program's memory, as its PTX makes them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pkdb.languages.triton.arguments import Pointer
from pkdb.languages.triton.lean import flow
from pkdb.languages.triton.lean.flow import OWN, UNKNOWN, Origins
from pkdb.languages.triton.lean.ptx import Instruction, Location, Module, Unsupported, items_of, names_in

Kind = Literal["load", "store", "atomic"]

_KINDS: dict[str, Kind] = {"ld": "load", "ldu": "load", "st": "store", "atom": "atomic", "red": "atomic"}
_TYPE = re.compile(r"(?:[busf]|bf)(\d+)(x2)?")
_ADDRESS = re.compile(r"\[\s*([%\w$]+)\s*(?:\+\s*(-?\w+)\s*)?\]")
_VARIABLE = re.compile(r"^[^/\n(]*\.(?:global|const|local|shared)\s[^=;(\n]*?([\w$]+)\s*[\[=;]", re.MULTILINE)
_SCRATCH_POINTERS = 2  # Triton adds them to every kernel's parameters.


class Site(NamedTuple):
    """One operation of the source, which may have become many instructions."""

    file: str
    line: int
    kind: Kind

    @property
    def place(self) -> tuple[str, int]:
        return self.file, self.line


@dataclass(eq=False)
class Access:
    instruction: Instruction
    kind: Kind
    origins: Origins
    site: int  # from 1
    base: str = ""  # the register that holds the address; none for a tensor copy
    offset: int = 0
    width: int = 0  # in bytes
    values: Sequence[str] = ()  # those that it writes, or else reads
    value_bits: int = 0  # of each

    @property
    def is_copy(self) -> bool:
        return self.instruction.name == "cp"

    @property
    def is_attributed(self) -> bool:
        return UNKNOWN not in self.origins


def bits_of(instruction: Instruction) -> int:
    """Of each value that a load, a store or an atomic moves."""
    found = next(filter(None, map(_TYPE.fullmatch, reversed(instruction.parts))), None)
    if found is None:
        raise Unsupported(f"pkdb does not know its instruction {'.'.join(instruction.parts)}")
    return int(found[1]) * (2 if found[2] else 1)


class Accesses:
    def __init__(self, module: Module, pointers: Sequence[Pointer]) -> None:
        self.sites: list[Site] = []
        self._numbers: dict[tuple[object, ...], int] = {}
        seeds = dict.fromkeys(_VARIABLE.findall(module.text), OWN)
        own = [each for each in module.parameters if each.is_pointer or each.is_tensor_map]
        if len(own) != len(pointers) + _SCRATCH_POINTERS:
            raise Unsupported("pkdb cannot match its arguments with those of its PTX")
        seeds |= {each.name: number if number < len(pointers) else OWN for number, each in enumerate(own)}
        self._origins = flow.pointer_origins(module.instructions, seeds)
        self.all = [access for each in module.instructions for access in self._made_by(each)]
        if not all(each.instruction.is_kernels for each in self.all):
            raise Unsupported("it reaches memory in a function that is not inlined")

    def origins(self, *kinds: Kind) -> set[int]:
        return {origin for each in self.all if each.kind in kinds for origin in each.origins}

    def _made_by(self, instruction: Instruction) -> Iterator[Access]:
        name, parts, operands = instruction.name, instruction.parts, instruction.operands
        if name == "tensormap":
            raise Unsupported("it makes its own tensor descriptors")
        if name == "multimem" or (
            name == "cp" and "bulk" in parts and "global" in parts and "tensor" not in parts
        ):
            raise Unsupported(f"pkdb does not know its instruction {'.'.join(parts)}")
        if name == "cp" and "global" in instruction.spaces and "prefetch" not in parts:
            yield self._copy(instruction)
        elif name in _KINDS and instruction.spaces in ([], ["global"]):
            place = 0 if name in ("st", "red") else 1
            base, offset = self._address(operands[place])
            if self._origins.get(base) != frozenset({OWN}):
                values = items_of(operands[0 if _KINDS[name] == "load" else place + 1 + ("cas" in parts)])
                bits = bits_of(instruction)
                access = self._access(instruction, _KINDS[name], base)
                access.base, access.offset, access.width = base, offset, len(values) * bits // 8
                access.values, access.value_bits = values, bits
                yield access

    def _copy(self, instruction: Instruction) -> Access:
        is_load = instruction.spaces[0] == "shared"
        operand = instruction.operands[1 if is_load else 0]
        kind: Kind = "load" if is_load else "atomic" if "reduce" in instruction.parts else "store"
        access = self._access(instruction, kind, names_in(operand)[0])
        if "tensor" not in instruction.parts:
            (access.base, access.offset), access.width = (
                self._address(operand),
                int(instruction.operands[2], 0),
            )
        return access

    @staticmethod
    def _address(operand: str) -> tuple[str, int]:
        found = _ADDRESS.fullmatch(operand)
        if found is None:
            raise Unsupported(f"pkdb cannot read the address {operand} in its PTX")
        return found[1], int(found[2] or "0", 0)

    def _access(self, instruction: Instruction, kind: Kind, pointer: str) -> Access:
        origins = self._origins.get(pointer, frozenset())
        if not origins or min(origins) < 0:
            origins = frozenset({UNKNOWN})
        return Access(instruction, kind, origins, self.site_of(instruction.location, kind))

    def site_of(self, location: Location, kind: Kind) -> int:
        if (location, kind) not in self._numbers:
            self.sites.append(Site(location.file, location.line, kind))
            self._numbers[location, kind] = len(self.sites)
        return self._numbers[location, kind]
