// A size or a position in a GPU's three dimensions. Positions are numbered with x running fastest.
#pragma once

#include <array>
#include <cstdint>

namespace pkdb {

using Extent = std::array<uint64_t, 3>;

inline uint64_t volume(const Extent& size) {
  return size[0] * size[1] * size[2];
}

inline uint64_t number_in(const Extent& size, const Extent& at) {
  return (at[2] * size[1] + at[1]) * size[0] + at[0];
}

inline Extent coordinates_in(const Extent& size, uint64_t number) {
  return {number % size[0], number / size[0] % size[1], number / size[0] / size[1]};
}

}  // namespace pkdb
