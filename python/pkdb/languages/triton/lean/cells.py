"""How the race test of a lean variant judges an access.

Every few bytes of an array that the kernel writes have a *cell* of shadow memory. For each kind of access a
cell keeps the highest and the lowest *stamp*, which says who made it and when. Whoever accesses those bytes
enters its stamp with an atomic maximum, fences, and then compares it with the others. So of two accesses at
least one sees the other, in any schedule, and nothing waits.

Two accesses are ordered
- within a program, if one warp made both, or a barrier lies between them. Triton's own barriers count;
- between programs, if the earlier one's program has since made a release, and the later one's has made an
  acquire whose result it uses. Which release that acquire saw is not followed.

Atomics do not race with each other or within a program, and a volatile load is taken for one. Nor do stores
of one value race, or reads of it by a program that has stored it too.
"""

from __future__ import annotations

from typing import NamedTuple

from pkdb.languages.triton.lean.accesses import Kind
from pkdb.languages.triton.lean.code import MOST_SITES, TABLE, Code

# A stamp, from its lowest bit: whether it is a read of the program's own store, the site, the thread, the
# time and the program. The time is twice the barriers passed, and one more after a release.
SITE_BIT, THREAD_BIT, TIME_BIT, PROGRAM_BIT = 1, 12, 22, 40
MOST_PROGRAMS = 1 << 64 - PROGRAM_BIT
LAST_TIME = (1 << PROGRAM_BIT - TIME_BIT) - 2
_THREAD_BITS, _WARP_BITS = 1023 << THREAD_BIT, 31 << THREAD_BIT + 5
_FLIP = (MOST_PROGRAMS - 1) << PROGRAM_BIT | _THREAD_BITS  # makes the lowest program and thread the largest

# A cell's words. An array that is only stored to has the first four.
_STAMPS: dict[Kind, int] = {"store": 0, "load": 32, "atomic": 48}  # the highest, then the lowest
_VALUE = 16  # a hash of the latest one, its time, and whether another has been stored at that time
_WRITERS = 24  # a bit for each warp, a bit for each program modulo 31, and whether their values have differed
_VARIED = 1 << 63
SHORT_CELL, LONG_CELL = 32, 64

KINDS: tuple[Kind, ...] = ("load", "store", "atomic")
ENTRY = ("low", "bytes", "cells", "shift", "cell_bytes")  # an array's words in the table


class Stamp(NamedTuple):
    program: int
    thread: int
    site: int

    @classmethod
    def of(cls, word: int) -> Stamp:
        return cls(word >> PROGRAM_BIT, word >> THREAD_BIT & 1023, word >> SITE_BIT & MOST_SITES)


def _relate(kind: Kind, is_lowest: bool) -> str:
    """Loads a stamp. Unless it is ordered, it is `far` if another program's and `near` if this one's."""
    unflip = f"@present xor.b64 other, other, {_FLIP};" if is_lowest else ""
    return f"""
    ld.volatile.global.u64 other, [cell+{_STAMPS[kind] + 8 * is_lowest}];
    setp.ne.u64 present, other, 0; {unflip}
    xor.b64 apart, other, me; shr.u64 a, apart, {PROGRAM_BIT}; setp.ne.and.u64 far, a, 0, present;
    mov.b32 r, 0; shr.u64 a, other, {PROGRAM_BIT}; mad.lo.u64 a, a, 4, releases; and.pred p, far, acquired;
    @p ld.volatile.global.u32 r, [a];
    shr.u64 a, other, {TIME_BIT}; cvt.u32.u64 s, a; and.b32 s, s, {LAST_TIME + 1};
    setp.le.and.u32 far, r, s, far;
    shr.u64 a, apart, {TIME_BIT + 1}; setp.eq.and.u64 near, a, 0, present; and.pred near, near, within;
    and.b64 a, apart, {_WARP_BITS}; setp.ne.and.u64 other_warp, a, 0, near;"""


def _report(mine: Kind, theirs: Kind) -> str:
    """If `p`. The key prefers the lowest address, or within a program the first thread that reads."""
    reader = "other" if theirs == "load" else "me"
    kinds = KINDS.index(mine) | KINDS.index(theirs) << 2
    return f"""
    @!p bra SKIP;
    not.b64 a, address; and.b64 b, {reader}, {_FLIP}; xor.b64 b, b, {_FLIP}; and.b64 c, b, {_THREAD_BITS};
    xor.b64 b, b, c; shl.b64 c, c, {30 - THREAD_BIT}; or.b64 b, b, c; and.b64 c, address, {2**30 - 1};
    or.b64 b, b, c; selp.b64 a, a, b, far;
    shr.u64 b, {reader}, {SITE_BIT}; cvt.u32.u64 r, b; and.b32 r, r, {MOST_SITES};
    selp.b32 s, {int(mine != theirs)}, 2, far; mad.lo.u32 r, r, 4, s;
    call pkdb_note, (r, a, address, me, other, {kinds});
    SKIP:"""


def _each_stamp(mine: Kind, theirs: Kind, judgement: str) -> str:
    texts = (_relate(theirs, is_lowest) + judgement + _report(mine, theirs) for is_lowest in (True, False))
    return "".join(text.replace("SKIP", f"judged_{theirs}_{number}") for number, text in enumerate(texts))


def _enter(kind: Kind) -> str:
    return f"""
    red.global.max.u64 [cell+{_STAMPS[kind]}], me; xor.b64 a, me, {_FLIP};
    red.global.max.u64 [cell+{_STAMPS[kind] + 8}], a;"""


def _warp_number(stamp: str) -> str:
    """Puts that of its bit among the writers in `r`. Neighbouring programs' warps have different ones."""
    return f"""
    shr.u64 b, {stamp}, {PROGRAM_BIT}; cvt.u32.u64 r, b; shr.u64 b, {stamp}, {THREAD_BIT + 5};
    cvt.u32.u64 s, b;
    mad.lo.u32 r, r, 5, s; and.b32 r, r, 31;"""


_OWN_BITS = f"""
    shr.u64 a, me, {PROGRAM_BIT}; cvt.u32.u64 r, a; rem.u32 r, r, 31; add.u32 r, r, 32;
    mov.b64 a, 1; shl.b64 program_bit, a, r;
    {_warp_number("me")} shl.b64 warp_bit, a, r;"""
_READ_WRITERS = f"""
    ld.volatile.global.u64 writers, [cell+{_WRITERS}]; and.b64 a, writers, {_VARIED};
    setp.ne.u64 varied, a, 0;"""
_IS_OPEN_READ = "and.b64 a, other, 1; setp.eq.and.u64 p, a, 0, far;"

# Each of these sets `p` if the other stamp is of a race.
_IF_FAR = "mov.pred p, far;"
_LOAD_AFTER_STORE = """
    not.pred p, covered; and.pred p, p, far;
    not.pred q, warp_covered; and.pred q, q, other_warp; or.pred p, p, q;"""
# A store that races with a read is an update, and then equal values are no excuse.
_STORE_AFTER_LOAD = f"""{_IS_OPEN_READ} or.pred updates, updates, p;
    and.b64 b, apart, {_THREAD_BITS}; setp.ne.and.u64 q, b, 0, near; or.pred shares_read, shares_read, q;
    {_warp_number("other")} shr.u64 b, writers, r; and.b64 b, b, a;
    setp.eq.or.u64 q, b, 0, varied; and.pred q, q, other_warp; or.pred p, p, q;"""
# Two lanes of one store are not ordered, even in one warp.
_STORE_AFTER_STORE = f"""
    or.pred p, varied, updates; and.pred p, p, far; and.pred q, differs, other_warp; or.pred p, p, q;
    and.b64 a, apart, {MOST_SITES << SITE_BIT}; setp.eq.and.u64 near, a, 0, near;
    and.b64 a, apart, {_THREAD_BITS}; setp.ne.and.u64 near, a, 0, near;
    or.pred q, differs, shares_read; and.pred q, q, near; or.pred p, p, q;"""

# A read is `covered` if its program has stored the cell's one value. With one program among the writers the
# stamps tell that, and with more its bit does.
_LOAD = f"""{_OWN_BITS} {_READ_WRITERS}
    ld.volatile.global.u64 b, [cell]; ld.volatile.global.u64 c, [cell+8]; xor.b64 c, c, {_FLIP};
    xor.b64 c, c, b; shr.u64 c, c, {PROGRAM_BIT}; xor.b64 b, b, me; shr.u64 b, b, {PROGRAM_BIT};
    setp.eq.u64 covered, b, 0; setp.ne.or.u64 covered, c, 0, covered;
    and.b64 a, writers, program_bit; setp.ne.and.u64 covered, a, 0, covered;
    not.pred p, varied; and.pred covered, covered, p;
    and.b64 a, writers, warp_bit; setp.ne.and.u64 warp_covered, a, 0, covered;
    and.b64 me, me, -2; @covered or.b64 me, me, 1;
    {_enter("load")} membar.gl;
    {_each_stamp("load", "store", _LOAD_AFTER_STORE)} {_each_stamp("load", "atomic", _IF_FAR)}"""

# Puts a hash of this cell's part of the stored bytes in the low 44 bits of `a`, and the time above it.
_HASH = f"""
    cvt.u32.u64 r, step; shl.b32 r, r, 3; cvt.u32.u64 s, done; shl.b32 s, s, 3;
    setp.ge.u32 p, s, 64; selp.b64 a, high, low, p; and.b32 s, s, 63; shr.u64 a, a, s;
    mov.b64 b, -1; shl.b64 b, b, r; not.b64 b, b; and.b64 a, a, b;
    setp.eq.u32 p, r, 128; selp.b64 b, high, 0, p;
    mul.lo.u64 a, a, 0x9E3779B97F4A7C15; shr.u64 c, a, 29; xor.b64 a, a, c; xor.b64 a, a, b;
    mul.lo.u64 a, a, 0xBF58476D1CE4E5B9; shr.u64 c, a, 32; xor.b64 a, a, c; and.b64 a, a, {2**44 - 1};
    shr.u64 b, me, {TIME_BIT}; or.b64 b, b, 1; and.b64 b, b, {LAST_TIME + 1}; shl.b64 b, b, 44;
    or.b64 a, a, b;"""

# The stamp goes first, so that whoever meets another value also finds whose it is. `differs` is left set if
# that value was stored at this time.
_STORE = f"""{_OWN_BITS} {_enter("store")}
    or.b64 a, program_bit, warp_bit; red.global.or.b64 [cell+{_WRITERS}], a; membar.gl;
    {_HASH} atom.global.exch.b64 b, [cell+{_VALUE}], a; xor.b64 a, a, b;
    and.b64 c, a, {2**44 - 1}; setp.ne.u64 differs, b, 0; setp.ne.and.u64 differs, c, 0, differs;
    @differs red.global.or.b64 [cell+{_WRITERS}], {_VARIED};
    setp.lt.or.s64 differs, b, 0, differs; shl.b64 c, a, 1; shr.u64 c, c, 45;
    setp.eq.and.u64 differs, c, 0, differs; @differs red.global.or.b64 [cell+{_VALUE}], {_VARIED};
    membar.gl; {_READ_WRITERS}
    mov.pred updates, 0; mov.pred shares_read, 0;
    setp.eq.u64 p, array_cell_bytes, {SHORT_CELL}; @p bra only_stores;
    {_each_stamp("store", "load", _STORE_AFTER_LOAD)} {_each_stamp("store", "atomic", _IF_FAR)}
    only_stores: {_each_stamp("store", "store", _STORE_AFTER_STORE)}"""

_ATOMIC = f"""{_enter("atomic")} membar.gl;
    {_each_stamp("atomic", "store", _IF_FAR)} {_each_stamp("atomic", "load", _IS_OPEN_READ)}"""


def _function(code: Code, kind: Kind, body: str, within: bool) -> str:
    """Runs `body` for each cell of an access. The table's entry for its array is at `entry`."""
    names = ("entry", "start", "width", "me", "acquires", "low", "high")
    loads = "".join(f"ld.param.b64 {name}, [given_{name}];" for name in names)
    fields = "".join(f"ld.const.u64 array_{name}, [entry+{8 * at}];" for at, name in enumerate(ENTRY))
    return f""".func pkdb_{kind}({", ".join(f".param .b64 given_{name}" for name in names)}) {{
    .reg .pred p, q, present, far, near, other_warp, acquired, within, covered, warp_covered, varied, differs;
    .reg .pred updates, shares_read;
    .reg .b32 r, s, shift;
    .reg .b64 {", ".join(names)}, {", ".join(f"array_{name}" for name in ENTRY)};
    .reg .b64 a, b, c, address, cell, done, step, releases, other, apart, writers, program_bit, warp_bit;
    {loads} mov.u64 a, {TABLE}; add.u64 entry, entry, a; {fields} {code.read("releases", "releases")}
    cvt.u32.u64 shift, array_shift; mov.b64 step, 1; shl.b64 step, step, shift;
    setp.ne.u64 acquired, acquires, 0;
    shr.u64 a, me, {TIME_BIT}; and.b64 a, a, {LAST_TIME + 1}; setp.lt.u64 within, a, {LAST_TIME * within};
    mov.b64 done, 0;
    next_cell:
    add.u64 address, start, done; sub.u64 a, address, array_low; setp.ge.u64 p, a, array_bytes;
    @p bra cell_done;
    shr.u64 a, a, shift; mad.lo.u64 cell, a, array_cell_bytes, array_cells;
    {body}
    cell_done:
    add.u64 done, done, step; setp.lt.u64 p, done, width; @p bra next_cell;
    ret;
    }}"""


def declare(code: Code, within: bool) -> None:
    """Of pkdb_load, pkdb_store and pkdb_atomic."""
    for kind, body in zip(KINDS, (_LOAD, _STORE, _ATOMIC), strict=True):
        code.declarations.append(_function(code, kind, body, within))
