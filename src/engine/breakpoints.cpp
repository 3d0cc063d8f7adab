#include "engine/breakpoints.hpp"

#include <algorithm>

#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {

bool Breakpoint::applies_to(uint64_t rank) const {
  if (ranks.empty()) return !watched || rank == 0;  // An address means nothing in a later child.
  return std::binary_search(ranks.begin(), ranks.end(), rank);
}

std::string Breakpoint::title() const {
  if (watched) return fmt::format("watchpoint {} on {}", id, watched->text);
  return fmt::format("breakpoint {} at {}:{}", id, file, line);
}

std::string Breakpoint::describe() const {
  const char* const kind = watched ? "watchpoint" : "breakpoint";
  std::string text =
      fmt::format("{:<4}{}   {:<5}{:<5} {}", id, kind, temporary ? "del" : "keep", enabled ? "yes" : "no",
                  watched ? "on " + watched->text : fmt::format("at {}:{}", file, line));
  if (in_tracer) text += "\n\tstop in the tracer";
  if (!condition.empty()) text += "\n\tstop only if " + condition;
  if (!ranks.empty()) text += "\n\tstop only on rank " + number_ranges(ranks);
  if (ignore > 0) text += fmt::format("\n\tignore next {} hits", ignore);
  if (hits > 0) text += fmt::format("\n\t{} already hit {}", kind, counted(hits, "time"));
  return text;
}

bool Breakpoint::count_hit() {
  ++hits;
  if (ignore <= 0) return true;
  --ignore;
  return false;
}

Breakpoint& Breakpoints::add(Breakpoint breakpoint) {
  breakpoint.id = ++last_id_;
  if (breakpoint.in_kernel) breakpoint.file_text = read_file(breakpoint.file).value_or("");
  return table_[last_id_] = std::move(breakpoint);
}

void Breakpoints::remove(int id) {
  table_.erase(id);
}

Breakpoint* Breakpoints::find(int id) {
  const auto entry = table_.find(id);
  return entry != table_.end() ? &entry->second : nullptr;
}

Breakpoint& Breakpoints::numbered(const std::string& text) {
  if (text.empty()) fail("Breakpoint number expected");
  const std::optional<int64_t> number = parse_integer(text);
  if (!number) fail("Non-numeric breakpoint number {}", text);
  if (*number < 1 || *number > last_id_) fail("Breakpoint number {} out of range", *number);
  Breakpoint* const breakpoint = find(static_cast<int>(*number));
  if (breakpoint == nullptr) fail("Breakpoint {} already deleted", *number);
  return *breakpoint;
}

std::vector<orders::Breakpoint> Breakpoints::for_agent(uint64_t rank) const {
  const auto or_null = [](const std::string& text) {
    return text.empty() ? std::nullopt : std::optional(text);
  };
  std::vector<orders::Breakpoint> table;
  for (const auto& [id, breakpoint] : table_) {
    if (breakpoint.watched || !breakpoint.applies_to(rank)) continue;
    table.push_back({.id = id,
                     .file = breakpoint.file,
                     .line = breakpoint.line,
                     .function = or_null(breakpoint.function),
                     .condition = or_null(breakpoint.condition),
                     .enabled = breakpoint.enabled,
                     .kernel = breakpoint.in_kernel,
                     .trace = breakpoint.in_tracer});
  }
  return table;
}

}  // namespace pkdb
