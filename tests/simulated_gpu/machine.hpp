// The threads of a launch.
//
// The lanes of a warp that stand at one instruction run it together, and the group that is furthest behind
// goes first, so that a warp comes together again after a branch. Lanes that sleep or wait let the others
// run. A few blocks are resident at a time. Everything is on the calling thread, so memory is always
// coherent.
#pragma once

#include <array>
#include <memory>

#include "ptx.hpp"

using Extent = std::array<uint32_t, 3>;

constexpr uint64_t kSharedBytes = 0x80000;  // of each block

struct Launch {
  const Function* kernel;
  Extent grid, block, cluster;
  void** arguments;
};

struct Barrier {
  uint32_t arrived = 0;
  uint32_t generation = 0;
  bool any = false, was_any = false;
};

struct Block;
struct Cluster {
  std::vector<Block*> blocks;
  Barrier barrier;
};

struct Warp;
struct Block {
  const Launch* launch;
  Cluster* cluster;
  Extent index;
  uint32_t rank;
  uint32_t live_threads = 0;
  std::unique_ptr<uint8_t[]> shared;
  std::array<Barrier, 16> barriers;
  std::deque<Warp> warps;
};

struct Call {
  const Function* function;
  const Instruction* from;
  std::vector<uint64_t> registers;
  uint8_t* frame;
};

struct Lane {
  Warp* warp = nullptr;
  Block* block = nullptr;
  uint32_t thread = 0;
  std::vector<Call> calls;  // empty once it has exited
  const Instruction* next = nullptr;
  uint64_t* registers = nullptr;
  std::unique_ptr<uint8_t[]> stack;
  bool asleep = false;   // until the next round
  bool waiting = false;  // it has arrived at the barrier or collective that it stands at
  bool served = false;
  uint32_t generation = 0, cluster_generation = 0;

  uint32_t id() const { return thread % 32; }
  uint64_t get(const Operand& operand) const {
    return operand.kind == Operand::kRegister ? registers[operand.value] ^ operand.negated
                                              : get_other(operand);
  }
  void set(const Operand& operand, uint64_t value) const {
    if (operand.kind == Operand::kRegister) registers[operand.value] = value;
  }
  // Has the instruction tried again in the next round.
  void retry() {
    --next;
    asleep = true;
  }
  void enter(const Function& function, const Instruction* from);
  void leave();
  // As on the device, every block sees shared memory at the same generic addresses.
  static constexpr uint64_t kSharedWindow = uint64_t{0x5100} << 32;
  uint8_t* shared_at(uint64_t address) const;
  uint8_t* memory_at(const Operand& operand, bool shared) const;

 private:
  uint64_t get_other(const Operand& operand) const;
};

struct Warp {
  std::array<Lane, 32> lanes;
  uint32_t active = 0;
};

// Waits until every live lane of `mask` is at such an instruction. Then `work` is called once, for them all.
using Collective = void (*)(Warp& warp, uint32_t mask);
void together(Lane& lane, uint32_t mask, Collective work);
// In `work`: the instruction that a lane waits at.
inline const Instruction& waited_at(const Lane& lane) {
  return *lane.next;
}

#define EACH_LANE                                           \
  for (uint32_t id = 0; id < 32; ++id)                      \
    if (Lane& lane = warp.lanes[id]; (mask >> id & 1) != 0) \
      if (const Instruction& i = waited_at(lane); true)

void run_launch(const Launch& launch);
