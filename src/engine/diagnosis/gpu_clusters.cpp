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
  const native::GpuThread focus = kernel.thread_at(thread);
  const Extent size = link.request(native::InspectThread{.focus = focus, .cluster = true}).cluster;
  const uint64_t count = volume(size);
  std::vector<uint64_t> blocks;
  for (uint64_t rank = 0; count > 1 && count <= kLargestCluster && rank < count; ++rank) {
    const Extent within = coordinates_in(size, rank);
    Extent index{};
    for (size_t axis = 0; axis < index.size(); ++axis)
      index[axis] = focus.block[axis] - focus.block[axis] % size[axis] + within[axis];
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

// Where a block's warps are and, if `waiting` is at an mbarrier, how the block's own stands. Adds that to the
// facts too.
std::string survey_block(TargetLink& link, const std::vector<WarpGroup>& groups, WarpGroup& waiting,
                         uint64_t first) {
  constexpr size_t kMostPlaces = 3;
  const GpuKernel& kernel = waiting.group.kernel;
  std::vector<std::string> places;
  std::optional<uint64_t> live;
  for (const WarpGroup& each : groups) {
    const std::optional<uint64_t> member = member_in_block(each.group, first);
    if (!member) continue;
    places.push_back(each.group.frames[0].describe());
    live = member;
  }
  Json& facts = waiting.group.facts["wait"]["cluster"].emplace_back(
      Json{{"block", kernel.block_of(first)}, {"at", places}});
  if (const size_t count = places.size(); count > kMostPlaces) {
    places.resize(kMostPlaces);
    places.push_back(fmt::format("{} more", count - kMostPlaces));
  }
  std::string text = places.empty() ? "exited" : fmt::format("in {}", fmt::join(places, ", "));
  if (!live || !waiting.mbarrier) return text;
  const auto word =
      link.request(native::InspectThread{.focus = kernel.thread_at(*live), .shared = waiting.mbarrier})
          .shared;
  if (!word) return text;
  const std::string state = debuginfo::describe_mbarrier(*word, waiting.architecture);
  facts["mbarrier"] = state;
  return text + "; its mbarrier: " + state;
}

}  // namespace

void explain_clusters(TargetLink& link, std::vector<WarpGroup>& groups) {
  std::set<uint64_t> shown;
  for (WarpGroup& warps : groups) {
    if (!warps.example) continue;
    const std::vector<uint64_t> blocks = blocks_of_cluster(link, warps.group.kernel, *warps.example);
    if (blocks.empty()) return;
    if (!shown.insert(blocks[0]).second && !warps.mbarrier) continue;
    const std::string own = warps.group.kernel.block_of(*warps.example);
    const std::string cluster =
        fmt::format("block {} is in a cluster of {}", own, counted(blocks.size(), "block"));
    const int64_t bytes = warps.bytes_outstanding;
    std::vector<std::string>& notes = warps.group.notes;
    notes.push_back(bytes > 0
                        ? fmt::format("{}, so a peer may owe it the {}:", cluster, counted(bytes, "byte"))
                        : cluster + ":");
    for (size_t rank = 0; rank < blocks.size(); ++rank) {
      notes.push_back(fmt::format("  rank {}, block {}: {}", rank, warps.group.kernel.block_of(blocks[rank]),
                                  survey_block(link, groups, warps, blocks[rank])));
    }
  }
}

}  // namespace pkdb
