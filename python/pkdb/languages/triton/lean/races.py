"""Puts the race test (see `cells`) at a kernel's accesses, and keeps each thread's time."""

from __future__ import annotations

from pkdb.languages.triton.lean.accesses import Access, Accesses, Kind
from pkdb.languages.triton.lean.cells import (
    ENTRY,
    LAST_TIME,
    PROGRAM_BIT,
    SITE_BIT,
    THREAD_BIT,
    TIME_BIT,
    declare,
)
from pkdb.languages.triton.lean.code import LAPSE, Code
from pkdb.languages.triton.lean.flow import Dependences
from pkdb.languages.triton.lean.operations import ALL_WARPS, Operations
from pkdb.languages.triton.lean.ptx import Instruction, Module


def kind_of(access: Access) -> Kind | None:
    """As far as races are concerned. None for a load that polls."""
    is_atomic = not {"volatile", "relaxed", "acquire", "release"}.isdisjoint(access.instruction.parts)
    return access.kind if not is_atomic else None if access.kind == "load" else "atomic"


def _is_fence(instruction: Instruction) -> bool:
    return instruction.name in ("membar", "fence") and not {"gl", "gpu", "sys"}.isdisjoint(instruction.parts)


def acquires(access: Access, flows: Dependences) -> bool:
    instruction = access.instruction
    is_strong = not {"volatile", "acquire", "acq_rel"}.isdisjoint(instruction.parts)
    return is_strong and any(map(flows.is_used, instruction.results))


def _idle_warps(load: Access, accesses: Accesses, operations: Operations, flows: Dependences) -> int:
    """Several warps may load a small tile that one stores. These are the bits of those that drop theirs."""

    def copies(access: Access) -> list[int]:
        return [each.copies for each in operations.at(access.instruction.location, f"tt.{access.kind}")]

    idle = 0
    for each in copies(load):
        idle |= each
    reached = flows.after([load.instruction]) if idle else set()
    for write in (each for each in accesses.all if each.kind != "load" and each.instruction in reached):
        idle &= max(copies(write), default=ALL_WARPS)
    return idle


def _packed(access: Access) -> str:
    """Puts the bytes that are stored in %pkdb_b and %pkdb_c."""
    text = "mov.b64 %pkdb_b, 0; mov.b64 %pkdb_c, 0;"
    for number, value in enumerate(access.values if access.kind == "store" else ()):
        bits, shift = access.value_bits, number * access.value_bits
        half = "%pkdb_c" if shift % 128 >= 64 else "%pkdb_b"
        text += (
            f"mov.b64 %pkdb_program, {value};" if bits == 64 else f"cvt.u64.u{bits} %pkdb_program, {value};"
        )
        text += f"shl.b64 %pkdb_program, %pkdb_program, {shift % 64}; xor.b64 {half}, {half}, %pkdb_program;"
    return text


def stamp(site: int) -> str:
    """Puts this thread's in %pkdb_record."""
    return (
        f"cvt.u64.u32 %pkdb_record, %pkdb_time; shl.b64 %pkdb_record, %pkdb_record, {TIME_BIT};"
        f"or.b64 %pkdb_record, %pkdb_record, %pkdb_who;"
        f"or.b64 %pkdb_record, %pkdb_record, {site << SITE_BIT};"
    )


def _release(code: Code, guard: str) -> str:
    """If %pkdb_p. Every thread passes the instruction, though one may make it for all."""
    return (
        f"{code.read('%pkdb_a', 'releases')} shr.u64 %pkdb_b, %pkdb_who, {PROGRAM_BIT};"
        "mad.lo.u64 %pkdb_b, %pkdb_b, 4, %pkdb_a; add.u32 %pkdb_r, %pkdb_time, 1;"
        "setp.ne.and.u64 %pkdb_p, %pkdb_a, 0, %pkdb_p; @%pkdb_p or.b32 %pkdb_time, %pkdb_time, 1;"
        f"and.pred %pkdb_p, %pkdb_p, {guard}; @%pkdb_p red.global.max.u32 [%pkdb_b], %pkdb_r;"
    )


def write_tests(
    code: Code, module: Module, accesses: Accesses, operations: Operations, flows: Dependences, within: bool
) -> None:
    """`within`: all threads of a program pass the same barriers, so that races between them can be told."""
    declare(code, within)
    code.keep("%pkdb_time")
    code.keep("%pkdb_acquires", 64)
    code.keep("%pkdb_who", 64)
    code.prologue.append(
        f"{code.program()} shl.b64 %pkdb_who, %pkdb_program, {PROGRAM_BIT}; mov.u32 %pkdb_r, %tid.x;"
        f"mul.wide.u32 %pkdb_a, %pkdb_r, {1 << THREAD_BIT}; or.b64 %pkdb_who, %pkdb_who, %pkdb_a;"
    )
    idle: dict[int, int] = {}  # by site
    for access in accesses.all:
        if access.kind == "load" and access.site not in idle:
            idle[access.site] = _idle_warps(access, accesses, operations, flows)
        text = code.before[access.instruction]
        if access.base and access.is_attributed and (touch := kind_of(access)):
            text.append(_touch(code, access, touch, idle.get(access.site, 0)))
        if not {"release", "acq_rel"}.isdisjoint(access.instruction.parts):
            text.append(code.read("%pkdb_a", "is_acquired", tuple(sorted(access.origins))))
            text.append("setp.ne.u64 %pkdb_p, %pkdb_a, 0;" + _release(code, "%pkdb_go"))
        if acquires(access, flows):
            code.after[access.instruction].append("mov.b64 %pkdb_acquires, 1;")
    for each in (each for each in module.instructions if each.is_kernels):
        if _is_fence(each):
            code.before[each].append(
                "mov.pred %pkdb_p, -1;" + _release(code, "%pkdb_p") + "mov.b64 %pkdb_acquires, 1;"
            )
        elif each.name in ("bar", "barrier") and "warp" not in each.parts and "arrive" not in each.parts:
            code.after[each].append(
                f"or.b32 %pkdb_r, %pkdb_time, 1; add.u32 %pkdb_r, %pkdb_r, 1;"
                f"{each.guard and '@' + each.guard} min.u32 %pkdb_time, %pkdb_r, {LAST_TIME};"
            )
    code.keep("%pkdb_late")
    code.news.append("%pkdb_late")
    code.closing.append(f"setp.ge.u32 %pkdb_p, %pkdb_time, {LAST_TIME}; selp.b32 %pkdb_late, 1, 0, %pkdb_p;")
    code.epilogue.append(f"red.global.or.b32 [%pkdb_record+{LAPSE}], %pkdb_late;")


def _touch(code: Code, access: Access, kind: Kind, idle: int) -> str:
    text = f"add.s64 %pkdb_a, {access.base}, {access.offset}; {_packed(access)} {stamp(access.site)}"
    for origin in sorted(access.origins):
        entry, *_ = (code.word("shadow", origin, name) for name in ENTRY)
        text += (
            code.read("%pkdb_program", "shadow", origin, "bytes")
            + "setp.ne.and.u64 %pkdb_p, %pkdb_program, 0, %pkdb_go;"
        )
        if idle:
            text += f"and.b64 %pkdb_program, %pkdb_who, {idle << THREAD_BIT + 5};"
            text += "setp.eq.and.u64 %pkdb_p, %pkdb_program, 0, %pkdb_p;"
        text += f"@%pkdb_p call pkdb_{kind}, ({entry}, %pkdb_a, {access.width},"
        text += "%pkdb_record, %pkdb_acquires, %pkdb_b, %pkdb_c);"
    return text
