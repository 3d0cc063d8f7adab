// Tests of one value of any type.
#pragma once

#include "probe/describe.hpp"
#include "probe/unwritten.hpp"

namespace pkdb::probe {

template <class T>
constexpr bool kIsComplex = Element<T>::kType == Type::kComplex64 || Element<T>::kType == Type::kComplex128;
template <class T>
constexpr bool kIsInexact = Element<T>::kType >= Type::kFloat32;

template <class T>
PKDB_INLINE bool is_finite(const T& value) {
  if constexpr (kIsComplex<T>) {
    return is_finite(value.real()) && is_finite(value.imag());
  } else if constexpr (Element<T>::kType == Type::kFloat32) {
    return __builtin_fabsf(value) <= __FLT_MAX__;
  } else if constexpr (Element<T>::kType == Type::kFloat64) {
    return __builtin_fabs(value) <= 1.7976931348623157e308;
  } else {
    return true;
  }
}

enum class Oddity : uint8_t { kFinite, kNan, kInfinity, kMinusInfinity };

template <class T>
PKDB_INLINE Oddity oddity_of(const T& value) {
  if constexpr (kIsComplex<T>) {
    const Oddity imaginary = oddity_of(value.imag());
    return imaginary == Oddity::kNan || is_finite(value.real()) ? imaginary : oddity_of(value.real());
  } else if constexpr (kIsInexact<T>) {
    if (is_finite(value)) return Oddity::kFinite;
    return value > 0 ? Oddity::kInfinity : value < 0 ? Oddity::kMinusInfinity : Oddity::kNan;
  } else {
    return Oddity::kFinite;
  }
}

// The checks that it may fail. A NaN may have been made from an infinity.
PKDB_INLINE uint8_t kinds_of(Oddity oddity) {
  return oddity == Oddity::kFinite ? 0 : oddity == Oddity::kNan ? kNan | kInfinity : kInfinity;
}

template <class T>
PKDB_INLINE bool has_mark(const T* element) {
  constexpr int kBytes = kIsComplex<T> ? sizeof(T) / 2 : sizeof(T);
  if constexpr (kBytes == 8) {
    uint64_t bits = 0;
    __builtin_memcpy(&bits, element, kBytes);
    return bits == kUnwritten<8>;
  } else if constexpr (kBytes == 4) {
    uint32_t bits = 0;
    __builtin_memcpy(&bits, element, kBytes);
    return bits == kUnwritten<4>;
  } else {
    return kBytes == 1 && *reinterpret_cast<const uint8_t*>(element) == kUnwritten<1>;
  }
}

// Its high bits tell values apart, and best those that are close.
template <class T>
PKDB_INLINE uint64_t digest_of(const T& value) {
  constexpr uint64_t kGolden = 0x9E3779B97F4A7C15;
  uint64_t words[2] = {};
  __builtin_memcpy(words, &value, sizeof(T) < sizeof words ? sizeof(T) : sizeof words);
  const uint64_t bits = words[0] + (words[1] ^ words[1] >> 32) * kGolden;
  return (bits ^ bits >> 32) * kGolden;
}

// Past the caches, since an atomic may have changed it.
template <class T>
PKDB_INLINE T read_afresh(const T* element) {
  if constexpr (kIsComplex<T>) {
    const auto* const parts = reinterpret_cast<const volatile typename T::value_type*>(element);
    const typename T::value_type real = parts[0];
    const typename T::value_type imaginary = parts[1];
    return T(real, imaginary);
  } else {
    return *static_cast<const volatile T*>(element);
  }
}

}  // namespace pkdb::probe
