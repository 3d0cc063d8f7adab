// What `set check` chooses, and what the checks have reported so far.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "protocol/orders.hpp"

namespace pkdb {

struct CheckSettings {
  uint8_t kinds = 0;                 // bits of probe::FindingKind
  std::vector<std::string> kernels;  // empty: all
  std::set<std::string> reported;    // findings that are not to be repeated

  // "bounds,nan in norm,scale". Throws Error.
  static CheckSettings parse(const std::string& text);
  std::string describe() const;
  std::vector<orders::CheckKind> chosen() const;
  // Those that a checked variant makes, for a kernel that goes by any of these names.
  uint8_t kinds_for(const std::vector<std::string>& names) const;
};

// Its probe::FindingKind.
uint8_t finding_bit(orders::CheckKind kind);
// As the user writes it, such as "nan".
const char* name_of_finding(uint8_t kind);

}  // namespace pkdb
