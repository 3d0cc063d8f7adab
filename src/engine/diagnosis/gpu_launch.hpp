// Which entry of the launch ring a running kernel came from.
//
// Launches are asynchronous, so the newest of a kernel may be queued far behind the one that is running. They
// are told apart by their code, their grid, and the parameters that the GPU is holding.
#pragma once

#include "engine/diagnosis/gpu_code.hpp"

namespace pkdb {

// Where none matches, an unrecorded launch with Python's present stack. `thread` is any that is running.
RecordedLaunch find_gpu_launch(TargetLink& link, const GpuClues& clues, const GpuFunction& function,
                               const GpuKernel* kernel, uint64_t thread, const debuginfo::Stack& stack,
                               std::vector<std::string>& remarks);

}  // namespace pkdb
