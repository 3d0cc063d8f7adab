// What a warp that waits on an mbarrier is waiting for.
#pragma once

#include <optional>

#include "debuginfo/frame.hpp"

namespace pkdb::debuginfo {

struct Mbarrier {
  unsigned phase = 0;
  uint32_t arrived = 0;
  uint32_t expected = 0;
  int32_t bytes_outstanding = 0;  // negative when more have come than were announced

  bool operator==(const Mbarrier&) const = default;
};

// The layout is undocumented, and known only for sm_90. None on other architectures, and for a word that no
// initialised barrier can hold.
std::optional<Mbarrier> decode_mbarrier(uint64_t word, int architecture);

// "phase 0, 1 of 3 arrivals, 0 bytes outstanding", or the raw word where it cannot be decoded.
std::string describe_mbarrier(uint64_t word, int architecture);

// The Python expression for the barrier that the innermost user frame waits on. A parameter is followed out
// through the callers, since `full` says more than a helper's `barrier`. None if the source does not show it.
std::optional<std::string> barrier_name(const Stack& stack);

}  // namespace pkdb::debuginfo
