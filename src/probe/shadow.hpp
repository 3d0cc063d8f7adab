// The race check between iterations, which nothing orders within a launch.
//
// Each element that the launch may write has a cell, which says who has touched it. So a race is found from
// who touches what, and not from when: on one thread too, and when the result happens to be right.
//
// Reads and atomics go together, and so do stores of one value. An iteration may also read back what it has
// stored itself. Any other write races with every other iteration's access. So two accesses describe all that
// an element has had without a race: the first iteration's, which one word holds, and one more, in a word
// that is written once. Nothing waits. The second words lie apart, where most are never paged in.
#pragma once

#include "probe/finding.hpp"
#include "probe/platform.hpp"

namespace pkdb::probe {

// An access to memory.
struct Visitor {
  uint64_t iteration;
  uint64_t digest;  // of what a store writes
  uint16_t site;
  Touch touch;
  bool may_have_stored;  // this iteration, to this element
};

// One bit of a word that says which elements an iteration may have stored.
PKDB_INLINE uint64_t stored_bit(uint64_t address, uint32_t bytes) {
  return uint64_t{1} << address / bytes % 64;
}

PKDB_INLINE bool is_writing(Touch touch) {
  return touch == Touch::kStore || touch == Touch::kUpdate;
}

PKDB_INLINE uint16_t site_to_blame(const Rival& rival, uint16_t site) {
  return rival.touch == Touch::kRead || rival.touch == Touch::kReadBack ? rival.site : site;
}

PKDB_INLINE void note_lapse(const Shadows& shadows, Lapse lapse) {
  auto& word = *reinterpret_cast<volatile uint32_t*>(shadows.lapses);
  if ((word & lapse) == 0) set_bits(word, lapse);
}

// Null if the address is in none. If that is a write's, the agent has not foreseen it.
PKDB_INLINE const Region* find_region(const Shadows& shadows, uint64_t address, Touch touch) {
  if (shadows.number_bits == 0) return nullptr;
  for (uint32_t i = 0; i < shadows.region_count; ++i) {
    if (address - shadows.regions[i].low < shadows.regions[i].bytes) return &shadows.regions[i];
  }
  if (touch != Touch::kRead) note_lapse(shadows, kNoRegion);
  return nullptr;
}

// For an element that has the mark of unwritten.hpp. Null if that is chance.
PKDB_OUTLINE const Unfilled* find_unfilled(const Shadows& shadows, uint64_t address) {
  for (uint32_t i = 0; i < shadows.unfilled_count; ++i) {
    if (address - shadows.unfilled[i].low < shadows.unfilled[i].bytes) return &shadows.unfilled[i];
  }
  return nullptr;
}

PKDB_OUTLINE bool is_in_gap(const Shadows& shadows, const void* element) {
  const auto address = reinterpret_cast<uint64_t>(element);
  for (uint32_t i = 0; i < shadows.gapped_count; ++i) {
    const Gapped& array = shadows.gapped[i];
    if (address - array.low < array.bytes) return !touches(array.elements, address, 1);
  }
  return false;
}

// A word of a cell. From its low bits: the Touch, whether the second word is set, the site, the iteration,
// and as much of a store's digest as there is room for.
class Visited {
 public:
  static constexpr uint64_t kShared = 8;

  PKDB_INLINE Visited(uint64_t word, uint32_t number_bits) : word_(word), digest_at_(17 + number_bits) {}
  PKDB_INLINE Visited(const Visitor& visitor, uint32_t number_bits) : digest_at_(17 + number_bits) {
    word_ = static_cast<uint64_t>(visitor.touch) | uint64_t{visitor.site} << 4 | visitor.iteration << 17;
    if (visitor.touch == Touch::kStore) word_ |= visitor.digest >> digest_at_ << digest_at_;
  }

  PKDB_INLINE uint64_t word() const { return word_; }
  PKDB_INLINE Touch touch() const { return static_cast<Touch>(word_ & 7); }
  PKDB_INLINE bool is_shared() const { return (word_ & kShared) != 0; }
  PKDB_INLINE uint64_t iteration() const { return (word_ & ((uint64_t{1} << digest_at_) - 1)) >> 17; }
  PKDB_INLINE uint64_t as_update() const { return (word_ & ~uint64_t{7}) | uint64_t(Touch::kUpdate); }
  PKDB_INLINE Rival as_rival() const {
    return {iteration(), static_cast<uint16_t>(word_ >> 4 & (kMaxSites - 1)), touch(), Apart::kIterations};
  }
  PKDB_INLINE bool stores_as(const Visited& other) const {
    return touch() == Touch::kStore && other.touch() == Touch::kStore &&
           (word_ ^ other.word_) >> digest_at_ == 0;
  }

 private:
  uint64_t word_;
  uint32_t digest_at_;
};
static_assert(kMaxSites == 1 << 13);

// A turn of the loop is repeated only if another thread has moved the cell on, which happens a few times.
PKDB_INLINE Rival visit_cell(volatile uint64_t& first, volatile uint64_t& second, const Visitor& visitor,
                             uint32_t number_bits) {
  const Visited mine(visitor, number_bits);
  const bool writes = is_writing(visitor.touch);
  while (true) {
    const Visited old(first, number_bits);
    const bool is_own = old.iteration() == visitor.iteration;
    const bool go_together = old.stores_as(mine) || (!writes && !is_writing(old.touch()));
    uint64_t next = 0;
    if (old.word() == 0) {
      next = mine.word();
    } else if (go_together && (is_own || old.is_shared())) {
      return {};
    } else if (old.is_shared()) {
      light_fence();
      const Visited other(second, number_bits);
      const bool has_stored = is_own || other.iteration() == visitor.iteration || visitor.may_have_stored;
      if (visitor.touch == Touch::kRead && has_stored) return {};
      return is_own ? other.as_rival() : old.as_rival();
    } else if (is_own) {
      if (old.touch() == Touch::kUpdate || visitor.touch == Touch::kRead) return {};
      next = writes ? mine.as_update() : old.as_update();
    } else if (go_together) {
      replace(second, 0, mine.word());
      light_fence();
      next = old.word() | Visited::kShared;
    } else {
      return old.as_rival();
    }
    if (replace(first, old.word(), next)) return {};
  }
}

// Enters the access, and returns an earlier one that it races with.
PKDB_OUTLINE Rival visit_memory(const Shadows& shadows, uint64_t address, uint32_t bytes, Visitor visitor) {
  const Region* const region = find_region(shadows, address, visitor.touch);
  if (region == nullptr) return {};
  auto* const cells = reinterpret_cast<volatile uint64_t*>(region->cells);
  const uint64_t count = ((region->bytes - 1) >> region->shift) + 1;
  const uint64_t offset = address - region->low;
  const auto number_bits = static_cast<uint32_t>(shadows.number_bits);
  for (uint64_t at = offset >> region->shift; at < count && at << region->shift < offset + bytes; ++at) {
    const Rival rival = visit_cell(cells[at], cells[count + at], visitor, number_bits);
    if (rival.touch != Touch::kNone) return rival;
  }
  return {};
}

}  // namespace pkdb::probe
