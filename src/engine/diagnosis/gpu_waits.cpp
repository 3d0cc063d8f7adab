#include "engine/diagnosis/gpu_waits.hpp"

#include <algorithm>
#include <set>

#include "debuginfo/mbarrier.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

using debuginfo::Wait;

constexpr uint64_t kWarpSize = 32;
// Above these bits, a shared address names a block of the cluster.
constexpr uint64_t kSharedOffsetMask = 0xffffff;
constexpr size_t kBlocksSampled = 4;

// For each block, the numbers of its warps that have a thread in `runs`.
std::map<uint64_t, std::set<uint64_t>> warps_by_block(const std::vector<ThreadRun>& runs,
                                                      uint64_t block_size) {
  std::map<uint64_t, std::set<uint64_t>> blocks;
  for (const ThreadRun& run : runs) {
    for (uint64_t at = run.first; at < run.first + run.count;) {
      const uint64_t within = at % block_size;
      blocks[at / block_size].insert(within / kWarpSize);
      at += std::min(kWarpSize - within % kWarpSize, block_size - within);
    }
  }
  return blocks;
}

// One waiting thread from each of a few blocks, spread over the grid.
std::vector<uint64_t> sample_threads(const WarpGroup& warps) {
  const uint64_t size = warps.group.kernel.block_size();
  std::map<uint64_t, uint64_t> firsts;
  for (const ThreadRun& run : warps.waiting) {
    for (uint64_t at = run.first; at < run.first + run.count; at += size - at % size)
      firsts.emplace(at / size, at);
  }
  std::vector<uint64_t> sample;
  const size_t stride = (firsts.size() + kBlocksSampled - 1) / kBlocksSampled;
  size_t index = 0;
  for (const auto& entry : firsts) {
    if (index++ % stride == 0) sample.push_back(entry.second);
  }
  return sample;
}

// An mbarrier as one thread sees it.
struct SeenBarrier {
  uint64_t thread = 0;
  uint64_t address = 0;
  uint64_t word = 0;
  std::string state;
  std::optional<uint64_t> awaited_phase;
};

std::optional<SeenBarrier> read_mbarrier(TargetLink& link, const WarpGroup& warps, const Wait& wait,
                                         uint64_t thread) {
  native::InspectThread request{.focus = warps.group.kernel.thread_at(thread),
                                .registers = wait.address_registers};
  if (!wait.parity_register.empty()) request.registers.push_back(wait.parity_register);
  std::map<std::string, uint64_t> registers = link.request(request).registers;
  auto address = static_cast<uint64_t>(wait.displacement);
  for (const std::string& name : wait.address_registers) {
    if (!registers.contains(name)) return std::nullopt;
    address += registers[name];
  }
  address &= kSharedOffsetMask;
  const std::optional<uint64_t> word = link.request(native::InspectThread{.shared = address}).shared;
  if (!word) return std::nullopt;
  SeenBarrier seen{thread, address, *word, debuginfo::describe_mbarrier(*word, warps.architecture)};
  if (wait.parity_register.empty() || registers.contains(wait.parity_register))
    seen.awaited_phase = registers[wait.parity_register] >> 31;
  return seen;
}

void take_as_example(WarpGroup& warps, const SeenBarrier& seen, Json& facts) {
  warps.example = seen.thread;
  warps.mbarrier = seen.address;
  facts.update({{"block", warps.group.kernel.block_of(seen.thread)},
                {"shared_address", seen.address},
                {"word", fmt::format("{:#018x}", seen.word)},
                {"state", seen.state}});
  if (seen.awaited_phase) facts["awaited_phase"] = *seen.awaited_phase;
  if (const auto state = debuginfo::decode_mbarrier(seen.word, warps.architecture)) {
    warps.bytes_outstanding = state->bytes_outstanding;
    facts.update({{"phase", state->phase},
                  {"arrivals", state->arrived},
                  {"expected_arrivals", state->expected},
                  {"bytes_outstanding", state->bytes_outstanding}});
  }
}

void explain_mbarrier(TargetLink& link, WarpGroup& warps, const Wait& wait) {
  std::vector<SeenBarrier> states;
  for (const uint64_t thread : sample_threads(warps)) {
    const std::optional<SeenBarrier> seen = read_mbarrier(link, warps, wait, thread);
    if (seen && std::ranges::count(states, seen->state, &SeenBarrier::state) == 0) states.push_back(*seen);
  }
  std::vector<std::string>& notes = warps.group.notes;
  for (const SeenBarrier& each : states) {
    notes.push_back("waiting on mbarrier: " + each.state +
                    (states.size() > 1 ? ", in block " + warps.group.kernel.block_of(each.thread) : ""));
  }
  if (states.empty()) notes.emplace_back("waiting on mbarrier: its state cannot be read");
  Json& facts = warps.group.facts["wait"] = {{"kind", "mbarrier"}};
  const std::optional<std::string> name = debuginfo::barrier_name(warps.stack);
  std::string line = name ? "the barrier is `" + *name + "`" : "";
  if (name) facts["name"] = *name;
  if (!states.empty()) {
    const SeenBarrier& first = states[0];
    take_as_example(warps, first, facts);
    line += fmt::format("{} at shared address {:#x}", name ? "," : "the barrier is", first.address);
    if (first.awaited_phase)
      line += fmt::format("; the wait is for the end of phase {}", *first.awaited_phase);
  }
  if (!line.empty()) notes.push_back(line);
}

void explain_block_barrier(WarpGroup& warps, const std::vector<WarpGroup>& all) {
  const GpuKernel& kernel = warps.group.kernel;
  const Wait& wait = *warps.wait;
  const uint64_t block = warps.waiting[0].first / kernel.block_size();
  const std::string block_name = kernel.block_of(warps.waiting[0].first);
  const auto in_block = [&](const std::vector<ThreadRun>& runs) {
    return warps_by_block(runs, kernel.block_size())[block];
  };
  std::set<uint64_t> arrived;
  for (const WarpGroup& other : all) {
    if (other.wait && other.wait->kind == wait.kind && other.wait->barrier == wait.barrier)
      arrived.merge(in_block(other.waiting));
  }
  const uint64_t awaited = (wait.threads + kWarpSize - 1) / kWarpSize;
  std::vector<std::string>& notes = warps.group.notes;
  notes.push_back(fmt::format("waiting at block barrier {}: {} of block {} {} arrived{}", wait.barrier,
                              counted(arrived.size(), "warp"), block_name,
                              arrived.size() == 1 ? "has" : "have",
                              awaited != 0 ? fmt::format(", of the {} that it needs", awaited) : ""));
  Json& facts = warps.group.facts["wait"];
  facts = {{"kind", "block barrier"},
           {"barrier", wait.barrier},
           {"block", block_name},
           {"arrived", arrived},
           {"not_arrived", Json::array()}};
  for (const WarpGroup& other : all) {
    // A warp that has diverged may be both here and elsewhere, and then it has not arrived.
    const bool at_this_barrier =
        other.wait && other.wait->kind == wait.kind && other.wait->barrier == wait.barrier;
    std::vector<uint64_t> absent;
    for (const uint64_t warp : in_block(other.group.members)) {
      if (!at_this_barrier || !arrived.contains(warp)) absent.push_back(warp);
    }
    if (absent.empty() || other.is_idle) continue;
    for (const uint64_t warp : absent) facts["not_arrived"].push_back(warp);
    notes.push_back(fmt::format("not arrived: warp{} {}, in {}", absent.size() == 1 ? "" : "s",
                                number_ranges(absent), other.group.frames[0].describe()));
  }
}

void explain_cluster_barrier(WarpGroup& warps) {
  warps.example = warps.waiting[0].first;
  warps.group.notes.emplace_back("waiting at the cluster barrier");
  warps.group.facts["wait"] = {{"kind", "cluster barrier"}};
}

}  // namespace

void label_warps(WarpGroup& warps) {
  StackGroup& group = warps.group;
  std::sort(group.members.begin(), group.members.end(),
            [](const ThreadRun& a, const ThreadRun& b) { return a.first < b.first; });
  const auto blocks = warps_by_block(group.members, group.kernel.block_size());
  for (const auto& entry : blocks) warps.count += entry.second.size();
  group.label = counted(warps.count, "warp") + " in " + counted(blocks.size(), "block");
  group.facts.update({{"warps", warps.count}, {"blocks", blocks.size()}});
}

void explain_waits(TargetLink& link, std::vector<WarpGroup>& groups) {
  // A kernel that is only slow has a few warps on every line, and most of those waits are of no interest.
  constexpr size_t kMostExplained = 12;
  for (size_t i = 0; i < std::min(groups.size(), kMostExplained); ++i) {
    WarpGroup& warps = groups[i];
    if (warps.is_idle) {
      warps.group.notes.emplace_back("idle: padding, or warps whose partition has returned or not begun");
      warps.group.facts["idle"] = true;
      continue;
    }
    if (warps.wait && warps.wait->kind == Wait::Kind::kMbarrier) explain_mbarrier(link, warps, *warps.wait);
    if (warps.wait && warps.wait->kind == Wait::Kind::kBlockBarrier) explain_block_barrier(warps, groups);
    if (warps.wait && warps.wait->kind == Wait::Kind::kClusterBarrier) explain_cluster_barrier(warps);
  }
}

}  // namespace pkdb
