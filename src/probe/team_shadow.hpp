// The race check under a team policy, and the init check of scratch memory. shadow.hpp has the rules.
//
// Nothing orders two teams. A team's threads are ordered by its barriers, which each thread counts. A team
// may have one thread here and many on another device, so the indices of a nested range count as threads too:
// as *strands*. The indices of one vector range are not ordered either.
//
// A cell holds the latest write, the latest other access, and one more that is as far from ordered with that
// as any has been. Whatever races with an access that the cell has dropped also races with one of these.
#pragma once

#include "probe/shadow.hpp"

namespace pkdb::probe {

// The strand of the code that every thread runs, and of the code that only one does. An index has another.
constexpr uint16_t kEveryThread = 0;
constexpr uint16_t kOneThread = 1;
// As a Role's `vector_range`: its `lane` counts the barriers of its warp, which order that warp's threads.
constexpr uint32_t kCountsWarpBarriers = ~uint32_t{0};

// Who a thread is acting as.
struct Role {
  uint32_t team;          // from 1
  uint32_t barriers;      // that it has passed
  uint32_t vector_range;  // the number of the one that it is in, or 0
  uint16_t thread;
  uint16_t strand;
  uint16_t lane;
  uint16_t site : 13;  // This and `touch` are those of an access.
  uint16_t touch : 3;
};

PKDB_INLINE uint64_t iteration_of(const Role& role) {
  return uint64_t{role.team - 1} * kMaxMembers + role.thread;
}

struct TeamCell {
  static constexpr uint32_t kLocked = 1;
  static constexpr uint32_t kWritten = 2;
  static constexpr uint32_t kSeveral = 4;  // have stored the one value
  static constexpr uint32_t kVaried = 8;   // Its team has done more than store that value.
  static constexpr uint32_t kDigest = ~uint32_t{15};

  uint32_t state;
  Role write;
  Role others[2];
};
static_assert(sizeof(TeamCell) == kTeamCellBytes);

struct Outcome {
  Rival rival;
  bool is_unwritten;      // an element of scratch memory
  uint16_t scratch_site;  // where its view was made
};

class TeamVisit {
 public:
  PKDB_INLINE TeamVisit(Role role, const Visitor& visitor, bool has_strands)
      : mine_(role), visitor_(visitor), has_strands_(has_strands) {
    mine_.site = visitor.site;
    mine_.touch = static_cast<uint16_t>(visitor.touch);
  }

  // The holder of a cell never waits, and does its work inside this loop, for the lanes that run in step.
  PKDB_FUNCTION Outcome make(const Shadows& shadows, TeamCell& shared) {
    constexpr uint32_t kMostTries = 1 << 22;
    volatile uint32_t& state = shared.state;
    Outcome outcome{};
    bool is_made = false;
    for (uint32_t tries = 0; !is_made && tries < kMostTries; ++tries) {
      const uint32_t seen = state;
      if ((seen & TeamCell::kLocked) != 0) {
        if (tries % 256 == 255) nap();
      } else if (seen == 0 && !is_writing(visitor_.touch) && is_crowded(shared)) {
        is_made = outcome.is_unwritten = true;
      } else if (replace(state, seen, seen | TeamCell::kLocked)) {
        light_fence();
        copy_roles(&shared, &cell_);
        cell_.state = seen;
        outcome = {find_rival(), (seen & TeamCell::kWritten) == 0, 0};
        enter(outcome.rival.touch != Touch::kNone);
        copy_roles(&cell_, &shared);
        light_fence();
        state = cell_.state;
        is_made = true;
      }
    }
    if (!is_made) note_lapse(shadows, kCellIsBusy);
    return outcome;
  }

 private:
  PKDB_INLINE static Touch touch_of(const Role& role) { return static_cast<Touch>(role.touch); }

  PKDB_INLINE static void copy_roles(const TeamCell* from, TeamCell* to) {
    using Word = volatile uint32_t __attribute__((may_alias));
    for (uint32_t i = 1; i < kTeamCellBytes / 4; ++i)
      reinterpret_cast<Word*>(to)[i] = reinterpret_cast<const Word*>(from)[i];
  }

  // Two teams have read it or changed it atomically, so any write will find a rival, and a third need not
  // queue. A role's team is 0 until it is set, and then stays, or changes once to another team's.
  PKDB_INLINE static bool is_crowded(const volatile TeamCell& cell) {
    const uint32_t second = cell.others[1].team;
    light_fence();
    return second != 0 && cell.others[0].team != 0 && cell.others[0].team != second;
  }

  PKDB_FUNCTION Apart distance(const Role& earlier, const Role& later) const {
    if (touch_of(earlier) == Touch::kNone || touch_of(later) == Touch::kNone) return Apart::kOrdered;
    if (earlier.team != later.team) return Apart::kIterations;
    if (earlier.barriers != later.barriers) return Apart::kOrdered;
    if (later.vector_range == kCountsWarpBarriers && earlier.thread / 32 == later.thread / 32)
      return earlier.thread == later.thread || earlier.lane != later.lane ? Apart::kOrdered : Apart::kLanes;
    if (earlier.thread != later.thread) return Apart::kThreads;
    // What every thread stores, each can read without waiting.
    const bool is_everyones =
        earlier.strand == kEveryThread && is_writing(touch_of(earlier)) && touch_of(later) == Touch::kRead;
    if (has_strands_ && earlier.strand != later.strand && !is_everyones) return Apart::kThreads;
    const bool in_one_range = earlier.vector_range != 0 && earlier.vector_range == later.vector_range;
    return in_one_range && earlier.lane != later.lane ? Apart::kLanes : Apart::kOrdered;
  }

  PKDB_INLINE bool stores_the_same() const {
    return visitor_.touch == Touch::kStore && touch_of(cell_.write) == Touch::kStore &&
           digest() == (cell_.state & TeamCell::kDigest);
  }
  PKDB_INLINE uint32_t digest() const {
    return static_cast<uint32_t>(visitor_.digest >> 32) & TeamCell::kDigest;
  }

  // Of those who have stored one value, the cell names two at most. The reader's team may be another.
  PKDB_INLINE bool reads_back() const {
    if (visitor_.touch != Touch::kRead || touch_of(cell_.write) != Touch::kStore) return false;
    return distance(cell_.write, mine_) == Apart::kOrdered ||
           ((cell_.state & TeamCell::kSeveral) != 0 && (visitor_.may_have_stored || mine_.barriers != 0));
  }

  PKDB_FUNCTION Rival find_rival() const {
    for (int i = 0; i < 3; ++i) {
      const Role& old = i == 0 ? cell_.write : cell_.others[i - 1];
      const Touch touch = touch_of(old);
      const Apart apart = distance(old, mine_);
      if (apart == Apart::kOrdered || (!is_writing(touch) && !is_writing(visitor_.touch))) continue;
      const bool is_steady = apart != Apart::kIterations || (cell_.state & TeamCell::kVaried) == 0;
      const bool is_of_one_value = is_steady && (touch == Touch::kStore || touch == Touch::kReadBack);
      if (is_of_one_value && (stores_the_same() || reads_back())) continue;
      return {iteration_of(old), old.site, touch, apart};
    }
    return {};
  }

  PKDB_FUNCTION void enter(bool races) {
    if (visitor_.touch != Touch::kRead && visitor_.touch != Touch::kAtomic) cell_.state |= TeamCell::kWritten;
    if (!is_writing(visitor_.touch)) {
      if (reads_back()) mine_.touch = static_cast<uint16_t>(Touch::kReadBack);
      enter_other();
    } else if (distance(cell_.write, mine_) == Apart::kOrdered) {
      const bool repeats = stores_the_same();
      const bool is_first =
          touch_of(cell_.write) == Touch::kNone && touch_of(cell_.others[0]) == Touch::kNone;
      if (!repeats) cell_.state = TeamCell::kWritten | digest() | (is_first ? 0 : TeamCell::kVaried);
      cell_.write = mine_;
    } else if (!races) {
      cell_.state |= TeamCell::kSeveral;
      enter_other();
    }
  }

  PKDB_FUNCTION void enter_other() {
    const Apart apart = distance(cell_.others[0], mine_);
    if (apart == Apart::kOrdered) {
      cell_.others[0] = mine_;
    } else if (apart > distance(cell_.others[0], cell_.others[1])) {
      cell_.others[1] = mine_;
    }
  }

  Role mine_;
  const Visitor& visitor_;
  bool has_strands_;
  TeamCell cell_;
};

// The scratch views that a thread has made. All threads of a team make the same, and so agree on the cells.
class ScratchViews {
 public:
  struct View {
    uint64_t low;
    uint64_t bytes;
    TeamCell* cells;  // null if there was no room
    uint16_t site;
    bool is_private;  // thread_scratch
  };

  PKDB_FUNCTION void add(const Shadows& shadows, const Role& role, uint32_t team_size, View view,
                         uint32_t element_bytes) {
    const uint64_t elements = view.bytes / element_bytes;
    const uint64_t first = used_ + (view.is_private ? elements * role.thread : 0);
    used_ += view.is_private ? elements * team_size : elements;
    if (used_ <= shadows.scratch_cells_each && count_ < kMostViews) {
      view.cells =
          reinterpret_cast<TeamCell*>(shadows.scratch) + shadows.scratch_cells_each * (role.team - 1);
      view.cells += first;
    } else {
      note_lapse(shadows, kNoScratchCells);
    }
    if (count_ < kMostViews) views_[count_++] = view;
  }

  PKDB_INLINE const View* find(uint64_t address) const {
    for (uint32_t i = 0; i < count_; ++i) {
      if (address - views_[i].low < views_[i].bytes) return &views_[i];
    }
    return nullptr;
  }

 private:
  static constexpr uint32_t kMostViews = 16;

  uint32_t count_ = 0;
  uint64_t used_ = 0;
  View views_[kMostViews];
};

// Enters an access to an argument.
PKDB_FUNCTION Rival visit_team_region(const Shadows& shadows, const Role& role, uint64_t address,
                                      uint32_t bytes, const Visitor& visitor) {
  const Region* const region = find_region(shadows, address, visitor.touch);
  if (region == nullptr) return {};
  const uint64_t offset = address - region->low;
  const uint64_t end = offset + bytes < region->bytes ? offset + bytes : region->bytes;
  for (uint64_t at = offset >> region->shift; at << region->shift < end; ++at) {
    TeamCell& cell = reinterpret_cast<TeamCell*>(region->cells)[at];
    const Rival rival = TeamVisit(role, visitor, shadows.has_teams_of_one == 0).make(shadows, cell).rival;
    if (rival.touch != Touch::kNone) return rival;
  }
  return {};
}

// Enters any access.
PKDB_OUTLINE Outcome visit_team_memory(const Shadows& shadows, const ScratchViews& scratch, const Role& role,
                                       uint64_t address, uint32_t bytes, const Visitor& visitor,
                                       bool minds_unwritten) {
  const bool has_strands = shadows.has_teams_of_one == 0;
  if (const ScratchViews::View* const view = scratch.find(address)) {
    if (view->cells == nullptr) return {};
    Outcome outcome = TeamVisit(role, visitor, has_strands && !view->is_private)
                          .make(shadows, view->cells[(address - view->low) / bytes]);
    outcome.is_unwritten = outcome.is_unwritten && minds_unwritten;
    outcome.scratch_site = view->site;
    return outcome;
  }
  return {visit_team_region(shadows, role, address, bytes, visitor), false, 0};
}

}  // namespace pkdb::probe
