// The probes of a language that is traced rather than translated to C++. nvcc compiles this file to PTX,
// which goes into the debug variant as it is; the variant calls these functions. traced_thread.hpp has the
// table that their numbers refer to.
#pragma once

#include "probe/traced_numbers.hpp"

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

// The rest of what a checked variant calls. This one comes second.
extern "C" __device__ __noinline__ void pkdb_traced_prepare(pkdb::probe::traced::Thread* thread,
                                                            uint32_t state) {
  using namespace pkdb::probe::traced;
  prepare(*thread, *static_cast<State*>(address_of(*thread, state)));
}

// Before an access. The first word of the State then says whether to leave it out.
extern "C" __device__ __noinline__ void pkdb_traced_access(pkdb::probe::traced::Thread* thread,
                                                           uint32_t frame, uint32_t access) {
  pkdb::probe::traced::admit(*thread, frame, access);
}

// After one that may be watched.
extern "C" __device__ __noinline__ void pkdb_traced_written(pkdb::probe::traced::Thread* thread,
                                                            uint32_t frame, uint32_t access) {
  pkdb::probe::traced::report_writes(*thread, frame, access);
}

extern "C" __device__ __noinline__ void pkdb_traced_check(pkdb::probe::traced::Thread* thread, uint32_t frame,
                                                          uint32_t point) {
  pkdb::probe::traced::examine(*thread, frame, point);
}

// For the race and init checks.
extern "C" __device__ __noinline__ void pkdb_traced_fill(pkdb::probe::traced::Thread* thread, uint64_t start,
                                                         uint32_t bytes) {
  pkdb::probe::traced::fill_shared(*thread, start, bytes);
}

extern "C" __device__ __noinline__ void pkdb_traced_barrier(pkdb::probe::traced::Thread* thread,
                                                            uint32_t is_warps) {
  using namespace pkdb::probe::traced;
  if (thread->table != nullptr)
    ++(is_warps != 0 ? state_of(*thread).warp_barriers : state_of(*thread).barriers);
}

extern "C" __device__ __noinline__ void pkdb_traced_visit(pkdb::probe::traced::Thread* thread, uint32_t frame,
                                                          uint32_t shadowed) {
  pkdb::probe::traced::visit(*thread, frame, shadowed);
}

extern "C" __device__ __noinline__ void pkdb_traced_exit(pkdb::probe::traced::Thread* thread) {
  thread->running.~Running();
}

#endif
