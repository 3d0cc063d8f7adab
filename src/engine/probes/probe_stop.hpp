// A stop at a probe, where every variable is known.
//
// Steps go by Python statements, as pdb's do, except that they pass over a helper's `--Call--` and
// `--Return--`. The end of the iteration is always shown, because it is the last chance to see its variables;
// a step from there ends in the code that made the launch.
#pragma once

#include "engine/kernel_stop.hpp"
#include "engine/probes/debug_launch.hpp"
#include "engine/probes/gpu_grid.hpp"

namespace pkdb {

class ProbeStop : public KernelStop {
 public:
  ProbeStop(SharedState& shared, DebugLaunch& launch, OpenStop open, Arrival arrival);

  void reread() override;
  bool has_stepped_to_return() const override;
  std::string announcement() override;
  std::string diagnosis() override;
  std::string describe_focus() override;
  std::optional<agent::RunningModule> running_module() const override {
    return debug_launch_.running_module();
  }
  std::vector<KernelThread> threads() override;
  std::string survey() override;
  uint64_t active_threads() override;
  void focus_native_debugger() override;
  bool focus_thread(uint32_t number) override;
  bool focus_gpu_thread(const std::vector<int64_t>& block, const std::vector<int64_t>& thread) override;
  bool focus_iteration(const std::vector<int64_t>& index) override;
  void resume(Motion motion, int line) override;
  bool is_in_past() const override { return debug_launch_.timeline().is_in_past(); }
  std::optional<std::string> travel(Travel travel) override;
  bool lacks_probes_for(Motion motion) const override;
  bool resume_after_repeat() override;

 protected:
  const probe::Member& member() const { return open_.members[member_]; }
  bool on_device() const { return debug_launch_.device() != Device::kCpu; }
  bool focus_is_news() const;
  void show_member(uint32_t member, bool hides_return);
  void show_frames(std::vector<Frame> frames, bool hides_return);
  void switch_member(uint32_t member);
  std::vector<Frame> frames_of(uint32_t member) const;
  std::vector<uint16_t> group_standing();
  std::string describe_standing(uint16_t where) const;
  std::string describe_return();
  virtual std::string how_to_catch(uint64_t iteration) const;
  std::vector<int64_t> whole_index(std::vector<int64_t> index) const;
  bool seek(Focus focus);
  void go(NextStop next_stop);

  // probe_stop_past.cpp
  Moment record_present(uint64_t most_bytes);
  // `has_moved` is false where the focus has only been switched.
  void note_arrival(bool has_moved);
  // Call before the focus moves in any way.
  void note_edits();
  void leave_past();
  void show_moment(size_t moment);
  std::string describe_place();
  // None if the launch must be repeated first.
  std::optional<std::string> look_back(const Travel& travel);
  std::string finish_travel();

  SharedState& shared_;
  DebugLaunch& debug_launch_;
  OpenStop open_;
  Arrival arrival_;
  GpuGrid grid_;
  uint32_t member_ = 0;
  size_t kernel_depth_ = 0;      // how many of the frames are this iteration's
  std::optional<Frame> hidden_;  // after `finish`: the helper that has returned
  std::vector<Frame> callers_;
};

}  // namespace pkdb
