// The engine's side of a gated variant's control block (src/probe/gates.hpp).
//
// It turns the orders into open gates, and a parked program into a stop with one member, judged as the C++
// probes would have judged it. Every condition is left to the evaluator.
#pragma once

#include "engine/probes/gate_conditions.hpp"
#include "engine/probes/iteration_space.hpp"
#include "engine/probes/probe_link.hpp"

namespace pkdb {

class GateBlock : public ProbeLink {
 public:
  GateBlock(SharedState& shared, TargetLink& link, const launches::Launch& launch, const ProbeTables& tables,
            const IterationSpace& iterations, Triggers& triggers);

  agent::Opening opening() override;
  bool write_orders() override;
  void begin_move() override;
  OpenStop read_stop() override;
  std::vector<probe::Finding> read_findings(uint32_t member) override;
  std::vector<Frame> frames(const OpenStop& open, uint32_t member) const override;
  // A "thread" is a program's partition, and they are numbered partition by partition.
  std::vector<uint16_t> read_where(uint64_t first, uint64_t count) override;
  std::optional<bool> has_finished(uint64_t iteration) override;

 private:
  std::string gate_orders();
  std::string lean_orders() const;
  probe::Gate open_gate(size_t gate);
  // The triggers that lie on a gate's statement.
  std::vector<size_t> triggers_at(size_t gate) const;
  uint8_t finding_kind(size_t gate) const;
  bool is_wanted(size_t gate) const;
  bool is_focus(uint64_t program) const;

  const launches::Launch& launch_;
  const probes::GatedProbes& probes_;
  const IterationSpace& iterations_;
  Triggers& triggers_;
  GateTables tables_;
  GateConditions conditions_;
  uint64_t programs_;
  uint64_t standing_offset_;
  probe::GateReport report_{};
  std::optional<size_t> step_origin_;  // the gate at which the step in progress began
};

}  // namespace pkdb
