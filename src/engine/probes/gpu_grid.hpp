// A GPU launch's blocks and threads: their numbers, their coordinates, and where they all stand.
#pragma once

#include <array>

#include "engine/probes/probe_link.hpp"
#include "engine/probes/probe_tables.hpp"

namespace pkdb {

class GpuGrid {
 public:
  explicit GpuGrid(const probe::Stop& stop);

  uint64_t block_size() const { return size_of(block_); }
  uint64_t thread_count() const { return size_of(grid_) * block_size(); }

  std::array<int64_t, 3> block_coordinates(uint64_t block) const { return coordinates(grid_, block); }
  std::array<int64_t, 3> thread_coordinates(uint64_t thread) const { return coordinates(block_, thread); }
  // From one number or from coordinates. They throw Error if the launch has no such block or thread.
  uint64_t block_number(const std::vector<int64_t>& typed) const { return number(grid_, typed, "block"); }
  uint64_t thread_number(const std::vector<int64_t>& typed) const { return number(block_, typed, "thread"); }
  // "thread 72 of block 1"
  std::string describe(uint64_t block, uint64_t thread) const;

  // All the launch's threads, grouped by line, in a screenful. `where` is the control block's table.
  std::string survey(const std::vector<uint16_t>& where, const ProbeTables& tables, uint64_t focus) const;

 private:
  using Shape = std::array<uint32_t, 3>;

  static uint64_t size_of(const Shape& shape) { return uint64_t{shape[0]} * shape[1] * shape[2]; }
  static std::array<int64_t, 3> coordinates(const Shape& shape, uint64_t number);
  static uint64_t number(const Shape& shape, const std::vector<int64_t>& typed, const char* what);
  static std::string name(const Shape& shape, uint64_t number);

  Shape grid_;
  Shape block_;
};

}  // namespace pkdb
