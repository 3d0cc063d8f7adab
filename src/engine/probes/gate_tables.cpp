#include "engine/probes/gate_tables.hpp"

#include <cstring>

#include "debuginfo/mbarrier.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

using probe::Step;

Json mbarrier_value(uint64_t word, int architecture) {
  Json attributes = Json::object();
  const auto add = [&](const char* name, auto number) {
    attributes[name] = values::Constant{std::to_string(number)};
  };
  add("word", word);
  if (const auto state = debuginfo::decode_mbarrier(word, architecture)) {
    add("phase", state->phase);
    add("arrived", state->arrived);
    add("expected", state->expected);
    add("bytes_outstanding", state->bytes_outstanding);
  }
  return values::Object{
      .class_ = "mbarrier",
      .attributes = attributes,
      .text = fmt::format("<mbarrier: {}>", debuginfo::describe_mbarrier(word, architecture))};
}

}  // namespace

GateTables::GateTables(const ProbeTables& tables) : probes_(*tables.gated), tables_(tables) {
  for (const probes::Call& call : probes_.calls)
    depths_.push_back(call.caller ? depths_.at(*call.caller) + 1 : 0);
  for (const probes::Gate& gate : probes_.gates) {
    if (gate.call >= depths_.size() || gate.site >= tables.sites.size()) fail("a gate lies in no function");
  }
}

bool GateTables::is_on_stack(size_t call, size_t innermost) const {
  for (std::optional<size_t> each = innermost; each; each = probes_.calls[*each].caller) {
    if (*each == call) return true;
  }
  return false;
}

bool GateTables::step_ends(const probe::Orders& orders, size_t gate, std::optional<size_t> from) const {
  const std::vector<probes::Call>& calls = probes_.calls;
  const probes::Gate& here = probes_.gates.at(gate);
  const probes::Call& call = calls[here.call];
  const bool leaving = here.leaving == true;
  const uint16_t depth = depths_[here.call];
  if (orders.step == Step::kNone || here.check) return false;
  if (orders.step == Step::kTrace || (leaving && !call.caller)) return true;
  const bool at_target = (orders.armed[here.site] & probe::kStepTarget) != 0;
  if (orders.step == Step::kSeek) return !leaving && at_target;
  if (!from) return !leaving;

  // The partitions of a program run side by side, and a step keeps to one.
  const size_t last_call = probes_.gates.at(*from).call;
  const bool on_stack = is_on_stack(here.call, last_call);
  if (leaving) {
    const bool ends_partition = calls[call.caller.value_or(0)].partition != call.partition;
    return on_stack && (ends_partition || (orders.step == Step::kReturn && depth <= orders.step_depth));
  }
  if (orders.step == Step::kReturn) return false;
  if (orders.step_depth > depths_[last_call]) return on_stack || call.partition == calls[last_call].partition;
  return on_stack && (depth < orders.step_depth ||
                      (depth == orders.step_depth && (orders.step == Step::kNext || at_target)));
}

uint64_t GateTables::slot(size_t gate, const Json& value) const {
  return probes_.gates.at(gate).slots.at(value.at("leaf").get<size_t>());
}

std::optional<uint32_t> GateTables::quantity(size_t gate, const std::string& name) const {
  const std::vector<std::string>& names = probes_.gates.at(gate).quantities;
  const auto found = std::find(names.begin(), names.end(), name);
  return found == names.end() ? std::nullopt : std::optional<uint32_t>(found - names.begin());
}

Json GateTables::read_mbarriers(const Json& value, size_t gate, const Arena& arena) const {
  uint32_t address = 0;
  arena.scalars.copy(reinterpret_cast<char*>(&address), sizeof address, slot(gate, value));
  const Json& shape = value.at("shape");
  std::vector<uint64_t> words(shape.empty() ? 1 : shape[0].get<size_t>());
  try {
    arena.read_shared(address, 8 * words.size())
        .copy(reinterpret_cast<char*>(words.data()), 8 * words.size());
  } catch (const Error& error) {
    return values::Absent{fmt::format("unreadable: {}", error.what())};
  }
  std::vector<Json> items;
  items.reserve(words.size());
  for (const uint64_t word : words)
    items.push_back(mbarrier_value(word, static_cast<int>(probes_.architecture)));
  if (shape.empty()) return items[0];
  return values::Sequence{.type = "tuple", .items = items, .length = items.size()};
}

void GateTables::fill_in(Json& value, size_t gate, const Arena& arena) const {
  if (!value.is_structured()) return;
  const std::map<std::string, int>& in_flight = probes_.gates.at(gate).in_flight;
  // An aggregate may have a field of that name, which is a value and not a number.
  if (!value.contains("leaf") || !value["leaf"].is_number()) {
    for (Json& part : value) fill_in(part, gate, arena);
  } else if (value.at("kind") == "mbarrier") {
    value = read_mbarriers(value, gate, arena);
  } else if (const auto copy = in_flight.find(value["leaf"].dump()); copy != in_flight.end()) {
    value =
        values::Absent{fmt::format("in flight: the copy from line {} has not been waited for", copy->second)};
  } else {
    const uint64_t offset = slot(gate, value);
    const bool is_cell = value["kind"] == "cell";
    if (is_cell) value["bytes"] = to_hex(arena.scalars.substr(offset, value.at("element_bytes")));
    if (!is_cell || value.at("writable"))
      value.update({{"address", arena.address + offset}, {"space", "device"}});
  }
}

std::vector<Frame> GateTables::frames(size_t gate, const Arena& arena, const evaluator::Scope& scope) const {
  std::vector<Frame> stack;
  const probes::Gate& here = probes_.gates.at(gate);
  size_t site = here.site;
  std::vector<uint64_t> listed = here.variables;
  for (std::optional<size_t> number = here.call; number; number = probes_.calls[*number].caller) {
    const probes::Call& call = probes_.calls[*number];
    Variables variables;
    for (const size_t each : listed)
      fill_in(variables.emplace_back(probes_.variables.at(each)).value, gate, arena);
    const bool is_elsewhere = call.partition != probes_.calls[here.call].partition;
    tables_.add_missing(variables, site, is_elsewhere ? "in another partition" : nullptr);

    Frame& frame = stack.emplace_back(tables_.place_of(site));
    frame.scope = scope;
    frame.scope.variables = variables;
    frame.scope.file = frame.file;
    frame.scope.arithmetic.emplace(tables_.arithmetic);
    site = call.site.value_or(0);
    listed = call.variables.value_or(std::vector<uint64_t>());
  }
  return stack;
}

}  // namespace pkdb
