// The warps of a stopped CUDA device or a core, grouped by their source stacks.
#pragma once

#include "engine/diagnosis/diagnosis.hpp"

namespace pkdb {

// Where the GPU's state comes from.
struct GpuOrigin {
  int process = 0;
  std::string core;
  bool has_agent = false;
  bool fault_reported = false;                    // the driver has said that there is one
  bool launches_block = false;                    // as with CUDA_LAUNCH_BLOCKING=1
  std::vector<launches::HostFrame> python_stack;  // taken before the program was frozen
  std::string first_kernel;                       // the `launch_id` to put first, where several are running
};

// For a program of pkdb's that is about to be frozen.
GpuOrigin origin_in_program(TargetLink& link);

// The launch that has faulted, as far as it is known without the GPU's state.
RecordedLaunch launch_in_progress(TargetLink& link, const GpuOrigin& origin, const std::string& kernel);

// cuda-gdb must hold the program, or the core. None if no kernel is running and none has faulted.
std::optional<Diagnosis> diagnose_gpu(SharedState& shared, TargetLink& link, const GpuOrigin& origin);

}  // namespace pkdb
