#include "support/launched_task.hpp"

#include <array>
#include <cstdlib>

#include "support/text.hpp"

namespace pkdb {
namespace {

struct RankVariables {
  LaunchedTask::Launcher launcher;
  const char* present;
  const char* rank;
  const char* size;
};

// Launchers nest, torchrun under srun for one, and the innermost knows best.
constexpr std::array<RankVariables, 6> kRankVariables = {{
    {LaunchedTask::Launcher::kTorchrun, "TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE"},
    {LaunchedTask::Launcher::kMpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {LaunchedTask::Launcher::kMpi, "PMI_RANK", "PMI_RANK", "PMI_SIZE"},
    {LaunchedTask::Launcher::kSlurm, "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
    {LaunchedTask::Launcher::kUnknown, "RANK", "RANK", "WORLD_SIZE"},
    {LaunchedTask::Launcher::kUnknown, "SLURM_PROCID", "SLURM_PROCID", "SLURM_NTASKS"},
}};

std::optional<int64_t> number_in_environment(const char* name) {
  const char* const text = std::getenv(name);
  const std::optional<int64_t> number = text != nullptr ? parse_integer(text) : std::nullopt;
  return number && *number >= 0 ? number : std::nullopt;
}

}  // namespace

std::optional<LaunchedTask> launched_task() {
  for (const RankVariables& names : kRankVariables) {
    if (std::getenv(names.present) == nullptr) continue;
    LaunchedTask task{names.launcher, number_in_environment(names.rank), number_in_environment(names.size)};
    if (names.launcher == LaunchedTask::Launcher::kTorchrun)
      task.local_size = number_in_environment("LOCAL_WORLD_SIZE");
    task.runs_several_programs = number_in_environment("OMPI_NUM_APP_CTX").value_or(1) > 1;
    return task;
  }
  return std::nullopt;
}

}  // namespace pkdb
