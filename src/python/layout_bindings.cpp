// The layouts of src/probe, for the Python that generates device code or fills in a control block.
#include <nanobind/nanobind.h>

#include "probe/gates.hpp"

namespace pkdb::python {
namespace nb = nanobind;

void bind_layout(nb::module_& module) {
  using namespace probe;
  nb::dict layout;
#define PKDB_CONSTANT(name) layout[#name] = static_cast<uint64_t>(name)
#define PKDB_OFFSET(type, field) layout[#type "." #field] = offsetof(type, field)
#define PKDB_SIZE(type) layout[#type] = sizeof(type)
  PKDB_CONSTANT(kLeaveSite);
  PKDB_CONSTANT(kMaxRank);
  PKDB_CONSTANT(kNobodyParked);
  PKDB_CONSTANT(kHostsTurn);
  PKDB_CONSTANT(kCopy);
  PKDB_CONSTANT(kWriteBack);
  PKDB_CONSTANT(kBounds);
  PKDB_CONSTANT(kNan);
  PKDB_CONSTANT(kInfinity);
  PKDB_CONSTANT(kRace);
  PKDB_CONSTANT(kInit);
  PKDB_CONSTANT(kMaxGates);
  PKDB_CONSTANT(kRangeTests);
  PKDB_CONSTANT(kToAnyone);
  PKDB_CONSTANT(kToFocus);
  PKDB_CONSTANT(kToRanges);
  PKDB_CONSTANT(kToFilters);
  PKDB_CONSTANT(kGateOrdersOffset);
  PKDB_CONSTANT(kGateArenaOffset);
  PKDB_CONSTANT(kTracedBufferHead);
  PKDB_CONSTANT(kTracedFrameBytes);
  PKDB_CONSTANT(kTracedSlotBytes);
  PKDB_CONSTANT(kMaxRegions);
  PKDB_CONSTANT(kMaxGapped);
  PKDB_CONSTANT(kPlaceBytes);
  PKDB_CONSTANT(kIterationCellBytes);
  PKDB_CONSTANT(kTeamCellBytes);
  PKDB_CONSTANT(kNoRegion);
  PKDB_CONSTANT(kNoScratchCells);
  PKDB_CONSTANT(kCellIsBusy);
  PKDB_SIZE(Shadows);
  PKDB_OFFSET(Control, shadows);
  PKDB_SIZE(Mailbox);
  PKDB_SIZE(Gate);
  PKDB_SIZE(RangeTest);
  PKDB_OFFSET(Head, mailbox);
  PKDB_OFFSET(Head, bad_accesses);
  PKDB_OFFSET(Control, stop.gatherings);
  PKDB_OFFSET(Mailbox, turn);
  PKDB_OFFSET(Mailbox, shared_base);
  PKDB_OFFSET(Mailbox, errand.from);
  PKDB_OFFSET(Mailbox, errand.to);
  PKDB_OFFSET(Mailbox, errand.bytes);
  PKDB_OFFSET(Mailbox, shared_first);
  PKDB_OFFSET(GateReport, lock);
  PKDB_OFFSET(GateReport, serial);
  PKDB_OFFSET(GateReport, gate);
  PKDB_OFFSET(GateReport, park_due);
  PKDB_OFFSET(GateReport, program);
  PKDB_OFFSET(GateReport, skipping);
  PKDB_OFFSET(GateReport, assigned);
  PKDB_OFFSET(GatePreamble, busy);
  PKDB_OFFSET(GatePreamble, declined);
  PKDB_OFFSET(GatePreamble, standing);
  PKDB_OFFSET(GatePreamble, zeros);
  PKDB_OFFSET(GatePreamble, sink);
  PKDB_OFFSET(GatePreamble, seen_turn);
  PKDB_OFFSET(GatePreamble, words);
  PKDB_OFFSET(GateOrders, focus);
  PKDB_OFFSET(GateOrders, hold);
  PKDB_OFFSET(GateOrders, patience);
  PKDB_OFFSET(GateOrders, alert);
  PKDB_OFFSET(GateOrders, drops);
  PKDB_OFFSET(GateOrders, gates);
  PKDB_OFFSET(Gate, filters);
  PKDB_OFFSET(Gate, ranges);
#undef PKDB_CONSTANT
#undef PKDB_OFFSET
#undef PKDB_SIZE
  module.attr("LAYOUT") = layout;
}

}  // namespace pkdb::python
