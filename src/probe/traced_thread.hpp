// A thread of a traced variant, and the table from which it knows its stack.
//
// Tracing inlines every call and unrolls compile-time loops, so the stack at each probe is known beforehand.
// It is read from the table, and only when a thread may stop. The variant itself just stores each value,
// once, in a buffer of the thread's own.
//
// The table is 64-bit words. It starts with a Header, and its entries are named by index:
//   a frame     its FrameRecord; its caller, or 0; then for each variable a Variable and a place
//   a place     an offset into the buffer; or minus the index of a constant
// traced_accesses.hpp and traced_numbers.hpp have a checked variant's.
//
// The buffer starts with kTracedBufferHead bytes for the Thread, and its workspace has kTracedFrameBytes for
// each frame and kTracedSlotBytes for each variable of the largest stack.
#pragma once

#include "probe/probe.hpp"

namespace pkdb::probe::traced {

struct Header {
  Control* control;  // null in a run that only traces a NaN (traced_numbers.hpp)
  int64_t state;     // the place of a checked variant's State; otherwise 0
  int64_t origins;   // the place of an Origin for each of its Points
  int64_t points;    // where their entries are listed
  int64_t point_count;
  int64_t exchange;  // where each warp has a word for each of them
  // The rest is for traced_numbers.hpp.
  int64_t kinds;
  uint64_t group;
  uint64_t target;
  uint64_t storer;
  uint64_t counts_staged;
  uint64_t first_stored;
  uint64_t saw_staged;
  uint64_t fills;  // shared memory starts with the mark of traced_shadows.hpp
};

struct Thread {
  Running running;
  const int64_t* table;
  char* workspace;
};
static_assert(sizeof(Thread) <= kTracedBufferHead && sizeof(FrameHead) == kTracedFrameBytes &&
              sizeof(Slot) == kTracedSlotBytes);

template <class T>
PKDB_INLINE T from_word(int64_t word) {
  T value;
  __builtin_memcpy(&value, &word, sizeof value);
  return value;
}

// Some of it is written too.
PKDB_INLINE volatile Header& header_of(const Thread& thread) {
  return *reinterpret_cast<Header*>(const_cast<int64_t*>(thread.table));
}

template <class T>
PKDB_INLINE const T& entry_at(const Thread& thread, int64_t index) {
  return *reinterpret_cast<const T*>(thread.table + index);
}

PKDB_INLINE void* address_of(Thread& thread, int64_t place) {
  if (place < 0) return const_cast<int64_t*>(thread.table - place);
  return reinterpret_cast<char*>(&thread) + place;
}

PKDB_OUTLINE bool attend_at(Thread& thread, uint32_t frame, bool leaving, const Finding* finding) {
  char* free = thread.workspace;
  for (const int64_t* entry = thread.table + frame; entry != thread.table; entry = thread.table + entry[1]) {
    const auto record = from_word<FrameRecord>(entry[0]);
    auto* const head = reinterpret_cast<FrameHead*>(free);
    auto* const slots = reinterpret_cast<Slot*>(head + 1);
    for (uint32_t i = 0; i < record.variables; ++i) {
      slots[i] = {address_of(thread, entry[3 + 2 * i]), from_word<Variable>(entry[2 + 2 * i])};
    }
    free = reinterpret_cast<char*>(slots + record.variables);
    FrameHead* const caller = entry[1] != 0 ? reinterpret_cast<FrameHead*>(free) : nullptr;
    *head = {caller,      &thread.running, slots,       record.function,
             kNoFunction, record.depth,    record.site, record.variables};
  }
  return attend(*reinterpret_cast<FrameHead*>(thread.workspace), leaving, finding);
}

#if defined(__CUDACC__)

// For all the lanes that have come to a test together. One that has found nothing stays for its neighbours.
// True if the user has said to leave the access out.
__device__ inline bool report(Thread& thread, uint32_t lanes, uint32_t frame, const Finding& finding) {
  if (!any_lane(lanes, finding.kind != 0)) return false;
  const bool skips = attend_at(thread, frame, false, &finding);
  __syncwarp(lanes);
  return skips;
}

#endif

}  // namespace pkdb::probe::traced
