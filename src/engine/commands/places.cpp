#include "engine/commands/places.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

// The selected frame's file, then the others of a kernel stop.
std::vector<std::string> files_in_view(Session& session) {
  const KernelStop* const stop = session.target().kernel_stop();
  if (stop == nullptr) return {session.target().host().prompt().file};
  std::vector<std::string> files = {stop->frame().file};
  const auto add = [&](const std::string& file) {
    if (std::count(files.begin(), files.end(), file) == 0) files.push_back(file);
  };
  if (const DebugLaunch* const launch = session.target().debug_launch()) {
    for (const probes::Function& function : launch->tables().functions) add(function.file);
  }
  for (const Frame& frame : stop->frames()) add(frame.file);
  return files;
}

Place ask_place(Session& session, evaluator::FindPlace request) {
  const Inventory& inventory = session.target().inventory();
  request.path = inventory.search_path();
  // A capture may be replayed beside the files that its own are named after.
  if (const Program& program = session.target().program(); program.entry_line != 0)
    request.path.insert(request.path.begin(),
                        std::filesystem::path(program.name).replace_filename("sources"));
  // There is no agent to say what a process or a core dump has loaded.
  if (!request.file.starts_with('/'))
    request.loaded = session.target().program().inspects() ? files_in_view(session) : inventory.files();
  request.running = session.shared().evaluator.running_texts();
  const evaluator::Place found = session.shared().evaluator.ask(request);
  return {found.file, found.line, found.function.value_or(""), found.kernel};
}

std::optional<questions::Definition> ask_agent_for_function(Target& target, const std::string& name) {
  if (target.state() != Target::State::kAtHost) return std::nullopt;
  try {
    return target.link().ask_agent(questions::FindFunction{name});
  } catch (const Error&) {
    if (target.link().has_lost_agent()) throw;
    return std::nullopt;
  }
}

// What the name means to the selected frame, or in the files in view.
Place function_in_view(Session& session, const std::string& name) {
  if (const auto found = ask_agent_for_function(session.target(), name)) {
    Place place = ask_place(session, {.file = found->file, .line = found->line, .definition = true});
    if (!place.in_kernel) place.line = found->line;  // Which line that is depends on the Python's version.
    return place;
  }
  std::vector<evaluator::FindPlace> guesses;
  for (const std::string& file : files_in_view(session)) guesses.push_back({.file = file, .function = name});
  // pdb's MODULE.FUNCTION, for a module that has not been imported yet.
  if (const size_t dot = name.rfind('.'); dot != std::string::npos) {
    guesses.push_back({.file = name.substr(0, dot), .function = name.substr(dot + 1)});
  }
  std::optional<Error> first_error;
  for (const evaluator::FindPlace& guess : guesses) {
    try {
      return ask_place(session, guess);
    } catch (const Error& error) {
      if (!first_error) first_error = error;
    }
  }
  throw first_error.value_or(Error("There is no function " + name));
}

// A kernel's name means the same wherever the program stands. Only its own host functions can hide one.
Place resolve_function(Session& session, const std::string& name) {
  const std::vector<agent::DefinedKernel> kernels = session.target().inventory().kernels_named(name);
  if (kernels.empty()) return function_in_view(session, name);
  try {
    if (Place place = function_in_view(session, name); !place.in_kernel && !is_library_file(place.file))
      return place;
  } catch (const Error&) {
    if (session.target().link().has_lost_agent()) throw;
  }
  if (kernels.size() == 1)
    return ask_place(session, {.file = kernels[0].file, .line = kernels[0].first, .definition = true});
  std::vector<std::string> choices;
  choices.reserve(kernels.size());
  for (const agent::DefinedKernel& kernel : kernels)
    choices.push_back(session.target().inventory().place_of(kernel));
  fail("'{}' could be any of {}; say which", name, fmt::join(choices, ", "));
}

}  // namespace

Place resolve_place(Session& session, const std::string& text) {
  const size_t colon = text.rfind(':');
  const std::string last(trim(text.substr(colon + 1)));
  const std::optional<int64_t> line = parse_integer(last);
  if (colon == std::string::npos && !line) return resolve_function(session, text);
  const std::string file =
      colon == std::string::npos ? files_in_view(session)[0] : std::string(trim(text.substr(0, colon)));
  if (line) return ask_place(session, {.file = file, .line = line});
  try {
    return ask_place(session, {.file = file, .function = last});
  } catch (const NotInFile& error) {
    if (error.lacks() != evaluator::Lack::kFunction) throw;
    fail("Bad lineno: {}", last);
  }
}

}  // namespace pkdb
