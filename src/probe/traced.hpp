// The probes of a language that is traced rather than translated to C++. nvcc compiles this file to PTX,
// which goes into the debug variant as it is; the variant calls the four functions at the end.
//
// Tracing inlines every call and unrolls compile-time loops, so the stack at each probe is known beforehand.
// It is read from a table, and only when a thread may stop. The variant itself just stores each value, once,
// in a buffer of the thread's own.
//
// The table is 64-bit words. The first is the control block's address, and the others are named by index:
//   a frame     its FrameRecord; its caller, or 0; then for each variable a Variable and a place
//   a place     an offset into the buffer; or minus the index of a constant
//   a check     its number, the place of its values, their Format, their rank, and their extents
//
// The buffer starts with kTracedBufferHead bytes for the Thread, and its workspace has kTracedFrameBytes for
// each frame and kTracedSlotBytes for each variable of the largest stack.
#pragma once

#include "probe/probe.hpp"

namespace pkdb::probe::traced {

enum Format : uint32_t { kHalf, kBrain, kSingle, kDouble };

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

PKDB_INLINE void* address_of(Thread& thread, int64_t place) {
  if (place < 0) return const_cast<int64_t*>(thread.table - place);
  return reinterpret_cast<char*>(&thread) + place;
}

PKDB_OUTLINE void attend_at(Thread& thread, uint32_t frame, bool leaving, const Finding* finding) {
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
  attend(*reinterpret_cast<FrameHead*>(thread.workspace), leaving, finding);
}

PKDB_INLINE double value_at(const void* values, uint32_t index, int64_t format) {
  if (format == kDouble) return static_cast<const double*>(values)[index];
  if (format == kSingle) return static_cast<const float*>(values)[index];
  const uint32_t bits = static_cast<const uint16_t*>(values)[index];
  if (format == kBrain) return from_word<float>(bits << 16);
  // Only a half that is not finite matters.
  return (bits & 0x7C00) != 0x7C00
             ? 0
             : from_word<float>((bits & 0x8000) << 16 | 0x7F800000 | (bits & 0x3FF) << 13);
}

// Fills in the first value of one of these kinds, if there is one.
PKDB_INLINE bool find_bad_value(Thread& thread, const int64_t* check, uint8_t kinds, Finding& finding) {
  const int64_t rank = check[3];
  const int64_t* const extents = check + 4;
  int64_t count = 1;
  for (int64_t axis = 0; axis < rank; ++axis) count *= extents[axis];
  for (uint32_t i = 0; i < count; ++i) {
    const double value = value_at(address_of(thread, check[1]), i, check[2]);
    const uint8_t kind = value != value ? kNan : value - value != 0 ? kInfinity : 0;
    if ((kind & kinds) == 0) continue;
    finding = {static_cast<uint16_t>(check[0]), kind, Type::kFloat64, sizeof value,
               static_cast<uint8_t>(rank)};
    finding.value[0] = as_word(value);
    for (uint32_t axis = 0, rest = i; axis < rank; rest /= static_cast<uint32_t>(extents[axis++])) {
      finding.index[axis] = rest % static_cast<uint32_t>(extents[axis]);
    }
    return true;
  }
  return false;
}

}  // namespace pkdb::probe::traced

#if defined(__CUDACC__)

// With a null `table` the probes do nothing.
extern "C" __device__ __noinline__ void pkdb_traced_enter(pkdb::probe::traced::Thread* thread,
                                                          const int64_t* table, uint32_t workspace) {
  using namespace pkdb::probe;
  auto* const control = table != nullptr ? reinterpret_cast<Control*>(table[0]) : nullptr;
  new (&thread->running) Running(Given{control, position().thread});
  thread->table = table;
  thread->workspace = reinterpret_cast<char*>(thread) + workspace;
}

// `site` is kLeaveSite at a function's end, and `standing` the site that the thread is then at.
extern "C" __device__ __noinline__ void pkdb_traced_at(pkdb::probe::traced::Thread* thread, uint32_t frame,
                                                       uint32_t site, uint32_t standing) {
  using namespace pkdb::probe;
  const volatile Control* const control = thread->running.control;
  if (control == nullptr) return;
  *thread->running.where = static_cast<uint16_t>(standing + 1);
  const uint32_t lanes = lanes_here();
  if (!any_lane(lanes, (control->orders.armed[site] | control->stop.phase) != 0)) return;
  traced::attend_at(*thread, frame, site == kLeaveSite, nullptr);
  // The kernel's next instruction may be one that the whole warp must execute together.
  __syncwarp(lanes);
}

extern "C" __device__ __noinline__ void pkdb_traced_check(pkdb::probe::traced::Thread* thread, uint32_t frame,
                                                          uint32_t check) {
  using namespace pkdb::probe;
  const volatile Control* const control = thread->running.control;
  if (control == nullptr) return;
  const uint32_t lanes = lanes_here();
  Finding finding{};  // A lane that has found nothing stays for its neighbours.
  const uint8_t kinds = control->orders.checks.kinds;
  if (!any_lane(lanes, traced::find_bad_value(*thread, thread->table + check, kinds, finding))) return;
  traced::attend_at(*thread, frame, false, &finding);
  __syncwarp(lanes);
}

extern "C" __device__ __noinline__ void pkdb_traced_exit(pkdb::probe::traced::Thread* thread) {
  thread->running.~Running();
}

#endif
