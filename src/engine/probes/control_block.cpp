#include "engine/probes/control_block.hpp"

#include <algorithm>
#include <cstring>

#include "support/error.hpp"

namespace pkdb {
namespace {

using probe::Control;
using probe::Orders;

// The tables may take 128 MiB and 32 MiB. Threads and iterations past them still stop, but are not listed.
constexpr uint64_t kMostTrackedThreads = uint64_t{1} << 26;
constexpr uint64_t kMostTrackedIterations = uint64_t{1} << 28;
// A checked launch seldom stops, and would take longer to clear those than to run.
constexpr uint64_t kMostTrackedIfChecked = uint64_t{1} << 20;
constexpr uint64_t kUnknownCount = uint64_t{1} << 22;
// The part of the orders that the kernel may change too, and that is therefore always written.
constexpr size_t kOrdersHead = offsetof(Orders, begin);

}  // namespace

ControlBlock::ControlBlock(TargetLink& link, const launches::Launch& launch, const ProbeTables& tables,
                           const IterationSpace& iterations, bool on_gpu)
    : ProbeLink(link, on_gpu ? MemorySpace::kDevice : MemorySpace::kHost, offsetof(Control, orders)),
      launch_(launch),
      tables_(tables) {
  std::copy(iterations.begin().begin(), iterations.begin().end(), orders_->begin);
  std::copy(iterations.extent().begin(), iterations.extent().end(), orders_->extent);
  const uint64_t count = std::min(iterations.count().value_or(kUnknownCount),
                                  tables.is_checked ? kMostTrackedIfChecked : kMostTrackedIterations);
  orders_->tracked_iterations = count;
  // A grid is rounded up to whole blocks and tiles, and a team's vector lanes are threads too.
  const uint64_t threads = iterations.is_team() ? iterations.extent()[0] * probe::kMaxMembers
                                                : 4 * count + 64 * probe::kMaxMembers;
  orders_->tracked_threads =
      on_gpu ? std::min(threads, tables.is_checked ? kMostTrackedIfChecked : kMostTrackedThreads) : 0;
}

agent::Opening ControlBlock::opening() {
  orders_->version = 2;
  written_ = bytes_of(*orders_);
  const uint64_t tables = 2 * orders_->tracked_threads + 4 * (orders_->tracked_iterations / 32 + 1);
  return describe_block(sizeof(Control) + tables);
}

bool ControlBlock::write_orders() {
  const auto version = [&] { return Pieces::value_type(0, {std::string(bytes_of(++orders_->version))}); };
  Pieces pieces = {version()};
  find_changes(bytes_of(*orders_), kOrdersHead, pieces);
  pieces.push_back(version());
  return write_pieces(pieces);
}

void ControlBlock::read_step() {
  if (orders_->step == probe::Step::kNone) return;
  const std::string head = read(orders_offset_, kOrdersHead);
  std::memcpy(&orders_->step, &head[offsetof(Orders, step)], sizeof orders_->step);
  std::memcpy(&orders_->step_depth, &head[offsetof(Orders, step_depth)], sizeof orders_->step_depth);
}

void ControlBlock::read_focus() {
  constexpr size_t kFirst = offsetof(Orders, focus_iteration);
  constexpr size_t kBytes = offsetof(Orders, focus_pass) - kFirst;
  read(orders_offset_ + kFirst, kBytes).copy(reinterpret_cast<char*>(orders_.get()) + kFirst, kBytes);
}

OpenStop ControlBlock::read_members(std::optional<uint32_t> count) {
  // A group is nearly always as large as the last, so one round trip fetches it with its stop.
  constexpr size_t kMembersAt = offsetof(Control, members) - offsetof(Control, stop);
  std::string bytes = read(offsetof(Control, stop), kMembersAt + last_group_size_ * sizeof(probe::Member));
  OpenStop open;
  std::memcpy(&open.stop, bytes.data(), sizeof open.stop);
  if (!count && open.stop.phase != probe::kSealed) return open;
  last_group_size_ = std::min(count.value_or(open.stop.group_size), probe::kMaxMembers);
  const size_t wanted = kMembersAt + last_group_size_ * sizeof(probe::Member);
  if (bytes.size() < wanted) bytes += read(offsetof(Control, stop) + bytes.size(), wanted - bytes.size());
  open.members.resize(last_group_size_);
  bytes.copy(reinterpret_cast<char*>(open.members.data()), wanted - kMembersAt, kMembersAt);
  return open;
}

// Most stops show one thread. Whoever looks at a second is likely to look at them all.
const std::string& ControlBlock::record_of(const OpenStop& open, uint32_t member) const {
  const uint32_t used = std::min(open.stop.arena_used, probe::kArenaBytes);
  const auto fits = [&](const probe::Member& each) {
    return each.record_bytes != 0 && each.record <= used && each.record_bytes <= used - each.record;
  };
  const probe::Member& wanted = open.members.at(member);
  if (!fits(wanted)) fail("the thread's variables did not fit in the probe's buffer");
  if (open.records.empty()) {
    open.records[member] = read(offsetof(Control, arena) + wanted.record, wanted.record_bytes);
  } else if (!open.records.contains(member)) {
    const std::string arena = read(offsetof(Control, arena), used);
    for (uint32_t other = 0; other < open.members.size(); ++other) {
      const probe::Member& each = open.members[other];
      if (fits(each)) open.records.try_emplace(other, arena, each.record, each.record_bytes);
    }
  }
  return open.records.at(member);
}

OpenStop ControlBlock::read_stop() {
  return read_members(std::nullopt);
}

std::vector<probe::Finding> ControlBlock::read_findings(uint32_t member) {
  return read_items<probe::Finding>(offsetof(Control, findings) + member * sizeof(probe::Finding), 1);
}

RecordOrigin ControlBlock::origin_of(const probe::Member& member) const {
  return {address_ + offsetof(Control, arena) + member.record, space_,
          launch_.device == Device::kCpu ? MemorySpace::kHost : MemorySpace::kDevice, true, launch_.count};
}

std::vector<Frame> ControlBlock::frames(const OpenStop& open, uint32_t member) const {
  return tables_.read_record(record_of(open, member), origin_of(open.members[member]));
}

std::vector<Frame> ControlBlock::outer_frames() {
  const OpenStop published = read_members(1);
  if (published.members.at(0).record_bytes == 0) return {};
  RecordOrigin origin = origin_of(published.members[0]);
  origin.assignable = false;  // That thread is not parked, so it would take nothing back.
  return tables_.read_record(record_of(published, 0), origin);
}

std::vector<uint16_t> ControlBlock::read_where(uint64_t first, uint64_t count) {
  if (first >= orders_->tracked_threads) return {};
  return read_items<uint16_t>(sizeof(Control) + 2 * first, std::min(count, orders_->tracked_threads - first));
}

std::optional<bool> ControlBlock::has_finished(uint64_t iteration) {
  if (iteration >= orders_->tracked_iterations) return std::nullopt;
  const size_t offset = sizeof(Control) + 2 * orders_->tracked_threads + 4 * (iteration / 32);
  return (read_items<uint32_t>(offset, 1)[0] >> iteration % 32 & 1) != 0;
}

}  // namespace pkdb
