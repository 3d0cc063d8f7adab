// The race check of a traced variant, and how its init check finds the mark of an unwritten element.
//
// A block is a team of team_shadow.hpp. Shared memory has that team's scratch cells, by address. It starts
// filled with a mark of its own, since one allocation may hold elements of any width.
#pragma once

#include "probe/numbers.hpp"
#include "probe/team_shadow.hpp"
#include "probe/traced_accesses.hpp"

#if defined(__CUDACC__)

namespace pkdb::probe::traced {

// Repeated, it is a NaN as a float of any width.
constexpr uint16_t kSharedMark = 0xFFF5;

// What these checks need to know of an access.
struct Shadowed {
  int64_t access;
  int64_t check;
  int64_t element_bytes;
  int64_t touch;        // a Touch
  int64_t values;       // the place of what a kStore stores
  int64_t is_lockstep;  // pkdb cannot tell what orders a block's threads, so all counts as ordered
  int64_t sets_up_mbarrier;
  // The rest is for shared memory.
  int64_t cell_shift;
  int64_t starts;  // the place of the address that the swizzle counts from, and then of the named tensor's
  int64_t swizzle_mask;
  int64_t swizzle_shift;
  int64_t array;  // of the named tensor, as if it lay at 0; or 0
  int64_t allocation_site;
};

// The address in memory of the element that lies at `at` before any swizzle.
__device__ inline uint64_t swizzled(Thread& thread, const Shadowed& shadowed, uint64_t at) {
  if (shadowed.swizzle_mask == 0) return at;
  const uint64_t origin = words_at(thread, shadowed.starts)[0];
  const uint64_t moved = (at - origin) & shadowed.swizzle_mask;
  const int64_t shift = shadowed.swizzle_shift;
  return origin + ((at - origin) ^ (shift >= 0 ? moved >> shift : moved << -shift));
}

__device__ inline uint64_t generic_address(uint64_t shared) {
  return reinterpret_cast<uint64_t>(__cvta_shared_to_generic(static_cast<uint32_t>(shared)));
}

__device__ inline void name_shadowed(Thread& thread, const Shadowed& shadowed, uint64_t at,
                                     Finding& finding) {
  const Access& access = entry_at<Access>(thread, shadowed.access);
  finding.check = static_cast<uint16_t>(shadowed.check);
  if (access.is_shared == 0) return name_element(thread, access, at, finding);
  if (shadowed.array == 0) return;
  const Array& array = entry_at<Array>(thread, shadowed.array);
  finding.rank = static_cast<uint8_t>(array.rank);
  const uint64_t* const starts = words_at(thread, shadowed.starts);
  // A pointer's swizzle is the named tensor's too. A layout's is not.
  locate(array, (starts[0] == 0 ? at : swizzled(thread, shadowed, at)) - starts[1], finding.index);
}

// Says where the element's memory was allocated. False if its mark is chance.
__device__ inline bool name_allocation(Thread& thread, const Shadowed& shadowed, uint64_t at,
                                       Finding& finding) {
  finding.kind = kInit;
  finding.rival.site = static_cast<uint16_t>(shadowed.allocation_site);
  if (entry_at<Access>(thread, shadowed.access).is_shared != 0) return true;
  const Unfilled* const unfilled =
      find_unfilled(const_cast<const Shadows&>(thread.running.control->shadows), at);
  for (uint32_t i = 0; unfilled != nullptr && i < kPlaceBytes; ++i)
    finding.allocated[i] = unfilled->allocated[i];
  return unfilled != nullptr;
}

__device__ inline bool find_unwritten(Thread& thread, const Shadowed& shadowed, uint64_t mark,
                                      Finding& finding) {
  const Access& access = entry_at<Access>(thread, shadowed.access);
  const uint64_t* const starts = words_at(thread, access.place);
  for (int64_t run = 0; state_of(thread).is_outside == 0 && run < access.runs; ++run) {
    const uint64_t start = starts[run];
    for (uint64_t at = start; start != kMasked && at < start + access.run_bytes;
         at += shadowed.element_bytes) {
      const uint64_t address = access.is_shared != 0 ? generic_address(swizzled(thread, shadowed, at)) : at;
      if (element_at(address, shadowed.element_bytes) != mark ||
          !name_allocation(thread, shadowed, at, finding))
        continue;
      name_shadowed(thread, shadowed, at, finding);
      return true;
    }
  }
  return false;
}

// All the block's threads call it, before anything else.
__device__ inline void fill_shared(const Thread& thread, uint64_t start, uint32_t bytes) {
  if (thread.table == nullptr || entry_at<Header>(thread, 0).fills == 0) return;
  auto* const memory = reinterpret_cast<volatile uint8_t*>(generic_address(start));
  for (uint32_t i = thread.running.position.member; i < bytes; i += group_size())
    memory[i] = static_cast<uint8_t>(kSharedMark >> 8 * ((start + i) % 2));
#if PKDB_CAPABILITY >= 90
  asm volatile("fence.proxy.async;" ::: "memory");  // TMA is to write after it.
#endif
  asm volatile("barrier.sync 0;" ::: "memory");
}

// The block has a cell for all the shared memory that it was given, wherever that begins.
__device__ inline Rival visit_shared(const Shadows& shadows, const Shadowed& shadowed, const Role& role,
                                     uint64_t address, const Visitor& visitor) {
  if (shadows.scratch == 0) return {};
  TeamCell* const cells =
      reinterpret_cast<TeamCell*>(shadows.scratch) + shadows.scratch_cells_each * (role.team - 1);
  const uint64_t offset = address & kSharedBits;
  for (uint64_t cell = offset >> shadowed.cell_shift;
       cell << shadowed.cell_shift < offset + shadowed.element_bytes; ++cell) {
    const Rival rival =
        TeamVisit(role, visitor, false).make(shadows, cells[cell % shadows.scratch_cells_each]).rival;
    if (rival.touch != Touch::kNone) return rival;
  }
  return {};
}

// A thread's number in the launch, from that which team_shadow.hpp gives it.
__device__ inline uint64_t thread_number(uint64_t iteration) {
  return iteration / kMaxMembers * group_size() + iteration % kMaxMembers;
}

// Enters every element of the access, and fills in the first race.
__device__ inline void enter_elements(Thread& thread, const Shadowed& shadowed, uint16_t site,
                                      Finding& finding) {
  const Shadows& shadows = const_cast<const Shadows&>(thread.running.control->shadows);
  const Access& access = entry_at<Access>(thread, shadowed.access);
  const Position& position = thread.running.position;
  State& state = state_of(thread);
  const Role role{static_cast<uint32_t>(position.group + 1),
                  shadowed.is_lockstep != 0 ? position.member : state.barriers,
                  kCountsWarpBarriers,
                  static_cast<uint16_t>(position.member),
                  kEveryThread,
                  static_cast<uint16_t>(state.warp_barriers)};
  const auto bytes = static_cast<uint32_t>(shadowed.element_bytes);
  const auto touch = static_cast<Touch>(shadowed.touch);
  const auto values = reinterpret_cast<uint64_t>(address_of(thread, shadowed.values));
  for (int64_t run = 0; run < access.runs; ++run) {
    const uint64_t start = words_at(thread, access.place)[run];
    for (uint64_t at = start; start != kMasked && at < start + access.run_bytes; at += bytes) {
      const uint64_t address = swizzled(thread, shadowed, at);
      const uint64_t value =
          touch == Touch::kStore ? element_at(values + run * access.run_bytes + at - start, bytes) : 0;
      const Visitor visitor{iteration_of(role), digest_of(value), site, touch,
                            (state.stored & stored_bit(address, bytes)) != 0};
      if (is_writing(touch)) state.stored |= stored_bit(address, bytes);
      const Rival rival = access.is_shared != 0 ? visit_shared(shadows, shadowed, role, address, visitor)
                                                : visit_team_region(shadows, role, address, bytes, visitor);
      if (rival.touch == Touch::kNone || finding.kind != 0) continue;
      finding.kind = kRace;
      finding.own = {position.thread, site, touch};
      finding.rival = {thread_number(rival.iteration), rival.site, rival.touch,
                       rival.apart == Apart::kLanes ? Apart::kThreads : rival.apart};
      finding.blamed = site_to_blame(rival, site) + 1;
      name_shadowed(thread, shadowed, at, finding);
    }
  }
}

__device__ inline void visit(Thread& thread, uint32_t frame, uint32_t entry) {
  const volatile Control* const control = thread.running.control;
  if (control == nullptr) return;
  const uint32_t lanes = lanes_here();
  const Shadowed& shadowed = entry_at<Shadowed>(thread, entry);
  const uint16_t site = from_word<FrameRecord>(thread.table[frame]).site;
  Finding finding{};
  if (state_of(thread).is_outside == 0) {
    // Loads do not see an mbarrier once it has been set up, but what its memory held before.
    if (shadowed.sets_up_mbarrier != 0) {
      const uint64_t address = words_at(thread, entry_at<Access>(thread, shadowed.access).place)[0];
      if (entry_at<Header>(thread, 0).fills != 0)
        *reinterpret_cast<volatile uint64_t*>(generic_address(address)) = 0;
    } else if (control->shadows.number_bits != 0) {
      enter_elements(thread, shadowed, site, finding);
    }
  }
  if (finding.kind != 0 && !is_wanted(control->orders.checks, finding, site)) finding.kind = 0;
  report(thread, lanes, frame, finding);
  __syncwarp(lanes);
}

}  // namespace pkdb::probe::traced

#endif
