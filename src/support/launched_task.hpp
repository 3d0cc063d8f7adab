// What mpirun, srun and torchrun tell a process about its place in the job.
#pragma once

#include <cstdint>
#include <optional>

namespace pkdb {

struct LaunchedTask {
  // kUnknown: only variables that a mere allocation, or the user, may have set.
  enum class Launcher { kTorchrun, kMpi, kSlurm, kUnknown };

  Launcher launcher = Launcher::kUnknown;
  std::optional<int64_t> rank;
  std::optional<int64_t> size;
  std::optional<int64_t> local_size;  // from torchrun only
  bool runs_several_programs = false;
};

// From this process's environment. None if that names no rank.
std::optional<LaunchedTask> launched_task();

}  // namespace pkdb
