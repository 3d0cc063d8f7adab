#include "python/lowered_arrays.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

namespace pkdb::python {
namespace {

using probe::Touch;
using probe::lowered::Occasion;

constexpr uint64_t kMostCellBytes = uint64_t{4} << 30;

// What an operation on whole arrays may be about to change, in the order of `each_element`.
thread_local std::vector<std::vector<std::array<uint64_t, 2>>> old_elements;

// Until `visit(address, index)` is false.
template <class Visit>
void each_element(const Occasion& now, const Visit& visit) {
  const uint32_t rank = now.test.rank;
  const int64_t* const extents = now.words + 1;
  if (std::find(extents, extents + rank, 0) != extents + rank) return;
  std::array<int64_t, probe::kMaxRank> index{};
  for (int64_t address = now.words[0]; visit(static_cast<uint64_t>(address), index.data());) {
    uint32_t axis = rank;
    for (; axis > 0 && ++index[axis - 1] == extents[axis - 1]; --axis) {
      address -= (std::exchange(index[axis - 1], 0) - 1) * extents[rank + axis - 1];
    }
    if (axis == 0) return;
    address += extents[rank + axis - 1];
  }
}

// Its `shift` is for cells no larger than the distance between any two elements.
probe::Region region_of(const Occasion& now) {
  probe::Region region{static_cast<uint64_t>(now.words[0]), now.test.bytes, 0, 0};
  uint64_t steps = now.test.bytes;
  for (uint32_t axis = 0; axis < now.test.rank; ++axis) {
    const int64_t extent = now.words[1 + axis];
    const int64_t stride = now.words[1 + now.test.rank + axis];
    if (extent == 0) return {};
    region.low += static_cast<uint64_t>(std::min<int64_t>((extent - 1) * stride, 0));
    region.bytes += static_cast<uint64_t>((extent - 1) * std::abs(stride));
    steps |= static_cast<uint64_t>(std::abs(stride));
  }
  region.shift = std::countr_zero(steps);
  return region;
}

uint64_t cell_bytes_of(const probe::Region& region) {
  return (((region.bytes - 1) >> region.shift) + 1) * probe::kIterationCellBytes;
}

bool is_in_watched_range(const Occasion& now) {
  const probe::Region region = region_of(now);
  const uint64_t low = now.orders().watched_low;
  return now.orders().watch_count != 0 && region.low < low + now.orders().watched_bytes &&
         low < region.low + region.bytes;
}

// Of the mark of unwritten.hpp in an element; 0 for a type that has none.
uint32_t mark_bytes(const probe::lowered::Test& test) {
  if (test.type >= probe::Type::kComplex64) return test.bytes / 2;
  return test.type == probe::Type::kBool || (test.type != probe::Type::kOpaque && test.bytes >= 4)
             ? test.bytes
             : 0;
}

uint64_t mark_of(uint32_t bytes) {
  return bytes == 8 ? probe::kUnwritten<8> : bytes == 4 ? probe::kUnwritten<4> : probe::kUnwritten<1>;
}

}  // namespace

uint32_t LoweredArrays::reset() {
  end_loop();
  allocated_ = 0;
  return std::exchange(lapses_, 0);
}

// --- Races ---

void LoweredArrays::share(const Occasion& now) {
  const probe::Region region = region_of(now);
  if ((now.orders().kinds & probe::kRace) != 0 && region.bytes != 0) shared_.push_back(region);
}

void LoweredArrays::begin_loop(const probe::Loop& loop, bool by_thread) {
  std::ranges::sort(shared_, {}, &probe::Region::low);
  std::vector<probe::Region> merged;
  for (const probe::Region& each : std::exchange(shared_, {})) {
    if (merged.empty() || each.low >= merged.back().low + merged.back().bytes) {
      merged.push_back(each);
      continue;
    }
    probe::Region& last = merged.back();
    last.bytes = std::max(last.bytes, each.low + each.bytes - last.low);
    last.shift =
        std::min<uint64_t>({last.shift, each.shift, uint64_t(std::countr_zero(each.low - last.low))});
  }
  if (!merged.empty() && loop.extent > UINT32_MAX) {
    lapses_ |= kTooManyIterations;
    return;
  }
  std::ranges::sort(merged, {}, cell_bytes_of);
  uint64_t total = 0;
  for (probe::Region& each : merged) {
    total += cell_bytes_of(each);
    const bool fits = total <= kMostCellBytes && shadows_.region_count < probe::kMaxRegions;
    void* const cells = fits ? mmap(nullptr, cell_bytes_of(each), PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                             : MAP_FAILED;
    if (cells == MAP_FAILED) {
      lapses_ |= kNoRoomForCells;
      break;
    }
    each.cells = reinterpret_cast<uint64_t>(cells);
    shadows_.regions[shadows_.region_count++] = each;
  }
  static uint32_t private_writes = 0;  // which are no lapse here
  shadows_.lapses = reinterpret_cast<uint64_t>(&private_writes);
  shadows_.number_bits = std::bit_width(loop.extent);
  loop_ = loop;
  ++loops_;
  by_thread_ = by_thread;
}

void LoweredArrays::end_loop() {
  for (uint64_t i = 0; i < shadows_.region_count; ++i)
    munmap(reinterpret_cast<void*>(shadows_.regions[i].cells), cell_bytes_of(shadows_.regions[i]));
  shadows_.region_count = 0;
  shared_.clear();
}

bool LoweredArrays::looks_for_races(const Occasion& now) const {
  return shadows_.region_count != 0 && now.thread.first == loop_.first;
}

bool LoweredArrays::visit(const Occasion& now, uint64_t address, const int64_t* index, Touch touch) {
  probe::lowered::Thread& thread = now.thread;
  std::array<uint64_t, 2> value{};
  if (touch == Touch::kStore) probe::lowered::read_element(address, now.test.bytes, value.data());
  const uint64_t bit = probe::stored_bit(address, now.test.bytes);
  // Where threads have scratch space of their own, a thread's first iteration speaks for all its others.
  thread_local std::pair<uint64_t, uint64_t> spokesman;
  if (spokesman.first != loops_) spokesman = {loops_, thread.round};
  const uint64_t round = by_thread_ ? spokesman.second : thread.round;
  const probe::Visitor visitor{round, probe::digest_of(value), now.site(), touch, (thread.stored & bit) != 0};
  if (touch == Touch::kStore) thread.stored |= bit;
  const probe::Rival rival = probe::visit_memory(shadows_, address, now.test.bytes, visitor);
  if (rival.touch == Touch::kNone) return true;
  probe::Finding finding = now.finding(probe::kRace, index, now.test.rank);
  // The engine shows these two as they are.
  finding.own = {loop_.begin + thread.round, now.site(), touch, rival.apart};
  finding.rival = rival;
  finding.rival.iteration += loop_.begin;
  finding.blamed = (rival.touch == Touch::kRead ? rival.site : now.site()) + 1;
  if (!probe::is_wanted(now.orders(), finding, now.site())) return true;
  now.report(finding);
  return false;
}

// --- Unwritten elements ---

void LoweredArrays::unfill(const Occasion& now) {
  const uint32_t bytes = mark_bytes(now.test);
  if ((now.orders().kinds & probe::kInit) == 0 || bytes == 0) return;
  const probe::Region region = region_of(now);
  const uint64_t mark = mark_of(bytes);
  for (uint64_t at = 0; at < region.bytes; at += bytes)
    std::memcpy(reinterpret_cast<void*>(region.low + at), &mark, bytes);
  allocations_[allocated_++ % kAllocationsKept] = {region.low, region.bytes, now.site()};
}

bool LoweredArrays::was_written(const Occasion& now, uint64_t address, const int64_t* index) const {
  const uint32_t bytes = mark_bytes(now.test);
  uint64_t bits = 0;
  std::memcpy(&bits, reinterpret_cast<const void*>(address), bytes);
  if (bytes == 0 || bits != mark_of(bytes)) return true;
  probe::Finding finding = now.finding(probe::kInit, index, now.test.rank);
  const auto& given = const_cast<const probe::Shadows&>(now.thread.control->shadows);
  const Allocation* made = nullptr;
  for (uint32_t count = allocated_, age = 1; made == nullptr && age <= std::min(count, kAllocationsKept);
       ++age) {
    const Allocation& each = allocations_[(count - age) % kAllocationsKept];
    if (address - each.low < each.bytes) made = &each;
  }
  if (const probe::Unfilled* const unfilled = probe::find_unfilled(given, address)) {
    std::ranges::copy(unfilled->allocated, finding.allocated);
  } else if (made != nullptr) {
    finding.rival.site = made->site;
  } else if (bytes == 8 || now.test.type >= probe::Type::kFloat32) {  // No chance gives these.
    std::ranges::copy("an earlier np.empty", finding.allocated);
  } else {
    return true;
  }
  now.report(finding);
  return false;
}

// --- Accesses ---

void LoweredArrays::read_one(const Occasion& now) {
  const auto address = static_cast<uint64_t>(now.words[0]);
  if (now.wants(probe::kInit)) was_written(now, address, now.words + 1);
  if (looks_for_races(now)) visit(now, address, now.words + 1, Touch::kRead);
}

void LoweredArrays::written_one(const Occasion& now) {
  if (looks_for_races(now)) visit(now, static_cast<uint64_t>(now.words[0]), now.words + 1, Touch::kStore);
}

void LoweredArrays::read(const Occasion& now) {
  if (now.wants(probe::kInit))
    each_element(now,
                 [&](uint64_t address, const int64_t* index) { return was_written(now, address, index); });
  if (looks_for_races(now))
    each_element(now, [&](uint64_t at, const int64_t* index) { return visit(now, at, index, Touch::kRead); });
}

void LoweredArrays::writing(const Occasion& now) const {
  auto& old = old_elements.emplace_back();
  if (!looks_for_races(now) && !is_in_watched_range(now)) return;
  each_element(now, [&](uint64_t address, const int64_t* /*index*/) {
    probe::lowered::read_element(address, now.test.bytes, old.emplace_back().data());
    return true;
  });
}

void LoweredArrays::written(const Occasion& now) {
  if (old_elements.empty()) return;
  const std::vector<std::array<uint64_t, 2>> old = std::move(old_elements.back());
  old_elements.pop_back();
  size_t next = 0;
  each_element(now, [&](uint64_t address, const int64_t* index) {
    if (next == old.size()) return false;
    std::array<uint64_t, 2> value{};
    probe::lowered::read_element(address, now.test.bytes, value.data());
    const std::array<uint64_t, 2>& before = old[next++];
    if (value == before) return true;
    if (probe::is_watched(now.orders(), address, now.test.bytes))
      probe::lowered::report_write(now, address, index, before.data());
    if (looks_for_races(now)) visit(now, address, index, Touch::kStore);
    return true;
  });
}

void LoweredArrays::scan(const Occasion& now) {
  if (!probe::lowered::follows_numbers(now)) return;
  probe::Oddity seen = probe::Oddity::kFinite;
  each_element(now, [&](uint64_t address, const int64_t* index) {
    const auto* const value = reinterpret_cast<const void*>(address);
    const probe::Oddity oddity = probe::lowered::oddity_in(now.test.type, value);
    if (oddity == probe::Oddity::kFinite || oddity == seen) return true;
    seen = oddity;
    probe::lowered::report_origin(now, oddity, value, index, now.test.rank);
    return oddity != probe::Oddity::kNan;
  });
}

}  // namespace pkdb::python
