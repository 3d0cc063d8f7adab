"""The kernel's side of the protocol, in Triton. Gluon kernels call it too.

The engine changes the orders while warps stand anywhere, so two warps may read different values. A branch
round a barrier must not depend on such a read. Each one here depends on a scalar atomic, which one thread
makes and Triton hands to the rest of the program, or of its warp-specialised partition.
"""

import triton
import triton.language as tl

from pkdb.languages.triton.probing import layout

# While the focus goes first, the others take this many naps at each gate. It must be few, because the focus
# may be waiting for one of them.
_HOLD_NAPS = tl.constexpr(64)
_RANGE_TESTS = tl.constexpr(layout.RANGE_TESTS)

_NAP = tl.constexpr("nanosleep.u32 2000; mov.u32 $0, 0;")
_FENCE = tl.constexpr("membar.gl; mov.u32 $0, 0;")
# `park` of src/probe/mailbox.hpp, for the one thread that gets there first. The engine asks only for shared
# addresses that the variant itself has given it, so all are allowed.
_PARK_TEXT = f"""{{
.reg .pred p;
.reg .b32 word, left;
.reg .b64 box, from, to, low, high;
atom.global.exch.b32 $0, [$1+{layout.PARK_DUE}], 0;
setp.eq.u32 p, $0, 0;
@p bra done;
ld.global.u64 box, [$1+{layout.MAILBOX}];
mov.u64 low, 0;
cvta.shared.u64 low, low;
st.u64 [box+{layout.SHARED_BASE}], low;
st.u64 [box+{layout.SHARED_FIRST}], 0xFFFFFFFF00000000;
answer:
membar.sys;
st.volatile.u32 [box+{layout.TURN}], {layout.HOSTS_TURN};
poll:
nanosleep.u32 500;
ld.volatile.u32 word, [box+{layout.TURN}];
setp.eq.u32 p, word, {layout.HOSTS_TURN};
@p bra poll;
membar.sys;
setp.eq.u32 p, word, {layout.NOBODY_PARKED};
@p bra done;
ld.volatile.v2.u64 {{from, to}}, [box+{layout.FROM}];
ld.volatile.u32 left, [box+{layout.BYTES}];
setp.eq.u32 p, word, {layout.WRITE_BACK};
cvt.u32.u64 word, from;
WRITE_BACK
copy:
setp.eq.u32 p, left, 0;
@p bra answer;
or.b64 low, from, to;
and.b64 low, low, 15;
setp.eq.u64 p, low, 0;
@p setp.ge.u32 p, left, 16;
@p ld.volatile.v2.u64 {{low, high}}, [from];
@p st.v2.u64 [to], {{low, high}};
@!p ld.volatile.u8 word, [from];
@!p st.u8 [to], word;
selp.u32 word, 16, 1, p;
sub.u32 left, left, word;
cvt.u64.u32 low, word;
add.u64 from, from, low;
add.u64 to, to, low;
bra copy;
done:
membar.gl;
}}"""
_PARK = tl.constexpr(_PARK_TEXT.replace("WRITE_BACK", ""))
_PARK_FROM_SM90 = tl.constexpr(_PARK_TEXT.replace("WRITE_BACK", "@p mbarrier.inval.shared.b64 [word];"))
_AMD_NAP = tl.constexpr("s_sleep 63")
_AMD_FENCE = tl.constexpr("s_waitcnt vmcnt(0)")


@triton.jit
def _at(control: tl.tensor, OFFSET: tl.constexpr, TYPE: tl.constexpr) -> tl.tensor:
    return (control + OFFSET).to(tl.pointer_type(TYPE), bitcast=True)


@triton.jit
def _read(control: tl.tensor, OFFSET: tl.constexpr, TYPE: tl.constexpr) -> tl.tensor:
    return tl.load(_at(control, OFFSET, TYPE), volatile=True)


@triton.jit
def _read_together(control: tl.tensor, offset: tl.tensor) -> tl.tensor:
    return tl.atomic_add(_at(control + offset, 0, tl.int32), 0, sem="acquire")


@triton.jit
def _nap(AMD: tl.constexpr) -> None:
    tl.inline_asm_elementwise(_AMD_NAP if AMD else _NAP, "=v" if AMD else "=r", [], tl.int32, False, 1)


@triton.jit
def locate(control: tl.tensor, partition: tl.tensor) -> tl.tuple:
    """The program's number, and its entry in the table of where the programs stand."""
    y, z = tl.num_programs(1).to(tl.int64), tl.num_programs(2).to(tl.int64)
    program = (tl.program_id(0) * y + tl.program_id(1)) * z + tl.program_id(2)
    table = control + tl.load(_at(control, layout.STANDING, tl.int64))
    return program, _at(table, 0, tl.int16) + partition * y * z * tl.num_programs(0) + program


@triton.jit
def note_alert(control: tl.tensor, standing: tl.tensor, number: tl.tensor) -> None:
    """In a checked variant a program visits gates only once it has an entry in that table.

    Nothing else writes the entry, and it leaves zero only between barriers, so a plain load may test it.
    """
    if _read_together(control, layout.ALERT) != 0:
        tl.store(standing, number + 1)
        tl.debug_barrier()


@triton.jit
def _is_stopped(control: tl.tensor) -> tl.tensor:
    """No wait runs out meanwhile, however long the user thinks."""
    return _read(control, layout.LOCK, tl.int32) != 0


@triton.jit
def _must_wait(control: tl.tensor, program: tl.tensor, naps: tl.tensor) -> tl.tensor:
    held = (_read(control, layout.HOLD, tl.int32) != 0) & (_read(control, layout.FOCUS, tl.int64) != program)
    return _is_stopped(control) | (held & (naps < _HOLD_NAPS))


@triton.jit
def arrive(
    control: tl.tensor, program: tl.tensor, standing: tl.tensor, number: tl.tensor, AMD: tl.constexpr
) -> tl.tensor:
    """Waits out another program's stop, so that as much of the launch as possible is still to come.

    Returns whether the gate is open to anyone.
    """
    tl.store(standing, number + 1)
    naps = 0
    while _must_wait(control, program, naps):
        _nap(AMD)
        naps = tl.where(_is_stopped(control), 0, naps + 1)
    # Its barrier also keeps the lock free of this program until every warp has left that loop.
    return _read_together(control, layout.GATES + number * layout.GATE_BYTES) != 0


@triton.jit
def _in_ranges(gate: tl.tensor, quantities: tl.tuple) -> tl.tensor:
    inside = True
    for test in tl.static_range(_RANGE_TESTS):
        low = _read(gate, layout.RANGES + test * layout.RANGE_BYTES, tl.float64)
        high = _read(gate, layout.RANGES + test * layout.RANGE_BYTES + 8, tl.float64)
        which = _read(gate, layout.RANGES + test * layout.RANGE_BYTES + 16, tl.int32)
        value = low
        for each in tl.static_range(len(quantities)):
            value = tl.where(which == each, quantities[each].to(tl.float64), value)
        inside &= (value >= low) & (value <= high)
    return inside


@triton.jit
def claim(
    control: tl.tensor,
    program: tl.tensor,
    met: tl.tensor,
    quantities: tl.tuple,
    number: tl.tensor,
    AMD: tl.constexpr,
) -> tl.tensor:
    """Takes the lock, or finds that there is no reason to. Each try decides afresh, so no hit is lost."""
    gate = control + (layout.GATES + number * layout.GATE_BYTES)
    answer = layout.BUSY_ANSWER
    tries = 0
    while answer == layout.BUSY_ANSWER:
        is_focus = _read(control, layout.FOCUS, tl.int64) == program
        passed = layout.TO_ANYONE | tl.where(is_focus, layout.TO_FOCUS, 0)
        passed |= tl.where((_read(gate, layout.FILTERS, tl.int32) & met) != 0, layout.TO_FILTERS, 0)
        if len(quantities) > 0:
            passed |= tl.where(_in_ranges(gate, quantities), layout.TO_RANGES, 0)
        word = tl.where(
            is_focus | (tries >= _read(control, layout.PATIENCE, tl.int32)), layout.LOCK, layout.BUSY
        )
        word = tl.where((_read(gate, 0, tl.int32) & passed) != 0, word, layout.DECLINED)
        answer = tl.atomic_cas(_at(control + word, 0, tl.int32), 0, 1)
        if answer == layout.BUSY_ANSWER:
            _nap(AMD)
        tries += (tries < 2**30) & ~_is_stopped(control)
    return answer == layout.CLAIMED_ANSWER


@triton.jit
def _park_on_amd(control: tl.tensor) -> None:
    """The whole program parks, since Triton has no branch for one wave. Its first thread makes the stores."""
    box = _read(control, layout.MAILBOX, tl.int64).to(tl.pointer_type(tl.int8))
    turn = layout.COPY
    while turn != layout.NOBODY_PARKED:
        tl.debug_barrier()
        tl.atomic_xchg(_at(box, layout.TURN, tl.int32), layout.HOSTS_TURN, sem="release", scope="sys")
        turn = layout.HOSTS_TURN
        while turn == layout.HOSTS_TURN:
            _nap(True)
            tl.store(_at(control, layout.SEEN_TURN, tl.int32), _read(box, layout.TURN, tl.int32))
            turn = tl.atomic_add(_at(control, layout.SEEN_TURN, tl.int32), 0, sem="acq_rel", scope="sys")
        source = _read(box, layout.FROM, tl.int64).to(tl.pointer_type(tl.int8))
        target = _read(box, layout.TO, tl.int64).to(tl.pointer_type(tl.int8))
        for byte in range(tl.where(turn == layout.COPY, _read(box, layout.BYTES, tl.int32), 0)):
            tl.store(target + byte, tl.load(source + byte, volatile=True))


@triton.jit
def stop(
    control: tl.tensor,
    program: tl.tensor,
    standing: tl.tensor,
    number: tl.tensor,
    AMD: tl.constexpr,
    FROM_SM90: tl.constexpr,
) -> None:
    """Parks, once every thread has stored its part of the variables."""
    tl.store(standing, number + 1)
    tl.store(_at(control, layout.GATE, tl.int32), number)
    tl.store(_at(control, layout.PROGRAM, tl.int64), program)
    tl.store(_at(control, layout.PARK_DUE, tl.int32), 1)
    tl.atomic_add(_at(control, layout.SERIAL, tl.int32), 1)
    tl.inline_asm_elementwise(_AMD_FENCE if AMD else _FENCE, "=v" if AMD else "=r", [], tl.int32, False, 1)
    tl.debug_barrier()
    if AMD:
        _park_on_amd(control)
    else:
        tl.inline_asm_elementwise(
            _PARK_FROM_SM90 if FROM_SM90 else _PARK, "=r,l", [control.to(tl.int64)], tl.int32, False, 1
        )
    tl.debug_barrier()


@triton.jit
def release(control: tl.tensor) -> None:
    """Lets the next stop have the arena, once every thread has taken back what the user assigned."""
    tl.debug_barrier()
    tl.atomic_xchg(_at(control, layout.LOCK, tl.int32), 0)


@triton.jit
def note_bad_access(control: tl.tensor) -> tl.tensor:
    """Counts it, after its stop if it has had one. Returns whether it is to be left out."""
    tl.atomic_add(_at(control, layout.BAD_ACCESSES, tl.int64), 1, sem="relaxed")
    mark = locate(control, 0)[0] + 1
    is_skipped = tl.atomic_cas(_at(control, layout.SKIPPING, tl.int64), mark, mark * 0) == mark
    return is_skipped | (_read(control, layout.DROPS, tl.int32) != 0)


@triton.jit
def finish(control: tl.tensor, program: tl.tensor, standing: tl.tensor, IS_KERNEL: tl.constexpr) -> None:
    tl.store(standing, layout.FINISHED)
    if IS_KERNEL:
        is_focus = _read(control, layout.FOCUS, tl.int64) == program
        tl.store(_at(control, layout.HOLD, tl.int32), 0, mask=is_focus)
        tl.store(_at(control, layout.PATIENCE, tl.int32), 0, mask=is_focus)


@triton.jit
def enter_trail(
    control: tl.tensor,
    program: tl.tensor,
    value: tl.tensor,
    size: tl.tensor,
    FIRST: tl.constexpr,
    END: tl.constexpr,
) -> tl.tensor:
    """As in trail.py. Returns the offset in the control block for the entry's classes, or 0."""
    cursor = (control + layout.ARENA).to(tl.pointer_type(tl.int64), bitcast=True)
    room = (size.to(tl.int64) + 31) // 16 * 16
    start = tl.atomic_add(cursor, room, sem="relaxed") + FIRST
    fits = start + room <= END
    tl.store(cursor + start // 8, value.to(tl.int64) | size.to(tl.int64) << 32, mask=fits)
    tl.store(cursor + start // 8 + 1, program, mask=fits)
    return tl.where(fits & (size > 0), start + (layout.ARENA + 16), 0)


@triton.jit
def fence_copies() -> None:
    tl.inline_asm_elementwise("fence.proxy.async; mov.u32 $0, 0;", "=r", [], tl.int32, False, 1)
    tl.debug_barrier()


@triton.jit
def larger(one: tl.tensor, other: tl.tensor) -> tl.tensor:
    return tl.maximum(one, other)


@triton.jit
def smaller(one: tl.tensor, other: tl.tensor) -> tl.tensor:
    return tl.minimum(one, other)


@triton.jit
def added(one: tl.tensor, other: tl.tensor) -> tl.tensor:
    return one + other
