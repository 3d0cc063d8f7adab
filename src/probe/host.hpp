// The functions through which the agent gives a kernel's library its control block.
#pragma once

#include <sys/mman.h>

#include "probe/platform.hpp"

#if defined(__HIPCC__)
#define PKDB_GPU(name) hip##name
#define PKDB_GPU_SYMBOL(name) HIP_SYMBOL(name)
#elif defined(__CUDACC__)
#define PKDB_GPU(name) cuda##name
#define PKDB_GPU_SYMBOL(name) name
#endif

namespace pkdb::probe {

enum Placement : int { kOnHost, kOnGpu, kOuter };

struct Block {
  Control* control;
  size_t bytes;
  struct sigaction displaced;
  // The last launch's memory. It stays mapped until the next, because the engine may not have heard of the
  // end.
  void* retired;
  size_t retired_bytes;
};

[[maybe_unused]] static Block blocks[3];

// A debugger swallows the trap, so this runs only if it has died. The kernel must then run on.
static inline void disarm_on_stray_trap(int /*signal*/) {
  if (host_control != nullptr) host_control->orders.disarmed = 1;
  if (outer_control != nullptr) outer_control->orders.disarmed = 1;
}

static inline Control* open_on_host(Block& block, const void* orders, size_t orders_bytes) {
  if (block.retired != nullptr) munmap(block.retired, block.retired_bytes);
  block.retired = nullptr;
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* const memory = mmap(nullptr, block.bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  __builtin_memcpy(memory, orders, orders_bytes);
  struct sigaction action {};
  action.sa_handler = disarm_on_stray_trap;
  sigaction(SIGTRAP, &action, &block.displaced);
  return static_cast<Control*>(memory);
}

#if defined(PKDB_HAS_DEVICE)

static inline bool point_device_at(Control* control) {
  return PKDB_GPU(MemcpyToSymbol)(PKDB_GPU_SYMBOL(device_control), &control, sizeof(void*)) == 0 &&
         PKDB_GPU(DeviceSynchronize)() == 0;
}

static inline Control* open_on_gpu(const Block& block, const void* orders, size_t orders_bytes) {
  void* memory = nullptr;
  // cuda-gdb refuses to read the last bytes of an allocation whose size is not round.
  const size_t rounded = (block.bytes + 0xFFFF) & ~size_t{0xFFFF};
  if (PKDB_GPU(DeviceSynchronize)() != 0 || PKDB_GPU(Malloc)(&memory, rounded) != 0) return nullptr;
  if (PKDB_GPU(Memset)(memory, 0, block.bytes) == 0 &&
      PKDB_GPU(Memcpy)(memory, orders, orders_bytes, PKDB_GPU(MemcpyHostToDevice)) == 0 &&
      point_device_at(static_cast<Control*>(memory))) {
    return static_cast<Control*>(memory);
  }
  static_cast<void>(PKDB_GPU(Free)(memory));
  return nullptr;
}

static inline uint64_t close_on_gpu(const Block& block) {
  uint64_t bad_accesses = 0;
  // A fault is the program's to hear of, at its next call.
  static_cast<void>(PKDB_GPU(DeviceSynchronize)());
  static_cast<void>(PKDB_GPU(Memcpy)(&bad_accesses, &block.control->bad_accesses, sizeof bad_accesses,
                                     PKDB_GPU(MemcpyDeviceToHost)));
  point_device_at(nullptr);
  static_cast<void>(PKDB_GPU(Free)(block.control));
  return bad_accesses;
}

#else

static inline Control* open_on_gpu(const Block& /*block*/, const void* /*orders*/, size_t /*orders_bytes*/) {
  return nullptr;
}

static inline uint64_t close_on_gpu(const Block& /*block*/) {
  return 0;
}

#endif

}  // namespace pkdb::probe

// Makes a zeroed control block of `bytes` that starts with `orders`, and returns its address; null if it
// cannot. `placement` is a Placement: 0 for a CPU kernel, 1 for a GPU kernel, 2 for PKDB_ENTER_OUTER code.
// Without an open block, probes do nothing.
extern "C" __attribute__((visibility("default"), used)) inline void* pkdb_probe_open(int placement,
                                                                                     const void* orders,
                                                                                     size_t orders_bytes,
                                                                                     size_t bytes) {
  using namespace pkdb::probe;
  Block& block = blocks[placement];
  block.bytes = bytes;
  block.control = placement == kOnGpu ? open_on_gpu(block, orders, orders_bytes)
                                      : open_on_host(block, orders, orders_bytes);
  if (placement != kOnGpu) (placement == kOuter ? outer_control : host_control) = block.control;
  return block.control;
}

// Waits for the device and frees the block. Returns how many accesses were found out of bounds.
extern "C" __attribute__((visibility("default"), used)) inline uint64_t pkdb_probe_close(int placement) {
  using namespace pkdb::probe;
  const Block block = blocks[placement];
  blocks[placement].control = nullptr;
  if (block.control == nullptr) return 0;
  if (placement == kOnGpu) return close_on_gpu(block);
  (placement == kOuter ? outer_control : host_control) = nullptr;
  sigaction(SIGTRAP, &block.displaced, nullptr);
  const uint64_t bad_accesses = block.control->bad_accesses;
  madvise(block.control, block.bytes, MADV_DONTNEED);
  blocks[placement].retired = block.control;
  blocks[placement].retired_bytes = block.bytes;
  return bad_accesses;
}
