// A GPU launch's blocks and threads: their numbers, their coordinates, and where they all stand.
#pragma once

#include "engine/probes/probe_link.hpp"
#include "engine/probes/probe_tables.hpp"

namespace pkdb {

class GpuGrid {
 public:
  explicit GpuGrid(const probe::Stop& stop);

  uint64_t block_size() const { return volume(block_); }
  uint64_t thread_count() const { return volume(grid_) * block_size(); }

  Extent block_coordinates(uint64_t block) const { return coordinates_in(grid_, block); }
  Extent thread_coordinates(uint64_t thread) const { return coordinates_in(block_, thread); }
  // From one number or from coordinates. They throw Error if the launch has no such block or thread.
  uint64_t block_number(const std::vector<int64_t>& typed) const { return number(grid_, typed, "block"); }
  uint64_t thread_number(const std::vector<int64_t>& typed) const { return number(block_, typed, "thread"); }
  // "thread 72 of block 1"
  std::string describe(uint64_t block, uint64_t thread) const;

  // All the launch's threads, grouped by line, in a screenful. `where` is the control block's table.
  std::string survey(const std::vector<uint16_t>& where, const ProbeTables& tables, uint64_t focus) const;

 private:
  static uint64_t number(const Extent& shape, const std::vector<int64_t>& typed, const char* what);
  static std::string name(const Extent& shape, uint64_t number);

  Extent grid_;
  Extent block_;
};

}  // namespace pkdb
