"""Reads a kernel's PTX as a list of instructions, and writes it again with some of them replaced."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

_FUNCTION = re.compile(r"\.(entry|func)\b([^{;]*)\{")
_TOKEN = re.compile(
    r"""\s*(?: //.*
             | \.loc\s+(?P<file>\d+)\s+(?P<line>\d+)\s+(?P<column>\d+).*
             | (?P<brace>[{}])
             | (?P<label>[\w$]+)\s*:(?!:)
             | (?P<statement>(?:@(?P<guard>!?[%\w$]+)\s+)?(?P<opcode>[\w.:]*)(?P<operands>[^;]*);) )""",
    re.VERBOSE,
)
_ASSEMBLY = re.compile(r"// begin inline asm.*?// end inline asm", re.DOTALL)
_OPERAND = re.compile(r"\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|[^,\s][^,]*")
_NAME = re.compile(r"(?<![\w$.])[%a-zA-Z_$][\w$]*")
_PARAMETER = re.compile(r"\.param\b([^,)]*?)([\w$]+)(\[\d+\])?\s*[,)]")
_WITHOUT_RESULT = frozenset(("bra", "brx", "call", "nanosleep", "bar", "barrier"))


class Unsupported(Exception):
    """The kernel can have no lean variant. The text says why, as a clause."""


class Location(NamedTuple):
    file: str  # empty if there is no line information
    line: int
    column: int


class Parameter(NamedTuple):
    name: str
    is_pointer: bool
    is_tensor_map: bool


def _blank(found: re.Match[str]) -> str:
    return " " * len(found[0])


def names_in(operand: str) -> list[str]:
    return _NAME.findall(operand)


def items_of(operand: str) -> list[str]:
    """Of a vector, or the one that it is."""
    return [each.strip() for each in operand.strip("{}").split(",")]


@dataclass(eq=False, slots=True)
class Instruction:
    start: int  # in the text
    end: int
    guard: str  # "%p1", "!%p1" or nothing
    parts: list[str]  # of the opcode: ["ld", "global", "b32"]
    operands: list[str]
    location: Location
    is_kernels: bool  # and not in a function that it calls
    results: list[str]
    inputs: list[str]  # the guard too

    @property
    def name(self) -> str:
        return self.parts[0]

    @property
    def spaces(self) -> list[str]:
        """Those that it names, in turn."""
        words = (part.partition("::")[0] for part in self.parts)
        return [word for word in words if word in ("global", "shared", "local", "param", "const")]

    def written(self, guard: str | None = None, operands: list[str] | None = None) -> str:
        guard = self.guard if guard is None else guard
        return f"{guard and '@' + guard} {'.'.join(self.parts)} {', '.join(operands or self.operands)};"


class Module:
    def __init__(self, text: str) -> None:
        self.text = text
        self.instructions: list[Instruction] = []
        self.parameters: list[Parameter] = []
        self.head = self.opening = self.closing = 0  # where the kernel's declaration and its braces stand
        self._labels: dict[str, list[int]] = {}
        self._files = dict(re.findall(r'^\s*\.file\s+(\d+)\s+"(.*)"', text, re.MULTILINE))
        # The LLVM of Triton 3.9 numbers the lines of inline assembly on from the statement's own.
        code = _ASSEMBLY.sub(lambda block: re.sub(r"\.loc\s.*", _blank, block[0]), text)
        code = re.sub(r"//.*", _blank, code)
        position = 0
        while function := _FUNCTION.search(code, position):
            position = self._read_body(code, function.end(), function[1] == "entry")
            if function[1] == "entry":
                self.head = code.rfind("\n", 0, function.start()) + 1
                self.opening, self.closing = function.end(), position - 1
                self.parameters = [
                    Parameter(name, ".ptr" in attributes and not size, bool(size))
                    for attributes, name, size in _PARAMETER.findall(function[2])
                ]
        if not self.opening:
            raise Unsupported("Triton has kept no PTX of it")

    def _read_body(self, code: str, position: int, is_kernels: bool) -> int:
        location, depth = Location("", 0, 0), 1
        while depth:
            token = _TOKEN.match(code, position)
            if token is None:
                raise Unsupported("pkdb cannot read its PTX")
            position = token.end()
            if token["file"]:
                if int(token["line"]):
                    location = Location(self._files[token["file"]], int(token["line"]), int(token["column"]))
            elif token["brace"]:
                depth += 1 if token["brace"] == "{" else -1
            elif token["label"]:
                self._labels.setdefault(token["label"], []).append(position)
            elif token["opcode"] and token["opcode"][0] != ".":
                self.instructions.append(_instruction(token, location, is_kernels))
        return position

    def goes_back(self, branch: Instruction) -> bool:
        """Inline assembly uses a label's name again, so the nearest is meant."""
        places = self._labels.get(branch.operands[0], ()) if branch.name == "bra" else ()
        return bool(places) and min(places, key=lambda place: abs(place - branch.start)) <= branch.start

    def rewritten(
        self, replaced: dict[Instruction, str], declarations: str, prologue: str, epilogue: str
    ) -> str:
        edits = [(each.start, each.end, text) for each, text in replaced.items()]
        added = (self.head, declarations), (self.opening, prologue), (self.closing, epilogue)
        pieces: list[str] = []
        position = 0
        for start, end, text in sorted(edits + [(place, place, f"\n{text}\n") for place, text in added]):
            pieces += self.text[position:start], text
            position = end
        return "".join([*pieces, self.text[position:]])


def _instruction(token: re.Match[str], location: Location, is_kernels: bool) -> Instruction:
    guard, parts = token["guard"] or "", token["opcode"].split(".")
    operands = [each.strip() for each in _OPERAND.findall(token["operands"])]
    has_result = (
        bool(operands) and operands[0][0] != "[" and (parts[0] not in _WITHOUT_RESULT or "red" in parts)
    )
    results = names_in(operands[0]) if has_result else []
    inputs = names_in(" ".join([guard, *operands[has_result:]]))
    return Instruction(
        *token.span("statement"), guard, parts, operands, location, is_kernels, results, inputs
    )
