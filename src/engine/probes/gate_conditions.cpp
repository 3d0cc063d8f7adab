#include "engine/probes/gate_conditions.hpp"

#include <bit>
#include <cmath>
#include <limits>

#include "support/text.hpp"

namespace pkdb {
namespace {

constexpr double kEndless = std::numeric_limits<double>::infinity();
constexpr double kLargestExact = 9007199254740992.0;

using Ranges = std::map<std::string, std::pair<double, double>>;

// Narrows `ranges` by what must be so if the node is true.
void narrow(const Json& node, Ranges& ranges) {
  const std::string op = node.at("op");
  if (op == "and") {
    for (const Json& part : node.at("args")) narrow(part, ranges);
  }
  if (op != "==" && op != "<" && op != "<=" && op != ">" && op != ">=") return;
  const bool is_turned = node.at("args").at(0).at("op") == "constant";
  const Json& scalar = node["args"].at(is_turned ? 1 : 0);
  const Json& constant = node["args"].at(is_turned ? 0 : 1);
  if (scalar.at("op") != "scalar" || constant.at("op") != "constant") return;
  const int64_t bits = constant.at("bits");
  double bound = constant.at("type") == "float" ? std::bit_cast<double>(bits) : static_cast<double>(bits);
  const bool is_upper = (op[0] == '<') != is_turned;
  if (op.size() == 1 && std::abs(bound) < kLargestExact)
    bound = std::nextafter(bound, is_upper ? -kEndless : kEndless);
  auto& [low, high] = ranges.try_emplace(scalar.at("name"), -kEndless, kEndless).first->second;
  if (op == "==" || is_upper) high = std::min(high, bound);
  if (op == "==" || !is_upper) low = std::max(low, bound);
}

}  // namespace

GateConditions::GateConditions(SharedState& shared, const Json& launch, const GateTables& tables,
                               Triggers& triggers)
    : shared_(shared), probes_(launch.at("probes")), tables_(tables), triggers_(triggers) {}

bool GateConditions::open_to_ranges(probe::Gate& orders, size_t gate, const Breakpoint& breakpoint) {
  if ((orders.open_to & probe::kToRanges) != 0) return false;
  Ranges ranges;
  narrow(triggers_.tree(breakpoint, tables_.gates[gate].site), ranges);
  size_t used = 0;
  for (const auto& [name, range] : ranges) {
    const std::optional<uint32_t> quantity = tables_.quantity(gate, name);
    if (quantity && used < probe::kRangeTests) orders.ranges[used++] = {range.first, range.second, *quantity};
  }
  if (used == 0) return false;
  while (used < probe::kRangeTests) orders.ranges[used++] = {0, 0, probe::kNoQuantity};
  orders.open_to |= probe::kToRanges;
  return true;
}

void GateConditions::open(probe::Gate& orders, size_t gate, Breakpoint& breakpoint) {
  const Json& filters = probes_.at("filters");
  for (size_t number = 0; number < filters.size(); ++number) {
    if (filters[number].at("id") != breakpoint.id || filters[number].at("condition") != breakpoint.condition)
      continue;
    orders.open_to |= probe::kToFilters;
    orders.filters |= 1U << number;
    return triggers_.warn_if_slow(breakpoint, filters[number].at("obstacle"));
  }
  if (open_to_ranges(orders, gate, breakpoint)) return;
  orders.open_to |= probe::kToAnyone;
  triggers_.warn_if_slow(breakpoint, "not until the next launch");
}

void GateConditions::warn_if_bypassed(Breakpoint& breakpoint) {
  for (const Json& each : probes_.at("bypassed")) {
    if (each.at("line") != breakpoint.line || each.at("file") != breakpoint.file) continue;
    const std::string why = each.at("why");
    if (std::exchange(breakpoint.known_to_be_bypassed, why) == why) return;
    shared_.console.notice(fmt::format("Breakpoint {} at {}:{} {}.", breakpoint.id,
                                       base_name(breakpoint.file), breakpoint.line, why));
  }
}

}  // namespace pkdb
