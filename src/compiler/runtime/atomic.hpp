// Atomic updates of an element of any real or integer type. Each returns the element's old value.
#pragma once

#include "compiler/runtime/base.hpp"

namespace pkrt {

#ifdef PKRT_GPU

// Replaces the bits of `word` that hold a T, from bit `shift` up.
template <class T, class Bits, class Whole, class Update>
__device__ T update_within(Whole* word, int shift, Update update) {
  const Whole mask = Whole(Bits(~Bits(0))) << shift;
  Whole seen = *static_cast<volatile Whole*>(word);
  while (true) {
    const T old = same_bits<T>(Bits(seen >> shift));
    const Whole wanted = (seen & ~mask) | (Whole(same_bits<Bits>(T(update(old)))) << shift);
    if (wanted == seen) return old;  // usual for a minimum or maximum, and it spares the contention
    const Whole found = atomicCAS(word, seen, wanted);
    if (found == seen) return old;
    seen = found;
  }
}

template <class T, class Update>
__device__ T atomic_update(T& element, Update update) {
  // The hardware swaps nothing narrower than 32 bits.
  const auto address = reinterpret_cast<uint64>(&element);
  auto* word = reinterpret_cast<uint32*>(address & ~uint64(3));
  const int shift = int(address & 3) * 8;
  if constexpr (sizeof(T) == 8) {
    return update_within<T, unsigned long long>(reinterpret_cast<unsigned long long*>(&element), 0, update);
  } else if constexpr (sizeof(T) == 4) {
    return update_within<T, uint32>(word, 0, update);
  } else if constexpr (sizeof(T) == 2) {
    return update_within<T, uint16>(word, shift, update);
  } else {
    return update_within<T, uint8>(word, shift, update);
  }
}

template <class T>
__device__ T atomic_sum(T& element, T value) {
  if constexpr (kReal<T> || sizeof(T) == 4) {
    return atomicAdd(&element, value);
  } else if constexpr (sizeof(T) == 8) {
    using Wide = unsigned long long;
    return T(atomicAdd(reinterpret_cast<Wide*>(&element), Wide(value)));
  } else {
    return atomic_update(element, [value](T old) { return old + value; });
  }
}

#else

template <class T, class Update>
T atomic_update(T& element, Update update) {
  T old;
  __atomic_load(&element, &old, __ATOMIC_RELAXED);
  while (true) {
    T wanted = T(update(old));
    if (__atomic_compare_exchange(&element, &old, &wanted, true, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED))
      return old;
  }
}

template <class T>
T atomic_sum(T& element, T value) {
  if constexpr (kReal<T>) {
    return atomic_update(element, [value](T old) { return old + value; });
  } else {
    return __atomic_fetch_add(&element, value, __ATOMIC_ACQ_REL);
  }
}

#endif

// `combine(old, value)` may be tried many times, so the user's operands are evaluated once, by the caller.
template <class T, class Value, class Combine>
PKRT_KERNEL_CODE T atomic_combine(T& element, Value value, Combine combine) {
  return atomic_update(element, [&](T old) { return combine(old, value); });
}

template <class T>
PKRT_KERNEL_CODE T atomic_swap_if(T& element, T expected, T value) {
  return atomic_update(element, [&](T old) { return old == expected ? value : old; });
}

}  // namespace pkrt
