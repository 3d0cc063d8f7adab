// The elements that a watchpoint covers. They are known by address, so any view of them counts.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "protocol/evaluator.hpp"

namespace pkdb {

namespace probe {
struct Watch;
}

using values::StridedMemory;

struct Watched {
  // Throws Error if a kernel could not test for them.
  static Watched from(const evaluator::Located& located);

  probe::Watch orders() const;
  uint64_t low() const;
  uint64_t high() const;  // past the last byte
  // "a[17]", for a write to these bytes.
  std::string element_at(uint64_t address) const;

  std::string text;  // "a[10:20]"
  std::string array_name;
  bool chained = false;  // its elements are written a[1][2]
  MemorySpace space{};
  uint32_t element_bytes = 0;
  StridedMemory array;
  StridedMemory elements;
  bool warned_of_copy = false;
};

// "a[1, 2]" or "a[1][2]".
std::string name_element(const std::string& array, const std::vector<int64_t>& index, bool chained);

}  // namespace pkdb
