"""The table that a variant's probes read (src/probe/lowered.hpp), and the engine's `probes`."""

from __future__ import annotations

import ast
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, get_args

from pkdb.agent.numbering import TYPES, Numbering, number_in
from pkdb.agent.outline import Function
from pkdb.languages.numba.marks import header_of

if TYPE_CHECKING:
    from pkdb.protocol import probes as protocol

_NO_FUNCTION = 0xFFFF
_PENDING = 0xC000  # as in `pending_key`

# src/probe/lowered_checks.hpp
Role = Literal["load", "store", "pick", "assigned", "parameter", "returned", "result"]

ARITHMETIC: protocol.Arithmetic = {
    "narrowest": "int64",
    "zero_extends": False,
    "floors": True,
    "quotients": {},
    "divides_mixed": True,
    "shifts": "left",
    "constants": ["int64", "uint64"],
    "constants_adapt": False,
    "compiles_literals": False,
    "extents": "int64",
    "modulo_floors": True,
    "prefers_signed": True,
    "wraps": True,
}


def part(
    name: int, word: int, kind: int, dtype: str = "", size: int = 0, rank: int = 0, writable: bool = False
) -> bytes:
    return struct.pack("<HBBB?BxQ", name, kind, TYPES.index(dtype), rank, writable, size, word)


class Table(Numbering):
    def __init__(self) -> None:
        super().__init__(ARITHMETIC, is_checked=True)
        self.packed = bytearray(8)  # No entry has the index 0.
        self._entries: dict[bytes, int] = {}
        self._keys: dict[tuple[Function | None, str], int] = {(None, ""): 0}

    def _entry(self, data: bytes) -> int:
        if data not in self._entries:
            self._entries[data] = len(self.packed) // 8
            self.packed += data + bytes(-len(data) % 8)
        return self._entries[data]

    def _enclosing(self, function: Function) -> Function | None:
        """If that is compiled too."""
        return function.enclosing if function.enclosing in self.functions else None

    def key(self, function: Function, name: str) -> int:
        """As src/probe/origins.hpp has them."""
        while name not in function.bound and (outer := self._enclosing(function)):
            function = outer
        return number_in(self._keys, (function, name), "variables", _PENDING)

    def place(self, function: Function, line: int) -> int:
        site, statement = self.site(function, line), function.statements.get(line, ast.Pass())
        names = (each for each in header_of(statement) if isinstance(each, ast.Name))
        read = (
            each.id
            for each in names
            if isinstance(each.ctx, ast.Load) or isinstance(statement, ast.AugAssign)
        )
        keys = [self.key(function, name) for name in dict.fromkeys(read) if name in function.variables]
        number, outer = self.functions[function], self._enclosing(function)
        head = struct.pack("<3H2x", number, site, self.functions[outer] if outer else _NO_FUNCTION)
        return self._entry(head + struct.pack(f"<{len(keys) + 2}H", *keys, _PENDING | number, 0))

    def shape(self, parts: Sequence[bytes], refresher: int = 0) -> int:
        return self._entry(struct.pack("<2I", len(parts), refresher) + b"".join(parts))

    def test(
        self,
        name: str,
        role: Role,
        line: int,
        dtype: str,
        size: int,
        rank: int,
        is_deliberate: bool,
        key: int,
    ) -> int:
        verb = {"returned": "returned", "parameter": "was"}.get(role, "became")
        check = self.check(name, verb, identity=(role, line))
        fields = (
            check,
            key,
            get_args(Role).index(role),
            TYPES.index(dtype),
            min(size, 255),
            rank,
            is_deliberate,
        )
        return self._entry(struct.pack("<2H4B?", *fields))

    def describe(self, function: Function) -> protocol.Function:
        """What it captures is its enclosing function's, a constant that it has been given, or the host's."""
        outer = self._enclosing(function)
        own = [
            name
            for name in function.variables
            if name in function.bound or (not outer and name in self._dtypes)
        ]
        return {
            **super().describe(function),
            "locals": own,
            "enclosing": self.functions[outer] if outer else None,
        }
