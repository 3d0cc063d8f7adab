// The control block of a gated variant: one that a Python-embedded compiler has traced, so that it holds no
// C++. Python takes its offsets from src/python/layout_bindings.cpp.
//
// Tracing gives every inlined copy of a statement a gate of its own, whose callers are known beforehand. So
// the kernel keeps no stack and knows nothing of steps: the engine works out at which gates a step may end,
// and opens those. A program with a reason to stop takes the lock, stores its variables in the arena and
// parks. The engine judges that stop again, so a test in the kernel may pass too often, but never too seldom.
//
// After the gates comes the arena, and after that a table of where each program stands.
//
// A lean variant has no gates and no block. Its orders are for the agent: a byte for each site, with the
// kinds of finding that would stop there.
#pragma once

#include "probe/layout.hpp"

namespace pkdb::probe {

constexpr uint32_t kMaxGates = 4096;
constexpr uint32_t kRangeTests = 2;
constexpr uint32_t kNoQuantity = ~0U;

// Bits of Gate::open_to.
constexpr uint32_t kToAnyone = 1;
constexpr uint32_t kToFocus = 2;
constexpr uint32_t kToRanges = 4;   // programs that pass the range tests
constexpr uint32_t kToFilters = 8;  // programs that pass one of `filters`

// What is left of a condition that was set too late to be compiled in.
struct RangeTest {
  double low;
  double high;
  uint32_t quantity;  // one of the scalars that the gate lists
};

struct Gate {
  uint32_t open_to;
  uint32_t filters;  // a bit for each condition that is compiled into the variant
  RangeTest ranges[kRangeTests];
};

struct GateOrders {
  uint64_t focus;     // a program's number, in row-major order; or kAny
  uint32_t hold;      // the others dawdle until the focus has ended
  uint32_t patience;  // tries for which the others keep their hits back
  uint32_t alert;     // zero: a checked variant's programs pass their statements' gates unseen
  uint32_t drops;     // as CheckOrders::drops
  Gate gates[kMaxGates];
};

struct GateReport {
  Head head;
  uint32_t lock;
  uint32_t serial;  // of the stop
  uint32_t gate;
  uint32_t park_due;  // the thread that takes this back to zero parks
  uint64_t program;
  uint64_t skipping;  // as Orders::skipping; the program takes it back to 0
  uint64_t assigned;  // the engine sets it once the user may have changed a value
};

// What lies before the orders. The agent fills in all but the report.
struct GatePreamble {
  GateReport report;
  uint32_t busy, declined;  // A claim on either fails, with the word as the answer.
  uint64_t standing;        // the offset of the table of where the programs stand
  uint64_t zeros, sink;     // where loads and stores go that are left out
  uint64_t seen_turn;       // the mailbox's, where a whole program must agree on it
  uint64_t words[500];      // one for each value that differs between launches
};

constexpr uint64_t kGateOrdersOffset = sizeof(GatePreamble);
constexpr uint64_t kGateArenaOffset = 256 << 10;

static_assert(kGateOrdersOffset + sizeof(GateOrders) <= kGateArenaOffset);

}  // namespace pkdb::probe
