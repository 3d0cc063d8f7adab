// Where an iteration's NaNs and infinities have come from.
//
// One that is masked away is no finding, so nothing is reported until one reaches memory or the launch's
// result. By then it may have passed through many variables, beside others that do not matter. So each
// variable, load and result has a key, and each statement has the keys of its inputs. Only keys whose values
// are not finite have entries here, which makes this free until there is such a value.
#pragma once

#include "probe/numbers.hpp"

namespace pkdb::probe {

// Keys, none of them 0, and then a 0.
using Inputs = const char16_t*;

// The key of what a check loads. The instrumenter's other keys are below these.
PKDB_INLINE uint16_t key_of_load(int check) {
  return static_cast<uint16_t>(0x8000 | check);
}

struct Origin {
  uint32_t serial;  // in its iteration, from 1; 0 for no origin
  uint16_t check;
  uint16_t site;
  Oddity oddity;
  bool loaded;
  bool is_news;   // not if an earlier iteration has left it in the result, or another check speaks for it
  bool is_ahead;  // of all that the iteration has done to memory for good
};

struct Ancestry {
  Origin nan;
  Origin infinity;
};

class Origins {
 public:
  PKDB_INLINE bool empty() const { return count_ == 0; }

  // Of a value that a statement has made from these inputs. `own` is the origin if they have none.
  PKDB_FUNCTION Ancestry trace(Inputs inputs, Origin own) {
    Ancestry found{};
    for (; *inputs != 0; ++inputs) {
      if (const uint32_t at = find(*inputs); at != count_) {
        prefer(found.nan, ancestries_[at].nan);
        prefer(found.infinity, ancestries_[at].infinity);
      }
    }
    if (own.oddity != Oddity::kNan) found.nan = {};
    Origin& needed = own.oddity == Oddity::kNan ? found.nan : found.infinity;
    if (needed.serial == 0) {
      needed = own;
      needed.serial = ++latest_;
    }
    return found;
  }

  PKDB_INLINE uint32_t latest() const { return latest_; }

  // A full table forgets its oldest entry, and a later statement is then blamed.
  PKDB_FUNCTION void set(uint16_t key, const Ancestry& ancestry) {
    erase(count_ == kEntries && find(key) == count_ ? keys_[0] : key);
    keys_[count_] = key;
    ancestries_[count_++] = ancestry;
  }

  PKDB_FUNCTION void erase(uint16_t key) {
    uint32_t at = find(key);
    if (at == count_) return;
    for (--count_; at < count_; ++at) {
      keys_[at] = keys_[at + 1];
      ancestries_[at] = ancestries_[at + 1];
    }
  }

 private:
  static constexpr uint32_t kEntries = 16;

  PKDB_INLINE uint32_t find(uint16_t key) const {
    uint32_t at = 0;
    while (at < count_ && keys_[at] != key) ++at;
    return at;
  }

  PKDB_INLINE static void prefer(Origin& chosen, const Origin& other) {
    if (other.serial != 0 && !chosen.is_news) chosen = other;
  }

  uint32_t count_ = 0;
  uint32_t latest_ = 0;
  uint16_t keys_[kEntries];
  Ancestry ancestries_[kEntries];
};

}  // namespace pkdb::probe
