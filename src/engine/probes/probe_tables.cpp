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

values::Array read_array(ByteReader& reader, const probe::Variable& variable, const RecordOrigin& origin) {
  values::Array array{.address = reader.read<uint64_t>(),
                      .shape = std::vector<int64_t>(variable.rank),
                      .strides = std::vector<int64_t>(variable.rank),
                      .space = variable.in_shared_memory ? MemorySpace::kShared : origin.view_space,
                      .dtype = dtype_of(variable.type, reader),
                      .writable = variable.writable,
                      .flavour = values::Flavour::kView};
  for (int64_t& extent : array.shape) extent = reader.read<int64_t>();
  for (int64_t& stride : array.strides)
    stride = static_cast<int64_t>(reader.read<uint64_t>() * variable.element_bytes);
  if (variable.kind == Kind::kList) {
    if (array.shape.empty()) reader.reject("a list has no length");
    array.flavour = values::Flavour::kList;
    array.address = origin.address + reader.position();
    array.space = origin.space;
    array.writable = variable.writable && origin.assignable;
    take_contents(reader, static_cast<uint64_t>(array.shape[0]) * static_cast<uint64_t>(array.strides[0]));
  }
  return array;
}

Json read_value(ByteReader& reader, const probe::Variable& variable, const RecordOrigin& origin) {
  if (variable.kind == Kind::kView || variable.kind == Kind::kList)
    return read_array(reader, variable, origin);
  const auto next = [&] { return reader.read<int64_t>(); };
  if (variable.kind == Kind::kTeam)
    return values::Team{
        .league_rank = next(), .league_size = next(), .team_rank = next(), .team_size = next()};
  if (variable.kind != Kind::kScalar) return values::Absent{"of a type that pkdb cannot show"};
  values::Cell cell{.dtype = dtype_of(variable.type, reader)};
  if (variable.writable && origin.assignable) {
    cell.address = origin.address + reader.position();
    cell.space = origin.space;
  }
  cell.bytes.data = take_contents(reader, variable.element_bytes);
  return cell;
}

std::string root_name(const launches::Variable& variable) {
  return split(variable.name, '.')[0];
}

// Adds what the function binds elsewhere, so that no such name falls through to a host variable.
void add_unassigned(Variables& variables, const probes::Function& function, int line,
                    const std::set<std::string>& captured) {
  std::set<std::string> bound = captured;
  for (const launches::Variable& variable : variables) bound.insert(root_name(variable));
  for (const std::string& name : function.locals) {
    if (!bound.insert(name).second || name == "self" || name == "__return__") continue;
    // A kernel's variable ends with its block, as in C++.
    const auto declared = function.declared.find(name);
    const bool is_past = declared != function.declared.end() && declared->second < line;
    const char* const reason = is_past ? "out of scope" : "not yet assigned";
    variables.push_back({name, values::Absent{reason}});
  }
}

}  // namespace

bool has_checks(const probes::Probes& described) {
  return match(described, [](const auto& each) { return each.checks.has_value(); });
}

ProbeTables::ProbeTables(const probes::Probes& described) : is_checked(has_checks(described)) {
  match(described, [&](const auto& each) {
    std::tie(names, functions, sites) = std::tie(each.names, each.functions, each.sites);
    arithmetic = each.arithmetic;
    dtypes = each.dtypes;
  });
  match(
      described,
      [&](const probes::GatedProbes& by_tile) { gated = std::make_unique<probes::GatedProbes>(by_tile); },
      [&](const probes::ThreadProbes& by_thread) {
        if (by_thread.forms) forms = *by_thread.forms;
        if (by_thread.checks) checks = *by_thread.checks;
      });
  if (sites.size() >= probe::kMaxSites) fail("a kernel may have {} statements at most", probe::kMaxSites - 1);
}

std::vector<std::string> ProbeTables::names_in(size_t function) const {
  std::vector<std::string> found;
  for (std::optional<size_t> scope = function; scope; scope = functions.at(*scope).enclosing) {
    const probes::Function& each = functions.at(*scope);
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
  const probes::Function& function = functions.at(sites[site].function);
  return {function.name, function.file, sites[site].line, true, function.parameters, {}};
}

evaluator::Scope ProbeTables::scope_of(const Variables& variables, const std::string& file,
                                       int64_t launch_count) const {
  return {.variables = variables,
          .file = file,
          .frame = 0,
          .launch = launch_count,
          .arithmetic = std::make_optional<Json>(arithmetic)};
}

void ProbeTables::add_missing(Variables& variables, size_t site, const char* reason) const {
  const probes::Function& function = functions.at(sites.at(site).function);
  if (reason == nullptr) return add_unassigned(variables, function, sites[site].line, {});
  for (const std::string& name : names_in(sites[site].function))
    variables.push_back({name, values::Absent{reason}});
}

std::vector<Frame> ProbeTables::read_record(std::string_view record, const RecordOrigin& origin) const {
  ByteReader reader(record, "a thread's record");
  std::vector<Frame> frames;
  std::vector<size_t> function_of;
  std::vector<Variables> variables_of;
  while (!reader.at_end()) {
    const auto head = reader.read<probe::FrameRecord>();
    if (head.function >= functions.size()) reader.reject("unknown function");
    const probes::Function& function = functions[head.function];
    Variables& variables = variables_of.emplace_back();
    for (size_t i = 0; i < head.variables; ++i) {
      const auto variable = reader.read<probe::Variable>();
      if (variable.name >= names.size()) reader.reject("unknown name");
      if (const auto form = forms.find(std::to_string(variable.name)); form != forms.end()) {
        apply_form(form->second, variables);
        continue;
      }
      variables.push_back({names[variable.name], read_value(reader, variable, origin)});
    }
    const int line = head.site < sites.size() ? sites[head.site].line : function.line;
    frames.push_back({function.name, function.file, line, true, function.parameters});
    function_of.push_back(head.function);
  }

  // Outermost first, so that what a nested function captures is complete by then.
  for (size_t inner = frames.size(); inner-- > 0;) {
    const probes::Function& function = functions[function_of[inner]];
    Variables& variables = variables_of[inner];
    size_t outer = inner + 1;
    while (outer < frames.size() && function_of[outer] != function.enclosing) ++outer;
    const Variables captured = outer < frames.size() ? variables_of[outer] : Variables();
    std::set<std::string> captured_names;
    for (const launches::Variable& variable : captured) captured_names.insert(root_name(variable));
    add_unassigned(variables, function, frames[inner].line, captured_names);
    variables.insert(variables.begin(), captured.begin(), captured.end());
    frames[inner].scope = scope_of(variables, function.file, origin.launch_count);
  }
  return frames;
}

}  // namespace pkdb
