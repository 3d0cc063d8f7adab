#include "engine/probes/gate_conditions.hpp"

#include <limits>

#include "support/text.hpp"

namespace pkdb {

GateConditions::GateConditions(SharedState& shared, const probes::GatedProbes& gated,
                               const GateTables& tables, Triggers& triggers)
    : shared_(shared), probes_(gated), tables_(tables), triggers_(triggers) {}

bool GateConditions::open_to_ranges(probe::Gate& orders, size_t gate, const Breakpoint& breakpoint) {
  if ((orders.open_to & probe::kToRanges) != 0) return false;
  constexpr double kEndless = std::numeric_limits<double>::infinity();
  size_t used = 0;
  for (const auto& [name, range] : triggers_.compiled(breakpoint, probes_.gates[gate].site).ranges) {
    const std::optional<uint32_t> quantity = tables_.quantity(gate, name);
    if (quantity && used < probe::kRangeTests)
      orders.ranges[used++] = {range.low.value_or(-kEndless), range.high.value_or(kEndless), *quantity};
  }
  if (used == 0) return false;
  while (used < probe::kRangeTests) orders.ranges[used++] = {0, 0, probe::kNoQuantity};
  orders.open_to |= probe::kToRanges;
  return true;
}

void GateConditions::open(probe::Gate& orders, size_t gate, Breakpoint& breakpoint) {
  const std::vector<probes::Filter>& filters = probes_.filters;
  for (size_t number = 0; number < filters.size(); ++number) {
    if (filters[number].id != breakpoint.id || filters[number].condition != breakpoint.condition) continue;
    orders.open_to |= probe::kToFilters;
    orders.filters |= 1U << number;
    return triggers_.warn_if_slow(breakpoint, filters[number].obstacle);
  }
  if (open_to_ranges(orders, gate, breakpoint)) return;
  orders.open_to |= probe::kToAnyone;
  triggers_.warn_if_slow(breakpoint, "not until the next launch");
}

void GateConditions::warn_if_bypassed(Breakpoint& breakpoint) {
  for (const probes::Bypassed& each : probes_.bypassed) {
    if (each.line != breakpoint.line || each.file != breakpoint.file) continue;
    const std::string& why = each.why;
    if (std::exchange(breakpoint.known_to_be_bypassed, why) == why) return;
    shared_.console.notice(fmt::format("Breakpoint {} at {}:{} {}.", breakpoint.id,
                                       base_name(breakpoint.file), breakpoint.line, why));
  }
}

}  // namespace pkdb
