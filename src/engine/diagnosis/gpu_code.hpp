// From a GPU address to its source stack.
//
// cuda-gdb keeps a copy of every loaded module, whoever compiled it, and says which one holds an address.
// That copy has the line table; a Triton kernel's inlined calls also need the PTX, which lies beside the
// cubin that a launch recorded, or in Triton's cache. Each step that fails costs some detail and leaves a
// remark: at the least there is the one frame that cuda-gdb itself shows.
#pragma once

#include <list>

#include "debuginfo/cubin.hpp"
#include "debuginfo/waits.hpp"
#include "engine/diagnosis/gpu_diagnosis.hpp"

namespace pkdb {

// What is known besides the GPU's own state.
struct GpuClues : GpuOrigin {
  std::vector<RecordedLaunch> launches;  // the ring, newest first
  std::string folder;                    // where else sources and PTX may be
};

struct GpuFunction {
  std::string symbol;
  std::string name;
  uint64_t start = 0;
  std::optional<debuginfo::Cubin> cubin;
  std::vector<std::string> libraries;  // those of the ring that hold this code

  uint64_t size() const;
  bool is_kernel() const;
};

class GpuCode {
 public:
  GpuCode(TargetLink& link, const GpuClues& clues) : link_(link), clues_(clues) {}

  // Null if cuda-gdb knows of no function there.
  const GpuFunction* function_at(uint64_t address);
  // The user's frames, innermost first. Never empty.
  debuginfo::Stack stack_at(uint64_t address);
  std::optional<debuginfo::Wait> wait_at(uint64_t address);
  bool is_trap_at(uint64_t address);
  // Whether the address may be in a function that was called, rather than inlined.
  bool has_callers(uint64_t address);

  const std::vector<std::string>& remarks() const { return remarks_; }

 private:
  const native::Code& locate(uint64_t address);
  void find_cubin(GpuFunction& function, const native::Code& place);
  void find_launched_copy(GpuFunction& function);

  TargetLink& link_;
  const GpuClues& clues_;
  std::list<GpuFunction> functions_;
  std::map<uint64_t, native::Code> located_;
  std::vector<std::string> remarks_;
};

}  // namespace pkdb
