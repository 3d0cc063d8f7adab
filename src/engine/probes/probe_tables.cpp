#include "engine/probes/probe_tables.hpp"

#include <set>

#include "engine/probes/forms.hpp"
#include "probe/layout.hpp"
#include "support/byte_reader.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

using probe::Kind;

const char* dtype_of(probe::Type type, const ByteReader& reader) {
  constexpr std::array kNames = {"",        "bool",    "int8",      "int16",     "int32",
                                 "int64",   "uint8",   "uint16",    "uint32",    "uint64",
                                 "float32", "float64", "complex64", "complex128"};
  if (static_cast<size_t>(type) >= kNames.size()) reader.reject("unknown type");
  return kNames[static_cast<size_t>(type)];
}

// Passes over a scalar's or a list's two copies, and returns the first.
std::string_view take_contents(ByteReader& reader, uint64_t bytes) {
  const std::string_view edited = reader.take(bytes);
  reader.take((bytes + 7) / 8 * 16 - bytes);
  return edited;
}

Json read_array(ByteReader& reader, const probe::Variable& variable, const RecordOrigin& origin) {
  Json array = {{"kind", "array"},
                {"flavour", "view"},
                {"dtype", dtype_of(variable.type, reader)},
                {"address", reader.read<uint64_t>()},
                {"space", variable.in_shared_memory ? "shared" : origin.view_space},
                {"writable", variable.writable}};
  std::vector<int64_t> shape(variable.rank);
  std::vector<int64_t> strides(variable.rank);
  for (int64_t& extent : shape) extent = reader.read<int64_t>();
  for (int64_t& stride : strides)
    stride = static_cast<int64_t>(reader.read<uint64_t>() * variable.element_bytes);
  if (variable.kind == Kind::kList) {
    if (shape.empty()) reader.reject("a list has no length");
    array.update({{"flavour", "list"},
                  {"address", origin.address + reader.position()},
                  {"space", origin.space},
                  {"writable", variable.writable && origin.assignable}});
    take_contents(reader, static_cast<uint64_t>(shape[0]) * static_cast<uint64_t>(strides[0]));
  }
  array["shape"] = shape;
  array["strides"] = strides;
  return array;
}

Json read_value(ByteReader& reader, const probe::Variable& variable, const RecordOrigin& origin) {
  if (variable.kind == Kind::kView || variable.kind == Kind::kList)
    return read_array(reader, variable, origin);
  if (variable.kind == Kind::kTeam) {
    Json team = {{"kind", "team"}};
    for (const char* const field : {"league_rank", "league_size", "team_rank", "team_size"}) {
      team[field] = reader.read<int64_t>();
    }
    return team;
  }
  if (variable.kind != Kind::kScalar)
    return {{"kind", "absent"}, {"reason", "of a type that pkdb cannot show"}};
  Json cell = {{"kind", "cell"}, {"dtype", dtype_of(variable.type, reader)}};
  if (variable.writable && origin.assignable) {
    cell.update({{"address", origin.address + reader.position()}, {"space", origin.space}});
  }
  cell["bytes"] = to_hex(take_contents(reader, variable.element_bytes));
  return cell;
}

std::string root_name(const Json& variable) {
  return split(variable.at("name").get<std::string>(), '.')[0];
}

// Adds what the function binds elsewhere, so that no such name falls through to a host variable.
void add_unassigned(Json& variables, const ProbedFunction& function, int line,
                    const std::set<std::string>& captured) {
  std::set<std::string> bound = captured;
  for (const Json& variable : variables) bound.insert(root_name(variable));
  for (const std::string& name : function.locals) {
    if (!bound.insert(name).second || name == "self" || name == "__return__") continue;
    // A kernel's variable ends with its block, as in C++.
    const auto declared = function.declared.find(name);
    const bool is_past = declared != function.declared.end() && declared->second < line;
    const char* const reason = is_past ? "out of scope" : "not yet assigned";
    variables.push_back({{"name", name}, {"value", {{"kind", "absent"}, {"reason", reason}}}});
  }
}

}  // namespace

ProbeTables::ProbeTables(const Json& probes)
    : gated(probes.contains("gates")),
      names(probes.at("names")),
      forms(probes.value("forms", Json::object())) {
  for (const Json& entry : probes.at("functions")) {
    ProbedFunction function{entry.at("name"),       entry.at("file"),   entry.at("line"),
                            entry.at("parameters"), entry.at("locals"), entry.at("declared")};
    if (entry.at("enclosing").is_number()) function.enclosing = entry["enclosing"].get<size_t>();
    if (entry.at("final_pass").is_string()) function.final_pass = entry["final_pass"];
    functions.push_back(std::move(function));
  }
  for (const Json& entry : probes.at("sites")) sites.push_back({entry.at("function"), entry.at("line")});
  if (sites.size() >= probe::kMaxSites) fail("a kernel may have {} statements at most", probe::kMaxSites - 1);
}

std::vector<std::string> ProbeTables::names_in(size_t function) const {
  std::vector<std::string> found;
  for (std::optional<size_t> scope = function; scope; scope = functions.at(*scope).enclosing) {
    const ProbedFunction& each = functions.at(*scope);
    found.insert(found.end(), each.parameters.begin(), each.parameters.end());
    found.insert(found.end(), each.locals.begin(), each.locals.end());
  }
  const std::set<std::string> roots(found.begin(), found.end());
  for (const std::string& name : names) {
    if (!roots.contains(name) && roots.contains(split(name, '.')[0])) found.push_back(name);  // a field
  }
  return found;
}

Frame ProbeTables::place_of(size_t site) const {
  if (site >= sites.size()) fail("the kernel has overwritten pkdb's record of its threads");
  const ProbedFunction& function = functions.at(sites[site].function);
  return {function.name, function.file, sites[site].line, true, function.parameters, {}};
}

void ProbeTables::add_missing(Json& variables, size_t site, const char* reason) const {
  const ProbedFunction& function = functions.at(sites.at(site).function);
  if (reason == nullptr) return add_unassigned(variables, function, sites[site].line, {});
  for (const std::string& name : names_in(sites[site].function))
    variables.push_back({{"name", name}, {"value", {{"kind", "absent"}, {"reason", reason}}}});
}

std::vector<Frame> ProbeTables::read_record(std::string_view record, const RecordOrigin& origin) const {
  ByteReader reader(record, "a thread's record");
  std::vector<Frame> frames;
  std::vector<size_t> function_of;
  while (!reader.at_end()) {
    const auto head = reader.read<probe::FrameRecord>();
    if (head.function >= functions.size()) reader.reject("unknown function");
    const ProbedFunction& function = functions[head.function];
    Json variables = Json::array();
    for (size_t i = 0; i < head.variables; ++i) {
      const auto variable = reader.read<probe::Variable>();
      if (variable.name >= names.size()) reader.reject("unknown name");
      if (const auto form = forms.find(std::to_string(variable.name)); form != forms.end()) {
        apply_form(*form, variables);
        continue;
      }
      variables.push_back({{"name", names[variable.name]}, {"value", read_value(reader, variable, origin)}});
    }
    const int line = head.site < sites.size() ? sites[head.site].line : function.line;
    const evaluator::Scope scope{
        .variables = std::move(variables), .file = function.file, .frame = 0, .launch = origin.launch_count};
    frames.push_back({function.name, function.file, line, true, function.parameters, scope});
    function_of.push_back(head.function);
  }

  // Outermost first, so that what a nested function captures is complete by then.
  for (size_t inner = frames.size(); inner-- > 0;) {
    const ProbedFunction& function = functions[function_of[inner]];
    Json& variables = frames[inner].scope.variables;
    size_t outer = inner + 1;
    while (outer < frames.size() && function_of[outer] != function.enclosing) ++outer;
    const Json captured = outer < frames.size() ? frames[outer].scope.variables : Json::array();
    std::set<std::string> captured_names;
    for (const Json& variable : captured) captured_names.insert(root_name(variable));
    add_unassigned(variables, function, frames[inner].line, captured_names);
    variables.insert(variables.begin(), captured.begin(), captured.end());
  }
  return frames;
}

}  // namespace pkdb
