// One iteration as it stood at a probe, kept so that it can be shown after the kernel has moved on.
//
// It has the variables that are the iteration's own: numbers, lists and tiles. An array is shared with the
// other iterations and may be huge, so only its place is kept.
#pragma once

#include "engine/kernel_stop.hpp"

namespace pkdb {

// A variable, or a part of one, that is a number or a tile.
struct Leaf {
  std::string dtype;  // empty for a constant, whose bytes are its text
  std::vector<int64_t> shape;
  std::shared_ptr<const std::string> bytes;  // null if they have not been read
  MemorySpace space{};
  uint64_t address = 0;  // in the probe's buffer; 0 for a number that cannot be assigned to
  uint64_t size = 0;
  bool is_pointer = false;
  bool is_edited = false;  // by the user, at this moment

  bool differs_from(const Leaf& other) const { return bytes && other.bytes && *bytes != *other.bytes; }
};

// By names such as `x`, `pair[0]` and `self.total`.
using Leaves = std::map<std::string, Leaf>;

struct Moment {
  enum class Kind {
    kStatement,  // one is about to run, or a function to return
    kFinding,    // in the middle of one
    kEdit,       // the moment before, as the user has changed it
  };
  // What may have run unrecorded since the moment before.
  enum class Gap { kNothing, kCalls, kAnything };

  size_t depth() const { return frames.size() - 1; }
  bool is_at_place_of(const Moment& other) const;
  // Whether it lies in the other's function or in one of its callers.
  bool is_level_with_or_outside(const Moment& other) const;
  // The names of the leaves that both have, with other values. They must be at the same place.
  std::vector<std::string> differences_from(const Moment& other) const;
  // The frames, with scopes that need no probe's buffer.
  std::vector<Frame> frames_in_past() const;
  // Roughly, but for the bytes that it shares with the moment before.
  size_t weight() const;

  std::vector<Frame> frames;   // the kernel's, innermost first
  std::vector<Leaves> leaves;  // of each frame
  bool leaving = false;
  bool is_whole = true;  // every leaf has its bytes
  Kind kind = Kind::kStatement;
  Gap gap = Gap::kNothing;

  // Of a stop that the user has seen.
  bool is_seen = false;
  bool is_stepped_to = false;  // from the last such stop
  bool hides_return = false;
  std::string condition;  // of its breakpoint
};

// The kernel must be parked. Tiles that come to more than `most_bytes` are not read.
Moment record_moment(TargetLink& link, std::vector<Frame> frames, bool leaving, uint64_t most_bytes,
                     const Moment* before);

// Gives the innermost frame one more variable.
void add_variable(Moment& moment, const std::string& name, Leaf leaf);

}  // namespace pkdb
