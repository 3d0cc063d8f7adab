// The latest launches, in memory that the program shares with its supervisor.
//
// A kernel may hang or fault long after its launch returned, and by then the program cannot be asked
// anything. So every launch leaves its call site and arguments here, and the supervisor reads them unaided.
//
// The ring is an array of equal slots; launch N goes into slot N modulo their number. A slot's serial is zero
// while it is written and is set last, so a reader that sees the same serial before and after its copy has a
// whole entry. The program may also have scribbled on the ring: the reader trusts nothing, and drops an entry
// that does not parse. What does not fit in a slot is left out, so write the most useful parts first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "protocol/launches.hpp"
#include "ring/launch_board.hpp"
#include "support/fd.hpp"

namespace pkdb {

inline constexpr size_t kLaunchSlotBytes = 4096;
// A CUDA stream queues about a thousand launches behind one that hangs, which must still be in the ring.
inline constexpr size_t kLaunchSlots = 2048;
inline constexpr size_t kLaunchRingBytes = kLaunchSlots * kLaunchSlotBytes;
// In the ring's file, the board follows it.
inline constexpr size_t kRingFileBytes = kLaunchRingBytes + LaunchBoard::kBytes;

struct LaunchedKernel {
  std::string_view name;
  std::string_view file;
  int64_t line = 0;
  std::string_view device;
  std::string_view space;
  std::string_view library;
};

struct LaunchedArray {
  uint64_t address = 0;
  std::string_view dtype;
  std::span<const int64_t> shape;
  std::span<const int64_t> strides;  // in bytes, as many as `shape`
  bool on_device = false;
  bool writable = true;
};

struct LaunchingFrame {
  std::string_view file;
  int64_t line = 0;
  std::string_view function;
};

// One entry while it is written. Readers see it once `publish` has been called.
class LaunchEntry {
 public:
  // `ring` is kLaunchRingBytes long and aligned to 8. Serials count from 1 and are never used twice.
  LaunchEntry(char* ring, uint64_t serial, const LaunchedKernel& kernel, int64_t count);

  void policy(std::string_view kind, std::span<const int64_t> begin, std::span<const int64_t> end);
  void detail(std::string_view text);
  // The name of a launches::LaunchKind.
  void kind(std::string_view name);
  // Innermost first. Of a stack too deep for its share of the slot it keeps the launching frame, then the
  // user's own frames, then installed libraries', each from both ends, and says where frames are missing.
  void stack(std::span<const LaunchingFrame> frames);

  void integer(std::string_view name, int64_t value);
  void real(std::string_view name, double value);
  void literal(std::string_view name, std::string_view python_text);
  void array(std::string_view name, const LaunchedArray& array);
  void unrecorded(std::string_view name);

  void publish();

 private:
  template <class... Fields>
  bool record(size_t limit, const Fields&... fields);

  char* slot_;
  uint64_t serial_;
  size_t used_;
};

// The launch call has returned. Does nothing if the entry has been overwritten since.
void end_launch(char* ring, uint64_t serial);

// An empty ring, as a file to map. Throws Error.
Fd make_launch_ring();

// At most `most` launches, newest first. `memory` may be the live ring.
std::vector<launches::RecordedLaunch> read_launches(std::string_view memory, size_t most);

}  // namespace pkdb
