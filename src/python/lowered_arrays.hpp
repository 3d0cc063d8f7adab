// The checks of src/probe/lowered.hpp's variants that need the host's memory: `race`, `init`, and those of
// operations on whole arrays.
//
// The race check has cells for the arrays that a parallel loop is given, which last until the loop ends. What
// an iteration allocates is its own. An operation on a whole array counts as writing the elements that it
// changes, which a copy from before it shows.
#pragma once

#include <atomic>
#include <vector>

#include "probe/lowered_checks.hpp"

namespace pkdb::python {

// Why some access has gone unchecked.
enum ArrayLapse : uint32_t { kNoRoomForCells = 1, kTooManyIterations = 2 };

class LoweredArrays {
 public:
  using Occasion = probe::lowered::Occasion;

  // For a new launch. Returns the lapses of the last.
  uint32_t reset();

  // `now.words` is an element's address and indices.
  void read_one(const Occasion& now);
  void written_one(const Occasion& now);

  // For the rest, `now.words` is an array's address, extents and strides in bytes.
  void read(const Occasion& now);
  void writing(const Occasion& now) const;
  void written(const Occasion& now);
  static void scan(const Occasion& now);
  // It has come from `np.empty`.
  void unfill(const Occasion& now);

  // A parallel loop is given the array. Then it begins: `by_thread` if its code tells the threads apart.
  void share(const Occasion& now);
  void begin_loop(const probe::Loop& loop, bool by_thread);
  void end_loop();

 private:
  struct Allocation {
    uint64_t low;
    uint64_t bytes;
    uint16_t site;
  };
  static constexpr uint32_t kAllocationsKept = 1024;

  bool looks_for_races(const Occasion& now) const;
  // These are false if they have reported it.
  bool visit(const Occasion& now, uint64_t address, const int64_t* index, probe::Touch touch);
  bool was_written(const Occasion& now, uint64_t address, const int64_t* index) const;

  probe::Shadows shadows_{};
  std::vector<probe::Region> shared_;
  probe::Loop loop_{};
  uint64_t loops_ = 0;  // so far
  bool by_thread_ = false;
  uint32_t lapses_ = 0;
  Allocation allocations_[kAllocationsKept] = {};
  std::atomic<uint32_t> allocated_ = 0;
};

}  // namespace pkdb::python
