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
    attributes[name] = {{"kind", "literal"}, {"text", std::to_string(number)}};
  };
  add("word", word);
  if (const auto state = debuginfo::decode_mbarrier(word, architecture)) {
    add("phase", state->phase);
    add("arrived", state->arrived);
    add("expected", state->expected);
    add("bytes_outstanding", state->bytes_outstanding);
  }
  return {{"kind", "object"},
          {"class", "mbarrier"},
          {"text", fmt::format("<mbarrier: {}>", debuginfo::describe_mbarrier(word, architecture))},
          {"attributes", attributes}};
}

}  // namespace

GateTables::GateTables(const Json& launch, const ProbeTables& tables)
    : probes_(launch.at("probes")), tables_(tables) {
  for (const Json& entry : probes_.at("calls")) {
    GatedCall call{.partition = entry.at("partition")};
    if (entry.at("caller").is_number()) {
      call.caller = entry["caller"].get<size_t>();
      call.site = entry.at("site");
      call.depth = calls.at(*call.caller).depth + 1;
    }
    calls.push_back(call);
  }
  for (const Json& entry : probes_.at("gates")) {
    GateEntry gate{entry.at("call"), entry.at("site"), entry.value("leaving", false)};
    if (entry.contains("check")) gate.check = entry["check"].get<size_t>();
    if (gate.call >= calls.size() || gate.site >= tables.sites.size()) fail("a gate lies in no function");
    gates.push_back(gate);
  }
}

bool GateTables::is_on_stack(size_t call, size_t innermost) const {
  for (std::optional<size_t> each = innermost; each; each = calls[*each].caller) {
    if (*each == call) return true;
  }
  return false;
}

bool GateTables::step_ends(const probe::Orders& orders, size_t gate, std::optional<size_t> from) const {
  const GateEntry& here = gates.at(gate);
  const GatedCall& call = calls[here.call];
  if (orders.step == Step::kNone || here.check) return false;
  if (here.leaving && !call.caller) return true;
  const bool at_target = (orders.armed[here.site] & probe::kStepTarget) != 0;
  if (orders.step == Step::kSeek) return !here.leaving && at_target;
  if (!from) return !here.leaving;

  // The partitions of a program run side by side, and a step keeps to one.
  const size_t last_call = gates.at(*from).call;
  const bool on_stack = is_on_stack(here.call, last_call);
  if (here.leaving) {
    const bool ends_partition = calls[*call.caller].partition != call.partition;
    return on_stack && (ends_partition || (orders.step == Step::kReturn && call.depth <= orders.step_depth));
  }
  if (orders.step == Step::kReturn) return false;
  if (orders.step_depth > calls[last_call].depth)
    return on_stack || call.partition == calls[last_call].partition;
  return on_stack && (call.depth < orders.step_depth ||
                      (call.depth == orders.step_depth && (orders.step == Step::kNext || at_target)));
}

uint64_t GateTables::slot(size_t gate, const Json& value) const {
  return described(gate).at("slots").at(value.at("leaf").get<size_t>());
}

std::optional<uint32_t> GateTables::quantity(size_t gate, const std::string& name) const {
  const Json& names = described(gate).at("quantities");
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
    return {{"kind", "absent"}, {"reason", fmt::format("unreadable: {}", error.what())}};
  }
  Json items = Json::array();
  for (const uint64_t word : words) items.push_back(mbarrier_value(word, probes_.value("architecture", 0)));
  if (shape.empty()) return items[0];
  return {{"kind", "sequence"}, {"type", "tuple"}, {"items", items}, {"length", items.size()}};
}

void GateTables::fill_in(Json& value, size_t gate, const Arena& arena) const {
  if (!value.is_structured()) return;
  // An aggregate may have a field of that name, which is a value and not a number.
  if (!value.contains("leaf") || !value["leaf"].is_number()) {
    for (Json& part : value) fill_in(part, gate, arena);
  } else if (value.at("kind") == "mbarrier") {
    value = read_mbarriers(value, gate, arena);
  } else if (const int line = described(gate).at("in_flight").value(value["leaf"].dump(), 0)) {
    value = {{"kind", "absent"},
             {"reason", fmt::format("in flight: the copy from line {} has not been waited for", line)}};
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
  size_t site = gates.at(gate).site;
  const Json* listed = &described(gate).at("variables");
  for (std::optional<size_t> call = gates[gate].call; call; call = calls[*call].caller) {
    Json variables = Json::array();
    for (const size_t number : *listed) variables.push_back(probes_.at("variables").at(number));
    fill_in(variables, gate, arena);
    const bool is_elsewhere = calls[*call].partition != calls[gates[gate].call].partition;
    tables_.add_missing(variables, site, is_elsewhere ? "in another partition" : nullptr);

    Frame& frame = stack.emplace_back(tables_.place_of(site));
    frame.scope = scope;
    frame.scope.variables = std::move(variables);
    frame.scope.file = frame.file;
    if (!calls[*call].caller) break;
    site = calls[*call].site;
    listed = &probes_.at("calls").at(*call).at("variables");
  }
  return stack;
}

}  // namespace pkdb
