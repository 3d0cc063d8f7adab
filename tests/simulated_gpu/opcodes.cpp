// The instructions for memory, control and cooperation. An asynchronous copy is complete as soon as it is
// issued.
#include <cstring>
#include <thread>
#include <utility>

#include "tiles.hpp"

namespace {

uint8_t* memory(const Lane& lane, const Instruction& i, size_t operand) {
  return lane.memory_at(i[operand], i.has("shared"_m));
}

size_t bytes_of(const Type& type) {
  return type.bits * type.count / 8;
}

uint64_t read(const uint8_t* at, const Type& type) {
  uint64_t bits = 0;
  std::memcpy(&bits, at, bytes_of(type));
  return fitted(bits, type);
}

void write(uint8_t* at, const Type& type, uint64_t bits) {
  std::memcpy(at, &bits, bytes_of(type));
}

// --- mbarriers. The word is as a debugger reads it on sm_90, where each count is negated. ---

struct Mbarrier {
  uint64_t : 1;
  int64_t expected : 20;
  int64_t bytes : 21;
  uint64_t : 1;
  int64_t pending : 20;
  uint64_t phase : 1;

  void change(uint64_t arrivals, int64_t more_bytes) {
    pending += static_cast<int64_t>(arrivals);
    bytes -= more_bytes;
    if (pending != 0 || bytes != 0) return;
    phase ^= 1;
    pending = expected;
  }
};

Mbarrier& mbarrier_at(const Lane& lane, const Instruction& i, size_t operand) {
  return *reinterpret_cast<Mbarrier*>(memory(lane, i, operand));
}

void mbarrier(Lane& lane, const Instruction& i) {
  const auto number = [&](size_t at) { return static_cast<uint32_t>(lane.get(i[at])); };
  switch (i.modifiers[0]) {
    case "init"_m:
      mbarrier_at(lane, i, 0) = {-int64_t{number(1)}, 0, -int64_t{number(1)}, 0};
      return;
    case "inval"_m:
      return;
    case "expect_tx"_m:
      return mbarrier_at(lane, i, 0).change(0, number(1));
    case "arrive"_m:
      if (i.has("expect_tx"_m)) return mbarrier_at(lane, i, 1).change(1, number(2));
      return mbarrier_at(lane, i, 1).change(i.operands.size() > 2 ? number(2) : 1, 0);
    default:
      if (!i.has("parity"_m)) give_up(i.text + " is not simulated");
      lane.asleep = mbarrier_at(lane, i, 1).phase == (number(2) & 1);
      lane.set(i[0], !lane.asleep);
  }
}

// --- Memory ---

void load(Lane& lane, const Instruction& i) {
  const uint8_t* at = memory(lane, i, 1);
  lane.set(i[0], i[0].items.empty() ? read(at, i.type()) : 0);
  for (const Operand& each : i[0].items)
    lane.set(each, read(std::exchange(at, at + bytes_of(i.type())), i.type()));
}

void store(Lane& lane, const Instruction& i) {
  uint8_t* const start = memory(lane, i, 0);
  const size_t count = std::max<size_t>(i[1].items.size(), 1), size = bytes_of(i.type());
  for (size_t at = 0; at < count; ++at)
    write(start + at * size, i.type(), lane.get(i[1].items.empty() ? i[1] : i[1].items[at]));
  if (i.has("async"_m)) mbarrier_at(lane, i, 2).change(0, -static_cast<int64_t>(count * size));
}

uint64_t combined(uint64_t old, uint64_t given, const Instruction& i) {
  const Type& type = i.type();
  const bool less = is_float(type)     ? to_real(given, type) < to_real(old, type)
                    : type.kind == 's' ? static_cast<int64_t>(given) < static_cast<int64_t>(old)
                                       : given < old;
  if (i.has("add"_m))
    return is_float(type) ? from_real(to_real(old, type) + to_real(given, type), type) : old + given;
  if (i.has("min"_m) || i.has("max"_m)) return less == i.has("min"_m) ? given : old;
  if (i.has("exch"_m)) return given;
  return i.has("or"_m) ? old | given : i.has("and"_m) ? old & given : old ^ given;
}

void atomic(Lane& lane, const Instruction& i) {
  const size_t first = i.text[0] == 'a' ? 1 : 0;  // `red` has no result
  uint8_t* const at = memory(lane, i, first);
  const uint64_t old = read(at, i.type()), given = fitted(lane.get(i[first + 1]), i.type());
  write(at, i.type(), !i.has("cas"_m) ? combined(old, given, i) : old == given ? lane.get(i[3]) : old);
  if (first == 1) lane.set(i[0], old);
}

void copy(Lane& lane, const Instruction& i) {
  if (i.operands.size() < 2) return;  // commit_group and wait_group
  if (i.has("tensor"_m)) {
    if (const int64_t bytes = copy_tensor(lane, i)) mbarrier_at(lane, i, 2).change(0, -bytes);
    return;
  }
  if (i.has("bulk"_m)) give_up(i.text + " is not simulated");
  uint8_t* const to = lane.memory_at(i[0], true);
  std::memset(to, 0, lane.get(i[2]));
  std::memcpy(to, lane.memory_at(i[1], false),
              static_cast<uint32_t>(lane.get(i[i.operands.size() > 3 ? 3 : 2])));
}

void convert_address(Lane& lane, const Instruction& i) {
  uint64_t address = lane.get(i[1]) + i[1].offset;
  // A parameter's address may have been through a 32-bit register.
  const auto frame = reinterpret_cast<uint64_t>(lane.calls[0].frame);
  if (i.has("param"_m)) address = frame + static_cast<uint32_t>(address - frame);
  if (i.has("shared"_m)) address = static_cast<uint32_t>(address) | (i.has("to"_m) ? 0 : Lane::kSharedWindow);
  lane.set(i[0], address);
}

void map_to_block(Lane& lane, const Instruction& i) {
  const uint64_t address = lane.get(i[1]), rank = lane.get(i[2]) & 0xFF;
  lane.set(i[0], (i.has("shared"_m) ? 0 : Lane::kSharedWindow) | rank << 24 | (address & 0xFFFFFF));
}

// --- Control ---

void call(Lane& lane, const Instruction& i) {
  std::vector<uint64_t> given;
  for (const Operand& each : i.operands.back().items) given.push_back(lane.get(each));
  lane.enter(*i.callee, &i);
  for (size_t at = 0; at < given.size(); ++at) {
    const bool by_address = i.operands.back().items[at].kind == Operand::kInFrame;
    const Parameter& to = i.callee->parameters.at(at);
    std::memcpy(lane.calls.back().frame + to.offset,
                by_address ? reinterpret_cast<void*>(given[at]) : &given[at], to.bytes);
  }
}

void give_back(Lane& lane, const Instruction&) {
  const Parameter result = lane.calls.back().function->result;
  const uint8_t* const frame = lane.calls.back().frame;
  const Instruction* const from = lane.calls.back().from;
  lane.leave();
  if (result.bytes != 0)
    std::memcpy(lane.memory_at((*from)[0].items[0], false), frame + result.offset, result.bytes);
}

// A nap this short is a parked thread's. While the host leaves it waiting, it gives up the processor.
void nap(Lane& lane, const Instruction& i) {
  constexpr uint64_t kParkedNap = 500;
  if (lane.get(i[0]) == kParkedNap) std::this_thread::sleep_for(std::chrono::microseconds(300));
  lane.asleep = true;
}

// --- Cooperation ---

void shuffle(Warp& warp, uint32_t mask) {
  uint64_t values[32] = {};
  EACH_LANE values[id] = lane.get(i[1]);
  EACH_LANE {
    const int own = static_cast<int>(id), b = static_cast<int>(lane.get(i[2]) & 31);
    const int segment = static_cast<int>(lane.get(i[3]) >> 8 & 31);
    const int limit = (own & segment) | (static_cast<int>(lane.get(i[3])) & 31 & ~segment);
    const int from = i.has("up"_m)     ? own - b
                     : i.has("down"_m) ? own + b
                     : i.has("bfly"_m) ? own ^ b
                                       : (own & segment) | (b & ~segment);
    const bool inside = i.has("up"_m) ? from >= limit : from <= limit;
    lane.set(i[0].items.empty() ? i[0] : i[0].items[0], values[inside ? from : own]);
    if (!i[0].items.empty()) lane.set(i[0].items[1], inside);
  }
}

void vote(Warp& warp, uint32_t mask) {
  uint32_t ballot = 0;
  EACH_LANE ballot |= (lane.get(i[1]) != 0 ? 1U : 0U) << id;
  EACH_LANE lane.set(i[0], i.has("ballot"_m) ? ballot : i.has("any"_m) ? ballot != 0 : ballot == mask);
}

void reduce(Warp& warp, uint32_t mask) {
  uint64_t total = 0;
  EACH_LANE {
    const uint64_t value = fitted(lane.get(i[1]), i.type());
    total = id == static_cast<uint32_t>(std::countr_zero(mask)) ? value : combined(total, value, i);
  }
  EACH_LANE lane.set(i[0], total);
}

void elect(Warp& warp, uint32_t mask) {
  const auto first = static_cast<uint32_t>(std::countr_zero(mask));
  EACH_LANE {
    lane.set(i[0].items[0], first);
    lane.set(i[0].items[1], id == first);
  }
}

template <Collective work>
void by_mask(Lane& lane, const Instruction& i) {
  together(lane, static_cast<uint32_t>(lane.get(i.operands.back())), work);
}

void release_if_complete(Barrier& barrier, uint32_t expected) {
  if (barrier.arrived == 0 || barrier.arrived < expected) return;
  barrier = {0, barrier.generation + 1, false, barrier.any};
}

void cluster_barrier(Lane& lane, const Instruction& i) {
  Barrier& barrier = lane.block->cluster->barrier;
  if (i.has("arrive"_m)) {
    lane.cluster_generation = barrier.generation;
    ++barrier.arrived;
  }
  uint32_t expected = 0;
  for (const Block* each : lane.block->cluster->blocks) expected += each->live_threads;
  release_if_complete(barrier, expected);
  if (i.has("wait"_m) && barrier.generation == lane.cluster_generation) lane.retry();
}

void nothing(Warp&, uint32_t) {}

void barrier(Lane& lane, const Instruction& i) {
  if (i.has("warp"_m)) return by_mask<nothing>(lane, i);
  if (i.has("cluster"_m)) return cluster_barrier(lane, i);
  const size_t first = i.has("red"_m) ? 1 : 0;
  if (first == 1 && !i.has("or"_m)) give_up(i.text + " is not simulated");
  Barrier& barrier = lane.block->barriers.at(lane.get(i[first]));
  if (!std::exchange(lane.waiting, true)) {
    lane.generation = barrier.generation;
    ++barrier.arrived;
    barrier.any = barrier.any || (first == 1 && lane.get(i.operands.back()) != 0);
  }
  release_if_complete(barrier,
                      i.operands.size() > 1 + 2 * first ? lane.get(i[first + 1]) : lane.block->live_threads);
  if (barrier.generation == lane.generation && !i.has("arrive"_m)) return lane.retry();
  lane.waiting = false;
  if (first == 1) lane.set(i[0], barrier.was_any);
}

void ignore(Lane&, const Instruction&) {}

}  // namespace

Table other_opcodes() {
  return {
      {"ld", load},
      {"st", store},
      {"atom", atomic},
      {"red", atomic},
      {"cp", copy},
      {"cvta", convert_address},
      {"mapa", map_to_block},
      {"isspacep",
       [](Lane& lane, const Instruction& i) {
         lane.set(i[0], lane.get(i[1]) >> 24 == (Lane::kSharedWindow >> 24 | lane.block->rank));
       }},
      {"bra",
       [](Lane& lane, const Instruction& i) { lane.next = &lane.calls.back().function->code[i.target]; }},
      {"brx",
       [](Lane& lane, const Instruction& i) {
         lane.next = &lane.calls.back().function->code[i[1].items.at(lane.get(i[0])).value];
       }},
      {"call", call},
      {"ret", give_back},
      {"exit",
       [](Lane& lane, const Instruction&) {
         while (!lane.calls.empty()) lane.leave();
       }},
      {"nanosleep", nap},
      {"activemask", [](Lane& lane, const Instruction& i) { lane.set(i[0], lane.warp->active); }},
      {"shfl", by_mask<shuffle>},
      {"vote", by_mask<vote>},
      {"redux", by_mask<reduce>},
      {"elect", by_mask<elect>},
      {"bar", barrier},
      {"barrier", barrier},
      {"mbarrier", mbarrier},
      {"nop", ignore},
      {"fence", ignore},
      {"membar", ignore},
      {"prefetch", ignore},
      {"createpolicy", ignore},
      {"setmaxnreg", ignore},
      {"griddepcontrol", ignore},
  };
}

Handler handler_of(const std::string& opcode) {
  static const Table all = [] {
    Table table = arithmetic_opcodes();
    table.merge(other_opcodes());
    table.merge(tile_opcodes());
    return table;
  }();
  const auto found = all.find(opcode);
  return found != all.end() ? found->second : nullptr;
}
