"""The init test of a lean variant: whether an access is about to read the mark of unwritten memory.

The test makes a load of its own, so that it serves for atomics and asynchronous copies too.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from pkdb import _core
from pkdb.languages.triton.arguments import Pointer
from pkdb.languages.triton.lean import races
from pkdb.languages.triton.lean.accesses import Access, Accesses
from pkdb.languages.triton.lean.code import Code

UNWRITTEN = 15  # in place of a race's two kinds of access
_CLASS = 3  # among a site's four best keys


def element_bytes(pointer: Pointer) -> int:
    found = re.search(r"\d+", pointer.type)
    return max(int(found[0]) // 8, 1) if found else 1


def reads(access: Access) -> bool:
    """An exchange that is made for its result reads a lock or a flag, which its next use would show."""
    return access.kind == "load" or (access.kind == "atomic" and "exch" not in access.instruction.parts)


def _has_mark(size: int, width: int) -> str:
    """Sets %pkdb_out for the bytes at %pkdb_a. An element that equals the mark borrows from its top bit."""
    piece = min(width, 8)
    ones = sum(1 << 8 * at for at in range(0, piece, size))
    text = "mov.pred %pkdb_out, 0;"
    for offset in range(0, width, piece):
        text += (
            f"@%pkdb_p ld.volatile.global.u{8 * piece} %pkdb_b, [%pkdb_a+{offset}];"
            f"xor.b64 %pkdb_b, %pkdb_b, {ones * _core.UNWRITTEN[size]}; sub.u64 %pkdb_c, %pkdb_b, {ones};"
            f"not.b64 %pkdb_b, %pkdb_b; and.b64 %pkdb_b, %pkdb_b, %pkdb_c;"
            f"and.b64 %pkdb_b, %pkdb_b, {ones << 8 * size - 1};"
            "setp.ne.or.u64 %pkdb_out, %pkdb_b, 0, %pkdb_out;"
        )
    return text


def write_tests(code: Code, accesses: Accesses, pointers: Sequence[Pointer]) -> None:
    for access in (each for each in accesses.all if each.base and each.is_attributed and reads(each)):
        for origin in sorted(access.origins):
            if (size := element_bytes(pointers[origin])) > access.width:
                continue
            code.before[access.instruction].append(
                f"add.s64 %pkdb_a, {access.base}, {access.offset};"
                f"{code.read('%pkdb_b', 'marked', origin, 'low')}"
                f"sub.u64 %pkdb_c, %pkdb_a, %pkdb_b; {code.read('%pkdb_b', 'marked', origin, 'bytes')}"
                f"setp.lt.and.u64 %pkdb_p, %pkdb_c, %pkdb_b, %pkdb_go; {_has_mark(size, access.width)}"
                f"and.pred %pkdb_p, %pkdb_p, %pkdb_out; not.b64 %pkdb_b, %pkdb_a; {races.stamp(access.site)}"
                f"@%pkdb_p call pkdb_note, ({4 * access.site + _CLASS}, %pkdb_b, %pkdb_a, %pkdb_record, "
                f"{access.width}, {UNWRITTEN});"
            )
