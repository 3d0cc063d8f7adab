// A stop in a gated variant. What is followed there is a program, whose threads hold one set of tiles between
// them, so there are no threads to choose from.
#pragma once

#include "engine/probes/probe_stop.hpp"

namespace pkdb {

class ProgramStop : public ProbeStop {
 public:
  using ProbeStop::ProbeStop;

  void reread() override;
  std::string announcement() override;
  std::string describe_focus() override;
  std::vector<KernelThread> threads() override;
  std::string survey() override;
  uint64_t active_threads() override;
  void focus_native_debugger() override;
  bool focus_thread(uint32_t number) override;
  bool focus_gpu_thread(const std::vector<int64_t>& block, const std::vector<int64_t>& thread) override;

 private:
  std::string how_to_catch(uint64_t iteration) const override;
  uint64_t programs() const { return debug_launch_.iterations().count().value_or(0); }
};

// A ProbeStop or a ProgramStop, as the launch has it.
std::unique_ptr<KernelStop> stop_at_probe(SharedState& shared, DebugLaunch& launch, OpenStop open,
                                          Arrival arrival);

}  // namespace pkdb
