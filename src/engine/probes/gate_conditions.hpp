// Opens a gate for a conditional breakpoint, to as few programs as it can.
//
// The conditions that were set before the launch are compiled into the variant. One that is set at a stop is
// not, but it usually says no more than `row == 7`, which each gate can test. Otherwise every program parks.
#pragma once

#include "engine/probes/gate_tables.hpp"
#include "engine/probes/triggers.hpp"
#include "probe/gates.hpp"

namespace pkdb {

class GateConditions {
 public:
  GateConditions(SharedState& shared, const probes::GatedProbes& gated, const GateTables& tables,
                 Triggers& triggers);

  void open(probe::Gate& orders, size_t gate, Breakpoint& breakpoint);
  // Tells the user, once, of a breakpoint whose statement has no gate in this variant.
  void warn_if_bypassed(Breakpoint& breakpoint);

 private:
  bool open_to_ranges(probe::Gate& orders, size_t gate, const Breakpoint& breakpoint);

  SharedState& shared_;
  const probes::GatedProbes& probes_;
  const GateTables& tables_;
  Triggers& triggers_;
};

}  // namespace pkdb
