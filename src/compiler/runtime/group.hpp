// Threads that wait for each other and add up their values: a team, or a block of a GPU reduction.
#pragma once

#include "compiler/runtime/reducers.hpp"

namespace pkrt {

// Room for one number of any type.
struct alignas(16) Slot {
  char bytes[16];
};

template <class T>
constexpr int kSlotsFor = int((sizeof(T) + sizeof(Slot) - 1) / sizeof(Slot));

#ifndef PKRT_GPU
int yield_processor() __asm__("sched_yield");

struct alignas(64) Barrier {
  int arrived;
  int phase;

  void wait(int threads) {
    const int current = __atomic_load_n(&phase, __ATOMIC_ACQUIRE);
    if (__atomic_add_fetch(&arrived, 1, __ATOMIC_ACQ_REL) == threads) {
      __atomic_store_n(&arrived, 0, __ATOMIC_RELAXED);
      __atomic_store_n(&phase, current ^ 1, __ATOMIC_RELEASE);
      return;
    }
    // A team may have more threads than the machine has cores, so spinning alone would not do.
    for (unsigned spins = 0; __atomic_load_n(&phase, __ATOMIC_ACQUIRE) == current; ++spins) {
      if (spins > 200) yield_processor();
    }
  }
};
#endif

template <class T>
struct Prefix {
  T before;  // the sum over lower ranks
  T total;
};

struct Group {
  int member;
  int members;
  bool writes;  // false in all vector lanes but the first: they hold copies, and only read
  Slot* slots;  // for one value a member

#ifdef PKRT_GPU
  __device__ void wait() const {
    __syncthreads();
  }
#else
  Barrier* barrier;

  void wait() const {
    if (members > 1) barrier->wait(members);
  }
#endif

  // Every member gets the same result, joined in an order that depends only on the group's size.
  template <class Reducer, class T>
  PKRT_KERNEL_CODE T reduce(T value) const {
    T* values = reinterpret_cast<T*>(slots);
    if (writes) values[member] = value;
    wait();
    for (int left = members; left > 1; left = (left + 1) / 2) {
      const int partner = member + (left + 1) / 2;
      if (writes && partner < left) values[member] = Reducer::join(values[member], values[partner]);
      wait();
    }
    const T total = values[0];
    wait();
    return total;
  }

  template <class T>
  PKRT_KERNEL_CODE Prefix<T> prefix(T value) const {
    T* values = reinterpret_cast<T*>(slots);
    if (writes) values[member] = value;
    wait();
    for (int distance = 1; distance < members; distance *= 2) {
      if (member >= distance) value = values[member - distance] + value;
      wait();
      if (writes) values[member] = value;
      wait();
    }
    const Prefix<T> result{member == 0 ? T() : values[member - 1], values[members - 1]};
    wait();
    return result;
  }
};

// The vector lanes of one team thread. On the CPU there is one.
struct Lanes {
#ifdef PKRT_GPU
  __device__ static int lane() {
    return int(threadIdx.x);
  }
  __device__ static int count() {
    return int(blockDim.x);
  }

#ifdef PKRT_HIP
  // The lanes of a wave cannot drift apart.
  __device__ static void wait() {
    __threadfence_block();
  }
  __device__ static int word_of(int word, int source) {
    return __shfl(word, source, count());
  }
#else
  __device__ static unsigned mask() {
    return count() == 32 ? ~0U : ((1U << count()) - 1) << (threadIdx.y * blockDim.x % 32);
  }
  __device__ static void wait() {
    __syncwarp(mask());
  }
  __device__ static int word_of(int word, int source) {
    return __shfl_sync(mask(), word, source, count());
  }
#endif

  template <class T>
  __device__ static T value_of(T value, int source) {
    union {
      int words[(sizeof(T) + 3) / 4];
      T value;
    } both{};
    both.value = value;
    for (int& word : both.words) word = word_of(word, source);
    return both.value;
  }
#else
  static int lane() {
    return 0;
  }
  static int count() {
    return 1;
  }
  static void wait() {}
  template <class T>
  static T value_of(T value, int /*source*/) {
    return value;
  }
#endif

  template <class T>
  PKRT_KERNEL_CODE static T sum(T value) {
    for (int distance = 1; distance < count(); distance *= 2)
      value = value + value_of(value, lane() ^ distance);
    wait();
    return value;
  }

  template <class T>
  PKRT_KERNEL_CODE static Prefix<T> prefix(T value) {
    for (int distance = 1; distance < count(); distance *= 2) {
      const T lower = value_of(value, greatest(lane() - distance, 0));
      if (lane() >= distance) value = lower + value;
    }
    const T previous = value_of(value, greatest(lane() - 1, 0));
    return {lane() == 0 ? T() : previous, value_of(value, count() - 1)};
  }
};

}  // namespace pkrt
