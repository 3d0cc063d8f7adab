// What the native debugger finds in an ordinary kernel that hangs or has faulted.
#pragma once

#include "engine/kernel_stop.hpp"

namespace pkdb {

using launches::RecordedLaunch;

// A kernel that is running on a GPU. Its threads are numbered through the whole grid, block by block.
struct GpuKernel {
  uint64_t id = 0;  // the native debugger's
  Extent grid = {1, 1, 1};
  Extent block = {1, 1, 1};

  uint64_t block_size() const { return volume(block); }
  uint64_t number(const Extent& block_index, const Extent& thread_index) const;
  // "(11,0,0)"
  std::string block_of(uint64_t thread) const;
  // "block (11,0,0), thread (32,0,0)"
  std::string describe(uint64_t thread) const;
  native::GpuThread thread_at(uint64_t thread) const;
};

struct ThreadRun {
  uint64_t first = 0;
  uint64_t count = 0;
};

// Threads that stand at the same place.
struct StackGroup {
  std::string label;               // "2 threads"
  std::vector<ThreadRun> members;  // on a GPU, empty for a warp that has exited since it faulted
  std::vector<Frame> frames;       // the kernel's, innermost first, without scopes
  std::vector<std::string> notes;  // what they wait for
  RecordedLaunch launch;           // see unrecorded_launch
  GpuKernel kernel;
  Json facts = Json::object();  // the label and the notes as data, for --report
};

// See advice.hpp.
struct Advice {
  std::string purpose;  // "To stop at the bad index"
  std::string command;
  bool is_for_prompt = false;  // else for the shell
};

struct Diagnosis {
  StopCause kind = StopCause::kHang;  // or kFault, or kIdle
  std::string reason;                 // of a fault; for kIdle, the whole headline
  // Never empty. The one to look at first comes first; at a fault it is the thread that faulted.
  std::vector<StackGroup> groups;
  std::vector<std::string> remarks;   // what is missing or uncertain
  std::vector<int64_t> host_threads;  // on a CPU, the native id of each thread number

  // Of a fault.
  bool may_be_bad_index = true;
  bool is_only_suspected = false;  // the first group's launch
  bool launches_block = false;     // so Python still stands at the launch
  std::optional<Advice> advice;
};

// Stands in for the ring's entry where a launch has none.
RecordedLaunch unrecorded_launch(const std::string& kernel, const std::string& space);
RecordedLaunch unrecorded_gpu_launch(const std::string& kernel,
                                     const std::vector<launches::HostFrame>& python_stack);
inline constexpr const char* kUnknownKernel = "<unknown kernel>";

// A fault that the native debugger could not be asked about, and `why`.
Diagnosis unlocated_fault(const RecordedLaunch& launch, const std::string& reason, const std::string& why);
// The same for a CPU launch that has not returned. Its frame is at the kernel's definition.
Diagnosis unlocated_hang(const RecordedLaunch& launch, const std::string& why);

}  // namespace pkdb
