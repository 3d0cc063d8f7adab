"""Byte offsets in the control block, as src/probe/gates.hpp lays it out."""

MAX_GATES = 4096
MAX_FILTERS = 31

# GateReport
MAILBOX, BAD_ACCESSES = 0, 8
LOCK, SERIAL, GATE, PARK_DUE, PROGRAM, SKIPPING = 16, 20, 24, 28, 32, 40

# The agent's part. A claim on either of the first two words fails, with the word as the answer.
BUSY, DECLINED = 48, 52
CLAIMED_ANSWER, BUSY_ANSWER, DECLINED_ANSWER = 0, 1, 2
STANDING = 56  # holds the offset of the table of where the programs stand
ZEROS, SINK = 64, 72  # where loads and stores go that are left out
SEEN_TURN = 80  # the mailbox's, where a whole program must agree on it
WORDS = 88  # eight bytes for each value that differs between launches

# Mailbox
TURN, SHARED_BASE, FROM, TO, BYTES, SHARED_FIRST, SHARED_BYTES = 0, 8, 16, 24, 32, 40, 44
NOBODY_PARKED, HOSTS_TURN, COPY, WRITE_BACK = range(4)

# GateOrders
ORDERS = 4096
FOCUS, HOLD, PATIENCE, ALERT, DROPS, GATES = (ORDERS + offset for offset in (0, 8, 12, 16, 20, 24))

# Gate
GATE_BYTES, FILTERS, RANGES, RANGE_BYTES, RANGE_TESTS = 56, 4, 8, 24, 2
TO_ANYONE, TO_FOCUS, TO_RANGES, TO_FILTERS = 1, 2, 4, 8

ARENA = 256 << 10
FINISHED = -1  # kIdle
