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
  int architecture = 0;
  std::optional<uint64_t> example;  // the thread whose wait is described, if a cluster's peers could end it
};

// "4 warps in 1 block". Also sorts the group's members.
void label_warps(StackGroup& group);

// Adds the notes and facts to each of one kernel's groups.
void explain_waits(TargetLink& link, std::vector<WarpGroup>& groups);

}  // namespace pkdb
