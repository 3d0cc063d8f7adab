#include "machine.hpp"

#include <cstring>
#include <list>
#include <utility>

namespace {

constexpr size_t kStackBytes = 96 << 10;
constexpr size_t kResidentBlocks = 2;
constexpr int kTurnsOfAWarp = 400;

uint32_t size_of(const Extent& extent) {
  return extent[0] * extent[1] * extent[2];
}

Extent coordinates(const Extent& extent, uint64_t number) {
  return {static_cast<uint32_t>(number % extent[0]), static_cast<uint32_t>(number / extent[0] % extent[1]),
          static_cast<uint32_t>(number / extent[0] / extent[1])};
}

uint64_t special(const Lane& lane, const std::string& name) {
  const Block& block = *lane.block;
  const Launch& launch = *block.launch;
  const std::string_view base = std::string_view(name).substr(0, name.find('.'));
  const int axis = name.back() - 'x';
  switch (hash_of(base)) {
    case "%tid"_m:
      return coordinates(launch.block, lane.thread)[axis];
    case "%ntid"_m:
      return launch.block[axis];
    case "%ctaid"_m:
      return block.index[axis];
    case "%nctaid"_m:
      return launch.grid[axis];
    case "%laneid"_m:
      return lane.id();
    case "%total_smem_size"_m:
      return kSharedBytes / 2;
    case "%warpid"_m:
      return lane.thread / 32;
    case "%cluster_ctarank"_m:
      return block.rank;
    case "%cluster_nctarank"_m:
      return size_of(launch.cluster);
    case "%cluster_ctaid"_m:
      return block.index[axis] % launch.cluster[axis];
    case "%cluster_nctaid"_m:
      return launch.cluster[axis];
    case "%clusterid"_m:
      return block.index[axis] / launch.cluster[axis];
    case "%nclusterid"_m:
      return launch.grid[axis] / launch.cluster[axis];
    default:
      give_up(name + " is not simulated");
  }
}

// Runs the lanes that are furthest behind, up to the next place where that may change. False if none can run.
bool take_turn(Warp& warp) {
  const Lane* first = nullptr;
  for (const Lane& lane : warp.lanes) {
    if (lane.calls.empty() || lane.asleep) continue;
    const bool deeper = first == nullptr || lane.calls.size() > first->calls.size();
    if (deeper || (lane.calls.size() == first->calls.size() && lane.next < first->next)) first = &lane;
  }
  if (first == nullptr) return false;
  Lane* group[32];
  size_t count = 0;
  warp.active = 0;
  for (Lane& lane : warp.lanes) {
    if (lane.calls.size() != first->calls.size() || lane.asleep || lane.next != first->next) continue;
    if (lane.calls.back().from != first->calls.back().from) continue;
    group[count++] = &lane;
    warp.active |= 1U << lane.id();
  }
  for (bool straight = true; straight;) {
    const Instruction& instruction = *group[0]->next;
    if (instruction.run == nullptr) give_up(instruction.text + " is not simulated");
    for (size_t i = 0; i < count; ++i) {
      Lane& lane = *group[i];
      ++lane.next;
      if (instruction.guard.kind == Operand::kNone || lane.get(instruction.guard) != 0)
        instruction.run(lane, instruction);
      straight = straight && lane.next == &instruction + 1 && !lane.asleep;
    }
    straight = straight && !group[0]->next->is_label;
  }
  return true;
}

struct Resident {
  Cluster cluster;
  std::deque<Block> blocks;
};

void start_block(Block& block) {
  const Launch& launch = *block.launch;
  block.live_threads = size_of(launch.block);
  for (uint32_t thread = 0; thread < block.live_threads; ++thread) {
    if (thread % 32 == 0) block.warps.emplace_back();
    Lane& lane = block.warps.back().lanes[thread % 32];
    lane.warp = &block.warps.back();
    lane.block = &block;
    lane.thread = thread;
    lane.stack.reset(new uint8_t[kStackBytes]);
    lane.enter(*launch.kernel, nullptr);
    void** argument = launch.arguments;
    for (const Parameter& each : launch.kernel->parameters)
      std::memcpy(lane.calls[0].frame + each.offset, *argument++, each.bytes);
  }
}

void start_cluster(const Launch& launch, uint64_t number, Resident& resident) {
  Extent clusters;
  for (int axis = 0; axis < 3; ++axis) clusters[axis] = launch.grid[axis] / launch.cluster[axis];
  for (uint32_t rank = 0; rank < size_of(launch.cluster); ++rank) {
    Extent index = coordinates(launch.cluster, rank);
    for (int axis = 0; axis < 3; ++axis)
      index[axis] += coordinates(clusters, number)[axis] * launch.cluster[axis];
    Block& block = resident.blocks.emplace_back(Block{&launch, &resident.cluster, index});
    block.rank = rank;
    block.shared.reset(new uint8_t[kSharedBytes]());
    resident.cluster.blocks.push_back(&block);
    start_block(block);
  }
}

// False once all its threads have exited.
bool run_round(Resident& resident) {
  bool live = false;
  for (Block& block : resident.blocks) {
    for (Warp& warp : block.warps) {
      for (Lane& lane : warp.lanes) lane.asleep = false;
      for (int turn = 0; turn < kTurnsOfAWarp && take_turn(warp);) ++turn;
    }
    live = live || block.live_threads != 0;
  }
  return live;
}

}  // namespace

uint64_t Lane::get_other(const Operand& operand) const {
  switch (operand.kind) {
    case Operand::kConstant:
      return operand.value;
    case Operand::kInFrame:
      return reinterpret_cast<uint64_t>(calls.back().frame + operand.value);
    // As on the device, a block's own shared addresses hold its rank in the cluster.
    case Operand::kSharedVariable:
      return block->rank << 24 | operand.value;
    case Operand::kSpecial:
      return special(*this, operand.name);
    default:
      give_up("the operand " + operand.name + " of " + next[-1].text + " is not simulated");
  }
}

void Lane::enter(const Function& function, const Instruction* from) {
  if (function.code.empty()) give_up("a function that is called has no code in the module");
  uint8_t* const frame =
      calls.empty() ? stack.get() : calls.back().frame + calls.back().function->frame_bytes;
  if (frame + function.frame_bytes > stack.get() + kStackBytes) give_up("a thread's stack is full");
  calls.push_back({&function, from, std::vector<uint64_t>(function.registers), frame});
  registers = calls.back().registers.data();
  next = function.code.data();
}

void Lane::leave() {
  const Instruction* const from = calls.back().from;
  calls.pop_back();
  next = from != nullptr ? from + 1 : nullptr;
  if (from != nullptr) registers = calls.back().registers.data();
  if (from == nullptr) --block->live_threads;
}

uint8_t* Lane::shared_at(uint64_t address) const {
  return block->cluster->blocks.at(address >> 24 & 0xFF)->shared.get() + (address & 0xFFFFFF);
}

uint8_t* Lane::memory_at(const Operand& operand, bool shared) const {
  const uint64_t address = get(operand) + operand.offset;
  return shared || address >> 32 == kSharedWindow >> 32 ? shared_at(address)
                                                        : reinterpret_cast<uint8_t*>(address);
}

void together(Lane& lane, uint32_t mask, Collective work) {
  if (std::exchange(lane.served, false)) return;
  lane.waiting = true;
  lane.retry();
  uint32_t present = 0;
  for (uint32_t id = 0; id < 32; ++id) {
    const Lane& each = lane.warp->lanes[id];
    if ((mask >> id & 1) == 0 || each.calls.empty()) continue;
    if (!each.waiting || each.next->text != lane.next->text) return;
    present |= 1U << id;
  }
  work(*lane.warp, present);
  for (uint32_t id = 0; id < 32; ++id) {
    Lane& each = lane.warp->lanes[id];
    if ((present >> id & 1) == 0) continue;
    each.waiting = each.asleep = false;
    each.served = true;
  }
}

void run_launch(const Launch& launch) {
  std::list<Resident> residents;
  const uint64_t clusters = size_of(launch.grid) / size_of(launch.cluster);
  for (uint64_t started = 0; started < clusters || !residents.empty();) {
    while (started < clusters && residents.size() * size_of(launch.cluster) < kResidentBlocks)
      start_cluster(launch, started++, residents.emplace_back());
    residents.remove_if([](Resident& each) { return !run_round(each); });
  }
}
