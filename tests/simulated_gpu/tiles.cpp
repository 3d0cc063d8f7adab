// The instructions that move and multiply whole tiles, as Triton uses them on Hopper.
#include "tiles.hpp"

#include <cstring>

namespace {

// Rows of `width` bytes, whose 16-byte pieces are permuted.
uint64_t swizzled(uint64_t address, uint64_t width) {
  return address ^ (address >> 7 & (width / 16 - 1)) << 4;
}

uint16_t& half_at(const Lane& lane, uint64_t address) {
  return *reinterpret_cast<uint16_t*>(lane.shared_at(address));
}

// Lane 8 n + r has the address of row r of matrix n, and each lane holds two neighbours of each matrix.
void move_matrices(Warp& warp, uint32_t mask) {
  uint32_t rows[32] = {};
  EACH_LANE {
    const Operand& address = i[i.text[0] == 'l' ? 1 : 0];
    rows[id] = lane.get(address) + address.offset;
  }
  EACH_LANE {
    const bool is_load = i.text[0] == 'l';
    const std::vector<Operand>& registers = i[is_load ? 0 : 1].items;
    for (size_t n = 0; n < registers.size(); ++n) {
      const auto cell = [&](uint32_t half) -> uint16_t& {
        const uint32_t row = id / 4, column = id % 4 * 2 + half;
        return half_at(lane,
                       i.has("trans"_m) ? rows[8 * n + column] + 2 * row : rows[8 * n + row] + 2 * column);
      };
      if (is_load) {
        lane.set(registers[n], cell(0) | uint32_t{cell(1)} << 16);
      } else {
        cell(0) = lane.get(registers[n]);
        cell(1) = lane.get(registers[n]) >> 16;
      }
    }
  }
}

uint32_t described_element(const Lane& lane, uint64_t descriptor, uint32_t bytes, bool is_turned,
                           uint64_t row, uint64_t k) {
  const auto field = [&](int shift) { return 16 * (descriptor >> shift & 0x3FFF); };
  if (descriptor >> 62 == 0) give_up("a matrix with no swizzle is not simulated");
  const uint64_t width = 256 >> (descriptor >> 62);
  const uint64_t offset =
      is_turned ? 2 * row / width * field(16) + 2 * row % width + k / 8 * field(32) + k % 8 * width
                : row / 8 * field(32) + row % 8 * width + bytes * k;
  uint32_t bits = 0;
  std::memcpy(&bits, lane.shared_at(swizzled(field(0) + offset, width)), bytes);
  return bits;
}

// One of 32 bits is a tf32, whose last 13 the tensor cores do not read.
double factor(uint64_t bits, Type type) {
  return to_real(type.bits == 32 ? bits >> 13 << 13 : bits, type);
}

// A warp's 16 rows of the left factor, each of 32 bytes.
struct Rows {
  explicit Rows(const Instruction& i) : type(i.types[1]), packed(32 / type.bits) {
    if (type.bits < 16 || type.bits > 32 || i.types[0].bits != 32) give_up(i.text + " is not simulated");
  }

  // With a lane's share. `element` is told where each lies in its four registers, and in the matrix.
  void fill(uint32_t id, const auto& element) {
    for (uint32_t at = 0; at < 4 * packed; ++at) {
      const uint32_t number = at / packed, row = id / 4 + number % 2 * 8;
      const uint32_t k = (id % 4 + number / 2 * 4) * packed + at % packed;
      values[row][k] = factor(element(number, at % packed * 16, row, k), type);
    }
  }

  Type type;
  uint32_t packed;  // elements to a register
  double values[16][16] = {};
};

const Instruction& common_instruction(Warp& warp, uint32_t mask) {
  return waited_at(warp.lanes[std::countr_zero(mask)]);
}

// wgmma. A warp has 16 of its group's 64 rows.
void multiply_in_group(Warp& warp, uint32_t mask) {
  Rows left(common_instruction(warp, mask));
  const uint32_t bytes = 4 / left.packed;
  EACH_LANE left.fill(id, [&](uint32_t number, uint32_t shift, uint32_t row, uint32_t k) -> uint64_t {
    if (!i[1].items.empty()) return lane.get(i[1].items[number]) >> shift;
    return described_element(lane, lane.get(i[1]), bytes, bytes == 2 && lane.get(i[6]) != 0,
                             lane.thread / 32 % 4 * 16 + row, k);
  });
  EACH_LANE {
    const bool is_turned = bytes == 2 && lane.get(i.operands.back()) != 0;
    for (size_t n = 0; n < i[0].items.size(); ++n) {
      double sum = (lane.get(i[3]) & 1) != 0 ? to_real(lane.get(i[0].items[n]), i.types[0]) : 0;
      for (uint32_t k = 0; k < 8 * left.packed; ++k) {
        const uint32_t right =
            described_element(lane, lane.get(i[2]), bytes, is_turned, id % 4 * 2 + n / 4 * 8 + n % 2, k);
        sum += left.values[id / 4 + n / 2 % 2 * 8][k] * factor(right, left.type);
      }
      lane.set(i[0].items[n], from_real(sum, i.types[0]));
    }
  }
}

// mma, of 16 rows and 8 columns.
void multiply_in_warp(Warp& warp, uint32_t mask) {
  Rows left(common_instruction(warp, mask));
  double right[8][16] = {};
  EACH_LANE {
    if (i[1].items.size() != 4) give_up(i.text + " is not simulated");
    left.fill(id, [&](uint32_t number, uint32_t shift, uint32_t, uint32_t) {
      return lane.get(i[1].items[number]) >> shift;
    });
    for (uint32_t at = 0; at < 2 * left.packed; ++at) {
      const uint32_t number = at / left.packed, part = at % left.packed;
      right[id / 4][(id % 4 + 4 * number) * left.packed + part] =
          factor(lane.get(i[2].items[number]) >> 16 * part, left.type);
    }
  }
  EACH_LANE {
    for (uint32_t n = 0; n < 4; ++n) {
      double sum = to_real(lane.get(i[3].items[n]), i.types[0]);
      for (uint32_t k = 0; k < 8 * left.packed; ++k)
        sum += left.values[id / 4 + n / 2 * 8][k] * right[id % 4 * 2 + n % 2][k];
      lane.set(i[0].items[n], from_real(sum, i.types[0]));
    }
  }
}

}  // namespace

int64_t copy_tensor(Lane& lane, const Instruction& i) {
  if (!i.has("2d"_m)) give_up(i.text + " is not simulated");
  const bool is_load = i[0].items.empty();
  const Operand& global = i[is_load ? 1 : 0];
  const auto& map = *reinterpret_cast<const TensorMap*>(lane.get(global));
  const auto corner = [&](int axis) { return static_cast<int32_t>(lane.get(global.items[0].items[axis])); };
  const uint64_t start = static_cast<uint32_t>(lane.get(i[is_load ? 0 : 1]) + i[is_load ? 0 : 1].offset);
  for (uint64_t at = 0; at < uint64_t{map.box[0]} * map.box[1]; ++at) {
    const uint64_t column = corner(0) + at % map.box[0], row = corner(1) + at / map.box[0];
    uint8_t* const shared = lane.shared_at(swizzled(start + at * map.element_bytes, map.swizzle_bytes));
    uint8_t* const element = map.address + row * map.row_bytes + column * map.element_bytes;
    if (is_load) std::memset(shared, 0, map.element_bytes);
    if (column < map.extent[0] && row < map.extent[1])
      std::memcpy(is_load ? shared : element, is_load ? element : shared, map.element_bytes);
  }
  return is_load ? int64_t{map.box[0]} * map.box[1] * map.element_bytes : 0;
}

Table tile_opcodes() {
  const Handler move = [](Lane& lane, const Instruction&) { together(lane, ~0U, move_matrices); };
  const Handler in_warp = [](Lane& lane, const Instruction&) { together(lane, ~0U, multiply_in_warp); };
  const Handler in_group = [](Lane& lane, const Instruction& i) {
    if (i.has("mma_async"_m)) together(lane, ~0U, multiply_in_group);
  };
  return {{"ldmatrix", move}, {"stmatrix", move}, {"mma", in_warp}, {"wgmma", in_group}};
}
