#include "engine/live/swaps.hpp"

#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {

std::string describe(const Swap& swap) {
  return fmt::format(
      "{} -> {} {}", swap.old, swap.new_,
      swap.file.empty() ? "everywhere" : fmt::format("at {}:{}", base_name(swap.file), swap.line));
}

const Swap& Swaps::add(Swap swap) {
  std::erase_if(rules_, [&](const Swap& each) {
    return each.old == swap.old && each.file == swap.file && each.line == swap.line;
  });
  swap.id = ++last_id_;
  return rules_.emplace_back(std::move(swap));
}

bool Swaps::remove(int64_t id) {
  return std::erase_if(rules_, [&](const Swap& each) { return each.id == id; }) != 0;
}

}  // namespace pkdb
