// The bits of a register as a number of an instruction's type, and back.
#pragma once

#include <bit>
#include <cmath>

#include "machine.hpp"

inline bool is_float(const Type& type) {
  return type.kind == 'f' || type.kind == 'h';
}

// Cut to the type's width, and extended by its sign.
inline uint64_t fitted(uint64_t bits, const Type& type) {
  const int spare = 64 - type.bits * type.count;
  return type.kind == 's' ? static_cast<uint64_t>(static_cast<int64_t>(bits << spare) >> spare)
                          : bits << spare >> spare;
}

inline double to_real(uint64_t bits, const Type& type) {
  if (type.bits == 64) return std::bit_cast<double>(bits);
  if (type.bits == 32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (type.kind == 'h') return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
  return static_cast<double>(std::bit_cast<_Float16>(static_cast<uint16_t>(bits)));
}

inline uint64_t from_real(double value, const Type& type) {
  if (type.bits == 64) return std::bit_cast<uint64_t>(value);
  if (type.kind == 'f' && type.bits == 16) return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  if (type.bits == 32) return bits;
  return std::isnan(value) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

using Table = std::map<std::string, Handler>;
Table arithmetic_opcodes();
Table other_opcodes();
