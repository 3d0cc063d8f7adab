"""Byte offsets in the control block, as src/probe/gates.hpp lays it out."""

MAX_GATES = 4096
MAX_FILTERS = 31

# GateReport
LOCK, SERIAL, GATE, TRAP_DUE, PROGRAM, SKIPPING = 0, 4, 8, 12, 16, 24

# The agent's part. A claim on either of the first two words fails, with the word as the answer.
BUSY, DECLINED = 32, 36
CLAIMED_ANSWER, BUSY_ANSWER, DECLINED_ANSWER = 0, 1, 2
STANDING = 40  # holds the offset of the table of where the programs stand
ZEROS, SINK = 48, 56  # where loads and stores go that are left out
BAD_ACCESSES = 64  # whether or not they have stopped
WORDS = 72  # eight bytes for each value that differs between launches

# GateOrders
ORDERS = 4096
FOCUS, HOLD, PATIENCE, ALERT, DROPS, GATES = (ORDERS + offset for offset in (0, 8, 12, 16, 20, 24))

# Gate
GATE_BYTES, FILTERS, RANGES, RANGE_BYTES, RANGE_TESTS = 56, 4, 8, 24, 2
TO_ANYONE, TO_FOCUS, TO_RANGES, TO_FILTERS = 1, 2, 4, 8

ARENA = 256 << 10
FINISHED = -1  # kIdle
