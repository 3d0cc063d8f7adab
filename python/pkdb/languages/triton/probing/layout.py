"""Byte offsets in the control block. src/probe/gates.hpp lays it out, and says what they mean."""

from pkdb._core import LAYOUT


def _offsets(struct: str, fields: str, start: int = 0) -> list[int]:
    return [start + LAYOUT[f"{struct}.{field}"] for field in fields.split()]


MAX_GATES, RANGE_TESTS = LAYOUT["kMaxGates"], LAYOUT["kRangeTests"]
MAX_FILTERS = 31
ORDERS, ARENA = LAYOUT["kGateOrdersOffset"], LAYOUT["kGateArenaOffset"]
FINISHED = -1  # kIdle

MAILBOX, BAD_ACCESSES = _offsets("Head", "mailbox bad_accesses")
LOCK, SERIAL, GATE, PARK_DUE = _offsets("GateReport", "lock serial gate park_due")
PROGRAM, SKIPPING, ASSIGNED = _offsets("GateReport", "program skipping assigned")
BUSY, DECLINED, STANDING = _offsets("GatePreamble", "busy declined standing")
ZEROS, SINK, SEEN_TURN, WORDS = _offsets("GatePreamble", "zeros sink seen_turn words")
CLAIMED_ANSWER, BUSY_ANSWER, DECLINED_ANSWER = range(3)
FOCUS, HOLD, PATIENCE = _offsets("GateOrders", "focus hold patience", ORDERS)
ALERT, DROPS, GATES = _offsets("GateOrders", "alert drops gates", ORDERS)

GATE_BYTES, RANGE_BYTES = LAYOUT["Gate"], LAYOUT["RangeTest"]
FILTERS, RANGES = _offsets("Gate", "filters ranges")
TO_ANYONE, TO_FOCUS = LAYOUT["kToAnyone"], LAYOUT["kToFocus"]
TO_RANGES, TO_FILTERS = LAYOUT["kToRanges"], LAYOUT["kToFilters"]

TURN, SHARED_BASE, SHARED_FIRST = _offsets("Mailbox", "turn shared_base shared_first")
FROM, TO, BYTES = _offsets("Mailbox", "errand.from errand.to errand.bytes")
NOBODY_PARKED, HOSTS_TURN = LAYOUT["kNobodyParked"], LAYOUT["kHostsTurn"]
COPY, WRITE_BACK = LAYOUT["kCopy"], LAYOUT["kWriteBack"]
