// The bounds check and the watchpoints of a traced variant.
//
// An access is made of runs of adjacent elements. Before it, the variant puts the address of each run into
// its buffer, with the indices that led there, and the table says what they are to be held against.
#pragma once

#include "probe/traced_thread.hpp"

#if defined(__CUDACC__)

namespace pkdb::probe::traced {

constexpr uint64_t kMasked = ~uint64_t{0};  // in place of a run's address
constexpr uint32_t kSharedBits = 0xFFFFFF;  // of a shared address; the rest name a block of the cluster

// An argument, as it is in this launch.
struct Array {
  uint64_t low;
  uint64_t bytes;
  uint64_t first;  // the address of the element whose indices are 0
  uint64_t element_bytes;
  int64_t rank;
  int64_t gap_count;
  int64_t extent[kMaxRank];
  int64_t stride[kMaxRank];  // in bytes
  int64_t order[kMaxRank];   // the axes, from the longest stride down
  // An offset is an element's if, taken modulo each period in turn, it stays below each length.
  uint64_t period[kMaxRank];
  uint64_t length[kMaxRank];
};

struct Owner {
  int64_t array;  // its entry; 0 for an allocation
  int64_t place;  // of an allocation's address and size
  int64_t outside_check;
  int64_t gap_check;
};

struct Indexing {
  int64_t check;
  int64_t place;  // of the indices, and then the extents
  int64_t rank;
  int64_t tested;  // a bit for each axis
};

struct Access {
  int64_t place;  // of the addresses
  int64_t runs;
  int64_t run_bytes;
  int64_t is_shared;
  int64_t owners;  // It must lie in one of them, unless there are none.
  int64_t owner_count;
  int64_t indexings;
  int64_t indexing_count;
  int64_t watch_check;  // -1 if it cannot be watched
  int64_t type;         // a Type, of the elements to show
  int64_t element_bytes;
  int64_t is_brain;  // of a float of 2 bytes
};

struct Write {
  uint64_t address;
  uint64_t old;
};

struct State {
  uint32_t skips;
  uint32_t is_outside;
  uint32_t made;         // NaNs so far
  uint32_t write_count;  // of the latest access, one for each watchpoint
  Write writes[kMaxWatches];
  // For the race and init checks.
  uint32_t barriers;
  uint32_t warp_barriers;
  uint64_t stored;            // as `stored_bit`
  uint32_t unwritten_origin;  // of the latest such element
  uint32_t unwritten_rank;
  int64_t unwritten_index[kMaxRank];
};

static_assert(sizeof(State) <= 384, "as python/pkdb/languages/cute/table.py has it");

__device__ inline State& state_of(Thread& thread) {
  return *static_cast<State*>(address_of(thread, entry_at<Header>(thread, 0).state));
}

__device__ inline const uint64_t* words_at(Thread& thread, int64_t place) {
  return static_cast<const uint64_t*>(address_of(thread, place));
}

// Past the caches, since an atomic may have changed it.
__device__ inline uint64_t element_at(uint64_t address, int64_t bytes) {
  if (bytes == 1 || (address & (bytes - 1)) != 0) {  // A kernel may move floats as bytes.
    uint64_t bits = 0;
    while (bytes-- > 0) bits = bits << 8 | reinterpret_cast<const volatile uint8_t*>(address)[bytes];
    return bits;
  }
  if (bytes == 2) return *reinterpret_cast<const volatile uint16_t*>(address);
  if (bytes == 4) return *reinterpret_cast<const volatile uint32_t*>(address);
  return *reinterpret_cast<const volatile uint64_t*>(address);
}

// Fills in the index of the element at an address.
PKDB_OUTLINE void locate(const Array& array, uint64_t address, int64_t* index) {
  uint64_t offset = address - array.low;
  for (int64_t i = 0; i < array.rank; ++i) {
    const int64_t axis = array.order[i];
    const int64_t stride = array.stride[axis];
    const uint64_t step = stride < 0 ? -stride : stride;
    const uint64_t last = array.extent[axis] - 1;
    const uint64_t steps = step == 0 ? 0 : offset / step < last ? offset / step : last;
    offset -= steps * step;
    index[axis] = stride < 0 ? last - steps : steps;
  }
}

// Gives the finding the index of that element in the access's argument, if there is just one.
__device__ inline void name_element(Thread& thread, const Access& access, uint64_t address,
                                    Finding& finding) {
  const int64_t entry = access.owner_count == 1 ? entry_at<Owner>(thread, access.owners).array : 0;
  if (entry == 0) return;
  const Array& array = entry_at<Array>(thread, entry);
  finding.rank = static_cast<uint8_t>(array.rank);
  locate(array, address, finding.index);
}

__device__ inline bool leaves_array(const Array& array, const Owner& owner, uint64_t start, uint64_t bytes,
                                    Finding& finding) {
  uint64_t offset = start - array.low;
  uint64_t room =
      offset < array.bytes ? array.bytes - offset : 0;  // up to the first byte that is not its own
  int64_t check = owner.outside_check;
  for (int64_t gap = 0; room != 0 && gap < array.gap_count; ++gap) {
    offset %= array.period[gap];
    const uint64_t rest = offset < array.length[gap] ? array.length[gap] - offset : 0;
    if (rest >= room) continue;
    room = rest;
    check = owner.gap_check;
  }
  if (room >= bytes) return false;
  finding.check = static_cast<uint16_t>(check);
  finding.rank = static_cast<uint8_t>(array.rank);
  finding.index[0] =
      static_cast<int64_t>(start + room - array.first) / static_cast<int64_t>(array.element_bytes);
  for (int64_t axis = 0; axis < array.rank; ++axis) finding.extent[axis] = array.extent[axis];
  return true;
}

__device__ inline bool leaves(Thread& thread, const Access& access, const Owner& owner, uint64_t start,
                              Finding& finding) {
  if (owner.array != 0)
    return leaves_array(entry_at<Array>(thread, owner.array), owner, start, access.run_bytes, finding);
  const uint64_t* const span = words_at(thread, owner.place);
  auto offset = static_cast<int64_t>(start - span[0]);
  if (access.is_shared != 0) offset = static_cast<int32_t>((offset & kSharedBits) << 8) >> 8;
  const auto size = static_cast<int64_t>(span[1]);
  if (offset >= 0 && offset <= size - access.run_bytes) return false;
  finding.check = static_cast<uint16_t>(owner.outside_check);
  finding.rank = 1;
  finding.index[0] = offset < 0 || offset >= size ? offset : size;
  finding.extent[0] = size;
  return true;
}

// The finding is about the owner that it is nearest to.
__device__ inline bool leaves_all(Thread& thread, const Access& access, uint64_t start, Finding& finding) {
  const Owner* const owners = &entry_at<Owner>(thread, access.owners);
  int64_t nearest = 0;
  for (int64_t i = 0, least = INT64_MAX; i < access.owner_count; ++i) {
    if (!leaves(thread, access, owners[i], start, finding)) return false;
    if (llabs(finding.index[0]) >= least) continue;
    least = llabs(finding.index[0]);
    nearest = i;
  }
  return access.owner_count != 0 && leaves(thread, access, owners[nearest], start, finding);
}

__device__ inline bool has_bad_index(Thread& thread, const Indexing& indexing, Finding& finding) {
  const uint64_t* const index = words_at(thread, indexing.place);
  const uint64_t* const extent = index + indexing.rank;
  bool is_bad = false;
  for (int64_t axis = 0; axis < indexing.rank; ++axis) {
    is_bad = is_bad || ((indexing.tested >> axis & 1) != 0 && index[axis] >= extent[axis]);
    finding.index[axis] = static_cast<int64_t>(index[axis]);
    finding.extent[axis] = static_cast<int64_t>(extent[axis]);
  }
  finding.check = static_cast<uint16_t>(indexing.check);
  finding.rank = static_cast<uint8_t>(indexing.rank);
  return is_bad;
}

// An index says more than an address, so it comes first.
__device__ inline bool is_outside(Thread& thread, const Access& access, Finding& finding) {
  const uint64_t* const starts = words_at(thread, access.place);
  bool is_made = access.runs == 0;
  for (int64_t run = 0; run < access.runs; ++run) is_made = is_made || starts[run] != kMasked;
  for (int64_t i = 0; is_made && i < access.indexing_count; ++i) {
    if (has_bad_index(thread, (&entry_at<Indexing>(thread, access.indexings))[i], finding)) return true;
  }
  for (int64_t run = 0; run < access.runs; ++run) {
    if (starts[run] != kMasked && leaves_all(thread, access, starts[run], finding)) return true;
  }
  return false;
}

// Notes the first element of each watchpoint that the access is about to write.
__device__ inline void note_writes(Thread& thread, const Access& access, const volatile CheckOrders& orders) {
  State& state = state_of(thread);
  const uint64_t* const starts = words_at(thread, access.place);
  const uint64_t low = orders.watched_low;
  const uint64_t bytes = orders.watched_bytes;
  uint32_t hit = 0;
  for (int64_t run = 0; run < access.runs; ++run) {
    const uint64_t start = starts[run];
    for (uint64_t at = start; start != kMasked && at < start + access.run_bytes; at += access.element_bytes) {
      const uint32_t before = hit;
      for (uint32_t i = 0; at - low < bytes && i < orders.watch_count && i < kMaxWatches; ++i)
        hit |= touches(orders.watches[i], at, access.element_bytes) ? 1U << i : 0;
      if (hit != before) state.writes[state.write_count++] = {at, element_at(at, access.element_bytes)};
    }
  }
}

__device__ inline void admit(Thread& thread, uint32_t frame, uint32_t entry) {
  volatile Control* const control = thread.running.control;
  if (control == nullptr) return;
  const uint32_t lanes = lanes_here();
  const Access& access = entry_at<Access>(thread, entry);
  const volatile CheckOrders& orders = control->orders.checks;
  State& state = state_of(thread);
  Finding finding{};
  state.is_outside = is_outside(thread, access, finding);
  if (state.is_outside != 0 && (orders.kinds & kBounds) != 0) {
    count_one(control->head.bad_accesses);
    const uint32_t site = from_word<FrameRecord>(thread.table[frame]).site;
    finding.kind = kBounds;
    if (!is_wanted(orders, finding, site)) finding.kind = 0;
  }
  const bool skips = report(thread, lanes, frame, finding);
  state.skips = state.is_outside != 0 && (skips || orders.drops);
  state.write_count = 0;
  if (access.watch_check >= 0 && state.skips == 0 && orders.watch_count != 0)
    note_writes(thread, access, orders);
  __syncwarp(lanes);
}

// The engine knows no float of 2 bytes.
__device__ inline uint64_t shown(const Access& access, uint64_t bits) {
  if (static_cast<Type>(access.type) != Type::kFloat32 || access.element_bytes != 2) return bits;
  if (access.is_brain != 0) return bits << 16;
  float wide = 0;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(static_cast<uint16_t>(bits)));
  return __float_as_uint(wide);
}

__device__ inline void report_writes(Thread& thread, uint32_t frame, uint32_t entry) {
  if (thread.running.control == nullptr) return;
  const uint32_t lanes = lanes_here();
  const Access& access = entry_at<Access>(thread, entry);
  const State& state = state_of(thread);
  for (uint32_t i = 0; any_lane(lanes, i < state.write_count); ++i) {
    Finding finding{};
    if (i < state.write_count) {
      finding = {static_cast<uint16_t>(access.watch_check), kWrite, static_cast<Type>(access.type),
                 static_cast<uint8_t>(access.element_bytes)};
      finding.address = state.writes[i].address;
      finding.old_value[0] = shown(access, state.writes[i].old);
      fence();
      finding.value[0] = shown(access, element_at(finding.address, access.element_bytes));
      name_element(thread, access, finding.address, finding);
    }
    report(thread, lanes, frame, finding);
  }
}

}  // namespace pkdb::probe::traced

#endif
