// A stop in an ordinary kernel. It has no probes, so there are stacks and the launch's arguments, but no
// other variables and no stepping.
#pragma once

#include "engine/diagnosis/diagnosis.hpp"

namespace pkdb {

class NativeStop : public KernelStop {
 public:
  NativeStop(SharedState& shared, TargetLink& link, Diagnosis diagnosis);

  std::string announcement() override { return diagnosis(); }
  std::string diagnosis() override;
  std::string describe_focus() override;
  std::vector<KernelThread> threads() override;
  std::string survey() override;
  uint64_t active_threads() override;
  void focus_native_debugger() override;
  bool focus_thread(uint32_t number) override;
  bool focus_gpu_thread(const std::vector<int64_t>& block, const std::vector<int64_t>& thread) override;
  bool focus_iteration(const std::vector<int64_t>& index) override;
  // Only refuses what cannot be done: the target knows what else must be let go of.
  void resume(Motion motion, int line) override;

 private:
  const StackGroup* group_of(uint64_t thread) const;
  void focus_on(const StackGroup& group, uint64_t thread);
  std::vector<Frame> stack_of(const StackGroup& group) const;
  Variables unrecorded_locals(const Frame& frame, const Variables& known) const;
  [[noreturn]] void refuse(const char* what) const;

  SharedState& shared_;
  TargetLink& link_;
  Diagnosis diagnosis_;
  const StackGroup* group_ = nullptr;
  uint64_t focus_ = 0;
};

}  // namespace pkdb
