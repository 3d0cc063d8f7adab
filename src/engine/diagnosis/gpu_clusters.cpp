#include "engine/diagnosis/gpu_clusters.hpp"

#include <fmt/ranges.h>

#include <set>

#include "debuginfo/mbarrier.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

constexpr uint64_t kLargestCluster = 32;

// The first thread of each block of `thread`'s cluster, by rank. Empty if the kernel has no clusters.
std::vector<uint64_t> blocks_of_cluster(TargetLink& link, const GpuKernel& kernel, uint64_t thread) {
  Json request = kernel.inspection(thread);
  request["cluster"] = true;
  const auto size = link.request(request).value("cluster", Extent{});
  const auto own = request["block"].get<Extent>();
  const uint64_t count = size[0] * size[1] * size[2];
  std::vector<uint64_t> blocks;
  for (uint64_t rank = 0; count > 1 && count <= kLargestCluster && rank < count; ++rank) {
    const Extent within = {rank % size[0], rank / size[0] % size[1], rank / size[0] / size[1]};
    Extent index{};
    for (size_t axis = 0; axis < index.size(); ++axis)
      index[axis] = own[axis] - own[axis] % size[axis] + within[axis];
    blocks.push_back(kernel.number(index, {}));
  }
  return blocks;
}

std::optional<uint64_t> member_in_block(const StackGroup& group, uint64_t first) {
  for (const ThreadRun& run : group.members) {
    if (run.first < first + group.kernel.block_size() && first < run.first + run.count)
      return std::max(run.first, first);
  }
  return std::nullopt;
}

// Where a block's warps are and, with `address`, how its own mbarrier there stands.
Json survey_block(TargetLink& link, const std::vector<WarpGroup>& groups, const WarpGroup& waiting,
                  uint64_t first, const Json& address) {
  const GpuKernel& kernel = waiting.group.kernel;
  Json facts = {{"block", kernel.block_of(first)}, {"at", Json::array()}};
  std::optional<uint64_t> live;
  for (const WarpGroup& each : groups) {
    const std::optional<uint64_t> member = member_in_block(each.group, first);
    if (!member) continue;
    facts["at"].push_back(each.group.frames[0].describe());
    live = member;
  }
  if (!live || address.is_null()) return facts;
  Json request = kernel.inspection(*live);
  request["shared"] = address;
  if (const Json memory = link.request(request); memory.contains("shared"))
    facts["mbarrier"] = debuginfo::describe_mbarrier(memory["shared"].get<uint64_t>(), waiting.architecture);
  return facts;
}

std::string describe_block(size_t rank, const Json& facts) {
  constexpr size_t kMostPlaces = 3;
  auto places = facts["at"].get<std::vector<std::string>>();
  if (const size_t count = places.size(); count > kMostPlaces) {
    places.resize(kMostPlaces);
    places.push_back(fmt::format("{} more", count - kMostPlaces));
  }
  return fmt::format("  rank {}, block {}: {}{}", rank, facts.value("block", ""),
                     places.empty() ? "exited" : fmt::format("in {}", fmt::join(places, ", ")),
                     facts.contains("mbarrier") ? "; its mbarrier: " + facts.value("mbarrier", "") : "");
}

}  // namespace

void explain_clusters(TargetLink& link, std::vector<WarpGroup>& groups) {
  std::set<uint64_t> shown;
  for (WarpGroup& warps : groups) {
    if (!warps.example) continue;
    const std::vector<uint64_t> blocks = blocks_of_cluster(link, warps.group.kernel, *warps.example);
    if (blocks.empty()) return;
    Json& wait = warps.group.facts["wait"];
    const Json address = wait.value("shared_address", Json());
    if (!shown.insert(blocks[0]).second && address.is_null()) continue;
    const std::string own = warps.group.kernel.block_of(*warps.example);
    const std::string cluster =
        fmt::format("block {} is in a cluster of {}", own, counted(blocks.size(), "block"));
    const int64_t bytes = wait.value("bytes_outstanding", int64_t{0});
    std::vector<std::string>& notes = warps.group.notes;
    notes.push_back(bytes > 0
                        ? fmt::format("{}, so a peer may owe it the {}:", cluster, counted(bytes, "byte"))
                        : cluster + ":");
    for (size_t rank = 0; rank < blocks.size(); ++rank) {
      wait["cluster"].push_back(survey_block(link, groups, warps, blocks[rank], address));
      notes.push_back(describe_block(rank, wait["cluster"].back()));
    }
  }
}

}  // namespace pkdb
