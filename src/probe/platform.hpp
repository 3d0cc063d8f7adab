// What differs between a CPU, CUDA and HIP.
#pragma once

#include "probe/layout.hpp"

#if defined(__HIPCC__)
#include <hip/hip_runtime.h>
#endif
// NOLINTBEGIN(modernize-deprecated-headers)
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
// NOLINTEND(modernize-deprecated-headers)
#if defined(_OPENMP)
#include <omp.h>
#endif

#if defined(__CUDACC__) || defined(__HIPCC__)
#define PKDB_HAS_DEVICE 1
#define PKDB_FUNCTION __host__ __device__ inline
#else
#define PKDB_FUNCTION inline
#endif
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define PKDB_ON_DEVICE 1
#endif

// The compute capability, as in 90. PTX that is compiled for one and assembled for another must be told.
#if defined(__CUDA_ARCH__) && !defined(PKDB_CAPABILITY)
#define PKDB_CAPABILITY (__CUDA_ARCH__ / 10)
#endif

#define PKDB_INLINE __attribute__((always_inline)) PKDB_FUNCTION
#if defined(__CUDACC__) && !defined(__HIPCC__)
#define PKDB_OUTLINE static __noinline__ __host__ __device__
#define PKDB_NEVER_INLINE __noinline__ PKDB_FUNCTION
#elif defined(__HIPCC__)
#define PKDB_OUTLINE [[maybe_unused]] static __attribute__((noinline)) __host__ __device__
#define PKDB_NEVER_INLINE __attribute__((noinline)) PKDB_FUNCTION
#else
#define PKDB_OUTLINE [[maybe_unused]] static __attribute__((noinline))
#define PKDB_NEVER_INLINE __attribute__((noinline)) PKDB_FUNCTION
#endif

namespace pkdb::probe {

struct FrameHead;

// A kernel is one translation unit, so each kernel has its own of these.
[[maybe_unused]] static Control* host_control;
[[maybe_unused]] static Control* outer_control;
#if defined(PKDB_HAS_DEVICE)
static __device__ Control* device_control;
#endif

// Threads that stop together are a group. `member` numbers a thread in its group, `thread` in the launch.
struct Position {
  uint64_t group;
  uint64_t thread;
  uint32_t member;
};

// Waits are counted in naps, not timed, and no nap counts while a stop is sealed: the user may think
// for as long as they like.
#if defined(PKDB_ON_DEVICE)

constexpr bool kOnDevice = true;
constexpr uint32_t kNapsPerMillisecond = 50;

PKDB_INLINE Control* launch_control() {
  return device_control;
}

PKDB_INLINE uint32_t group_size() {
  return blockDim.x * blockDim.y * blockDim.z;
}

PKDB_INLINE Position position() {
  const uint32_t member = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  const uint64_t group = blockIdx.x + uint64_t{gridDim.x} * (blockIdx.y + uint64_t{gridDim.y} * blockIdx.z);
  return {group, group * group_size() + member, member};
}

// A GPU has no thread-local storage.
PKDB_FUNCTION FrameHead*& innermost_frame() {
  __shared__ FrameHead* frames[kMaxMembers];
  return frames[position().member];
}

PKDB_INLINE void describe_geometry(volatile Stop& stop) {
  stop.grid[0] = gridDim.x;
  stop.grid[1] = gridDim.y;
  stop.grid[2] = gridDim.z;
  stop.block[0] = blockDim.x;
  stop.block[1] = blockDim.y;
  stop.block[2] = blockDim.z;
}

PKDB_INLINE uint32_t native_thread() {
  return 0;
}

PKDB_INLINE void fence() {
  __threadfence();
}

PKDB_INLINE uint32_t add(volatile uint32_t& word, uint32_t amount) {
  return atomicAdd(const_cast<uint32_t*>(&word), amount);
}

PKDB_INLINE void count_one(volatile uint64_t& word) {
  atomicAdd(reinterpret_cast<unsigned long long*>(const_cast<uint64_t*>(&word)), 1ULL);
}

PKDB_INLINE void set_bits(volatile uint32_t& word, uint32_t bits) {
  atomicOr(const_cast<uint32_t*>(&word), bits);
}

PKDB_INLINE bool replace(volatile uint32_t& word, uint32_t expected, uint32_t desired) {
  return atomicCAS(const_cast<uint32_t*>(&word), expected, desired) == expected;
}

PKDB_INLINE bool replace(volatile uint64_t& word, uint64_t expected, uint64_t desired) {
  return atomicCAS(reinterpret_cast<unsigned long long*>(const_cast<uint64_t*>(&word)), expected, desired) ==
         expected;
}

// Orders the thread's accesses before it with those after it, except for a store with a later load.
PKDB_INLINE void light_fence() {
  __threadfence();
}

PKDB_INLINE void pass_turn(uint32_t& word, uint32_t turn) {
  __threadfence_system();
  *static_cast<volatile uint32_t*>(&word) = turn;
}

PKDB_INLINE uint32_t look_at_turn(const uint32_t& word) {
  const uint32_t turn = *static_cast<const volatile uint32_t*>(&word);
  if (turn != kHostsTurn) __threadfence_system();
  return turn;
}

// A thread's volatile loads are made in order.
PKDB_INLINE void order_reads() {}

PKDB_INLINE void flush_output() {}

#if defined(__CUDA_ARCH__)

PKDB_INLINE uint32_t lanes_here() {
  return __activemask();
}

PKDB_INLINE bool any_lane(uint32_t lanes, bool mine) {
  return __any_sync(lanes, mine) != 0;
}

PKDB_INLINE void nap() {
  __nanosleep(20000);
}

PKDB_INLINE void doze(uint32_t /*dozes*/) {
  nap();
}

PKDB_INLINE void await_host(uint32_t /*polls*/) {
  __nanosleep(500);
}

PKDB_INLINE void copy_16(uint64_t from, uint64_t to) {
  asm volatile("{ .reg .b64 a, b; ld.volatile.v2.b64 {a, b}, [%0]; st.v2.b64 [%1], {a, b}; }" ::"l"(from),
               "l"(to)
               : "memory");
}

PKDB_INLINE void describe_shared_memory(Mailbox& mailbox) {
  uint32_t rank = 0;
  uint32_t bytes = 0;
  asm("cvta.shared.u64 %0, %1;" : "=l"(mailbox.shared_base) : "l"(uint64_t{0}));
  asm("mov.u32 %0, %%total_smem_size;" : "=r"(bytes));
#if PKDB_CAPABILITY >= 90
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  bytes += 1024;  // The system's own part comes first.
#endif
  mailbox.shared_first = rank << 24;
  mailbox.shared_bytes = bytes;
}

// From sm_90 an mbarrier lives in a cache that loads do not see. `inval` writes it back to shared memory,
// from where its next use takes it up unchanged, and does nothing to a word that is no barrier. PTX promises
// neither; tests/tiles and tests/cute step pipelines on the device to hold it to both.
PKDB_INLINE void write_back_mbarrier([[maybe_unused]] uint32_t address) {
#if PKDB_CAPABILITY >= 90
  asm volatile("mbarrier.inval.shared.b64 [%0];" ::"r"(address) : "memory");
#endif
}

// Turns the address into an offset if it lies in the block's shared memory.
PKDB_INLINE bool to_shared_offset(int64_t& address) {
  const void* const pointer = reinterpret_cast<const void*>(address);
  if (!__isShared(pointer)) return false;
  address = static_cast<int64_t>(__cvta_generic_to_shared(pointer));
  return true;
}

#else  // HIP: compiled, not run

PKDB_INLINE uint32_t lanes_here() {
  return 0;
}

PKDB_INLINE bool any_lane(uint32_t /*lanes*/, bool mine) {
  return __any(mine) != 0;
}

PKDB_INLINE void nap() {
  for (int i = 0; i < 4; ++i) __builtin_amdgcn_s_sleep(127);
}

PKDB_INLINE void doze(uint32_t /*dozes*/) {
  nap();
}

PKDB_INLINE void await_host(uint32_t /*polls*/) {
  __builtin_amdgcn_s_sleep(16);
}

PKDB_INLINE void copy_16(uint64_t from, uint64_t to) {
  for (int word = 0; word < 2; ++word)
    reinterpret_cast<uint64_t*>(to)[word] = reinterpret_cast<const volatile uint64_t*>(from)[word];
}

PKDB_INLINE void describe_shared_memory(Mailbox& mailbox) {
  mailbox.shared_first = 0;
  mailbox.shared_bytes = 64 << 10;  // Past a block's own, a load gives 0 and a store is dropped.
  mailbox.shared_base = reinterpret_cast<uint64_t>(&innermost_frame()) & ~uint64_t{0xFFFFFFFF};
}

PKDB_INLINE void write_back_mbarrier(uint32_t /*address*/) {}

PKDB_INLINE bool to_shared_offset(int64_t& address) {
  using Flat = const __attribute__((address_space(0))) void*;
  if (!__builtin_amdgcn_is_shared((Flat)address)) return false;
  address &= 0xFFFFFFFF;
  return true;
}

#endif

#else  // a CPU

constexpr bool kOnDevice = false;
constexpr uint32_t kNapsPerMillisecond = 6;

[[maybe_unused]] static __thread FrameHead* innermost_host_frame;

// Declared constant, so that a loop over iterations asks once.
__attribute__((const)) int openmp_thread() noexcept __asm__("omp_get_thread_num");

PKDB_INLINE Control* launch_control() {
  return host_control;
}

PKDB_INLINE uint32_t group_size() {
#if defined(_OPENMP)
  const auto threads = static_cast<uint32_t>(omp_get_num_threads());
  return threads < kMaxMembers ? threads : kMaxMembers;
#else
  return 1;
#endif
}

PKDB_INLINE Position position() {
#if defined(_OPENMP)
  const auto thread = static_cast<uint32_t>(openmp_thread());
  return {0, thread, thread};
#else
  return {0, 0, 0};
#endif
}

PKDB_INLINE FrameHead*& innermost_frame() {
  return innermost_host_frame;
}

PKDB_INLINE void describe_geometry(volatile Stop& /*stop*/) {}

PKDB_INLINE uint32_t native_thread() {
  return static_cast<uint32_t>(syscall(SYS_gettid));
}

PKDB_INLINE void fence() {
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

PKDB_INLINE uint32_t add(volatile uint32_t& word, uint32_t amount) {
  return __atomic_fetch_add(&word, amount, __ATOMIC_SEQ_CST);
}

PKDB_INLINE void count_one(volatile uint64_t& word) {
  __atomic_fetch_add(&word, 1, __ATOMIC_RELAXED);
}

PKDB_INLINE void set_bits(volatile uint32_t& word, uint32_t bits) {
  __atomic_fetch_or(&word, bits, __ATOMIC_RELAXED);
}

PKDB_INLINE bool replace(volatile uint32_t& word, uint32_t expected, uint32_t desired) {
  return __atomic_compare_exchange_n(&word, &expected, desired, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

PKDB_INLINE bool replace(volatile uint64_t& word, uint64_t expected, uint64_t desired) {
  return __atomic_compare_exchange_n(&word, &expected, desired, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

PKDB_INLINE void light_fence() {
  __atomic_thread_fence(__ATOMIC_ACQ_REL);
}

PKDB_INLINE uint32_t lanes_here() {
  return 1;
}

PKDB_INLINE bool any_lane(uint32_t /*lanes*/, bool mine) {
  return mine;
}

PKDB_INLINE void nap() {
  const timespec delay{0, 100000};
  nanosleep(&delay, nullptr);
}

// For a wait that may last as long as the user thinks: the longer it has been, the longer the sleep.
PKDB_INLINE void doze(uint32_t dozes) {
  const timespec delay{0, dozes < 200 ? 50'000 : 2'000'000};
  nanosleep(&delay, nullptr);
}

PKDB_INLINE void await_host(uint32_t polls) {
  doze(polls);
}

PKDB_INLINE void pass_turn(uint32_t& word, uint32_t turn) {
  __atomic_store_n(&word, turn, __ATOMIC_RELEASE);
}

PKDB_INLINE uint32_t look_at_turn(const uint32_t& word) {
  return __atomic_load_n(&word, __ATOMIC_ACQUIRE);
}

PKDB_INLINE void order_reads() {
  __atomic_thread_fence(__ATOMIC_ACQUIRE);
}

PKDB_INLINE void flush_output() {
  fflush(stdout);
}

PKDB_INLINE void copy_16(uint64_t from, uint64_t to) {
  __builtin_memcpy(reinterpret_cast<void*>(to), reinterpret_cast<const void*>(from), 16);
}

PKDB_INLINE void describe_shared_memory(Mailbox& /*mailbox*/) {}

PKDB_INLINE void write_back_mbarrier(uint32_t /*address*/) {}

PKDB_INLINE bool to_shared_offset(int64_t& /*address*/) {
  return false;
}

#endif

}  // namespace pkdb::probe
