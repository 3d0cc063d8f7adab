// Says what groups of warps are waiting for.
#pragma once

#include "engine/diagnosis/gpu_code.hpp"

namespace pkdb {

// Warps with one stack, while a diagnosis is made.
struct WarpGroup {
  StackGroup group;
  debuginfo::Stack stack;
  std::optional<debuginfo::Wait> wait;
  std::vector<ThreadRun> waiting;  // the members that are at `wait`
  bool is_idle = false;            // `wait` is where a warp-specialised kernel keeps warps that have no work
  int architecture = 0;
  size_t count = 0;                  // of warps
  std::optional<uint64_t> example;   // the thread whose wait is described, if a cluster's peers could end it
  std::optional<uint64_t> mbarrier;  // the shared address of the one that it waits on
  int64_t bytes_outstanding = 0;     // there
};

// "4 warps in 1 block". Also counts them, and sorts the group's members.
void label_warps(WarpGroup& warps);

// Adds the notes and facts to each of one kernel's groups.
void explain_waits(TargetLink& link, std::vector<WarpGroup>& groups);

}  // namespace pkdb
