// The engine's side of a launch's control block (src/probe/layout.hpp).
#pragma once

#include "engine/probes/iteration_space.hpp"
#include "engine/probes/probe_link.hpp"

namespace pkdb {

class ControlBlock : public ProbeLink {
 public:
  ControlBlock(TargetLink& link, const launches::Launch& launch, const ProbeTables& tables,
               const IterationSpace& iterations, bool on_gpu);

  agent::Opening opening() override;
  bool write_orders() override;
  void read_step() override;
  void read_focus() override;
  OpenStop read_stop() override;
  std::vector<probe::Finding> read_findings(uint32_t member) override;
  std::vector<Frame> frames(const OpenStop& open, uint32_t member) const override;
  std::vector<Frame> outer_frames() override;
  std::vector<uint16_t> read_where(uint64_t first, uint64_t count) override;
  std::optional<bool> has_finished(uint64_t iteration) override;

 private:
  OpenStop read_members(std::optional<uint32_t> count);
  // Throws Error if the thread could not publish it.
  const std::string& record_of(const OpenStop& open, uint32_t member) const;
  RecordOrigin origin_of(const probe::Member& member) const;

  const launches::Launch& launch_;
  const ProbeTables& tables_;
  uint32_t last_group_size_ = 0;
};

}  // namespace pkdb
