#include "engine/live/swaps.hpp"

#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {

std::string Swap::describe() const {
  return fmt::format("{} -> {} {}", old_name, new_name,
                     file.empty() ? "everywhere" : fmt::format("at {}:{}", base_name(file), line));
}

const Swap& Swaps::add(Swap swap) {
  std::erase_if(rules_, [&](const Swap& each) {
    return each.old_name == swap.old_name && each.file == swap.file && each.line == swap.line;
  });
  swap.id = ++last_id_;
  return rules_.emplace_back(std::move(swap));
}

bool Swaps::remove(int64_t id) {
  return std::erase_if(rules_, [&](const Swap& each) { return each.id == id; }) != 0;
}

Json Swaps::for_agent() const {
  Json rules = Json::array();
  for (const Swap& each : rules_) {
    rules.push_back({{"id", each.id},
                     {"old", each.old_name},
                     {"new", each.new_name},
                     {"file", each.file},
                     {"line", each.line}});
  }
  return rules;
}

}  // namespace pkdb
