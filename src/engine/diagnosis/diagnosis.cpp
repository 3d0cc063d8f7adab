#include "engine/diagnosis/diagnosis.hpp"

#include <fmt/ranges.h>

namespace pkdb {

uint64_t GpuKernel::number(const Extent& block_index, const Extent& thread_index) const {
  return number_in(grid, block_index) * block_size() + number_in(block, thread_index);
}

std::string GpuKernel::block_of(uint64_t thread) const {
  return fmt::format("({})", fmt::join(coordinates_in(grid, thread / block_size()), ","));
}

std::string GpuKernel::describe(uint64_t thread) const {
  return fmt::format("block {}, thread ({})", block_of(thread),
                     fmt::join(coordinates_in(block, thread % block_size()), ","));
}

native::GpuThread GpuKernel::thread_at(uint64_t thread) const {
  return {id, coordinates_in(grid, thread / block_size()), coordinates_in(block, thread % block_size())};
}

RecordedLaunch unrecorded_launch(const std::string& kernel, const std::string& space) {
  return {.kernel = kernel, .device = Device::kCpu, .space = space};
}

RecordedLaunch unrecorded_gpu_launch(const std::string& kernel,
                                     const std::vector<launches::HostFrame>& python_stack) {
  return {.kernel = kernel, .device = Device::kCuda, .space = "CUDA", .host = python_stack};
}

Diagnosis unlocated_fault(const RecordedLaunch& launch, const std::string& reason, const std::string& why) {
  const StackGroup group{.frames = {{.function = launch.kernel}}, .launch = launch};
  return {.kind = StopCause::kFault,
          .reason = reason,
          .groups = {group},
          .remarks = {"the line is not known: " + why}};
}

Diagnosis unlocated_hang(const RecordedLaunch& launch, const std::string& why) {
  const StackGroup group{.label = "The launch that has not returned",
                         .frames = {{launch.kernel, launch.file, launch.line}},
                         .launch = launch};
  return {.groups = {group},
          .remarks = {"the line is not known, so the kernel's definition is shown: " + why}};
}

}  // namespace pkdb
