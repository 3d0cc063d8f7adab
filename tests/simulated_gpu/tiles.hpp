// Hopper's copies and products of whole tiles.
#pragma once

#include "numbers.hpp"

// What the simulator keeps in a CUtensorMap. The columns come first.
struct TensorMap {
  uint8_t* address;
  uint64_t extent[2];
  uint64_t row_bytes;
  uint32_t box[2];
  uint32_t element_bytes;
  uint32_t swizzle_bytes;
};

// cp.async.bulk.tensor. Returns how many bytes a load has brought.
int64_t copy_tensor(Lane& lane, const Instruction& i);
Table tile_opcodes();
