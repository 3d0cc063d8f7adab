// The requests that begin and end a run.
#include <fmt/ranges.h>
#include <unistd.h>

#include <cstdlib>

#include "dap/adapter.hpp"
#include "engine/diagnosis/report.hpp"
#include "support/text.hpp"

namespace pkdb::dap {
namespace {

Json initialize(Adapter& adapter, const Arguments& arguments) {
  if (arguments.text("pathFormat", "path") != "path") fail("pkdb takes paths, not URIs");
  adapter.first_line = arguments.flag("linesStartAt1", true) ? 1 : 0;
  adapter.first_column = arguments.flag("columnsStartAt1", true) ? 1 : 0;
  adapter.console.shows_progress = arguments.flag("supportsProgressReporting");
  adapter.events_after_response.emplace_back("initialized", Json::object());
  const Json uncaught = {{"filter", "uncaught"}, {"label", "Uncaught exceptions"}, {"default", true}};
  Json capabilities = {{"exceptionBreakpointFilters", Json::array({uncaught})}};
  for (const char* const name :
       {"ConfigurationDoneRequest", "FunctionBreakpoints", "ConditionalBreakpoints",
        "HitConditionalBreakpoints", "LogPoints", "DataBreakpoints", "EvaluateForHovers", "SetVariable",
        "SetExpression", "CompletionsRequest", "ExceptionInfoRequest", "TerminateRequest", "CancelRequest",
        "ClipboardContext", "SingleThreadExecutionRequests", "StepBack", "RestartFrame"}) {
    capabilities[std::string("supports") + name] = true;
  }
  return capabilities;
}

// Every setting is a key too: `hang_timeout` is `hangTimeout`.
Settings settings_in(const Arguments& arguments) {
  Settings settings;
  for (const Setting& setting : all_settings()) {
    std::string key;
    for (std::string word : split(setting.name, '_')) {
      if (!key.empty()) word[0] = static_cast<char>(std::toupper(word[0]));
      key += word;
    }
    if (!arguments.has(key)) continue;
    const Json& value = arguments.json()[key];
    setting.assign(settings, value.is_string()  ? value.get<std::string>()
                             : value.is_array() ? fmt::format("{}", fmt::join(arguments.texts(key), ","))
                                                : dump_json(value));
  }
  return settings;
}

// A list of words, or one string to split as a shell would.
std::vector<std::string> words_in(const Arguments& arguments, const std::string& key) {
  const bool is_string = arguments.has(key) && arguments.json()[key].is_string();
  return is_string ? split_quoted(arguments.text(key)) : arguments.texts(key);
}

// The program inherits both, and this process serves no other.
void enter_surroundings(const Arguments& arguments) {
  const std::string folder = arguments.text("cwd", "");
  if (!folder.empty() && chdir(folder.c_str()) != 0) fail_errno("Cannot enter " + folder);
  setenv("PYTHONUNBUFFERED", "1", 0);  // Its output goes to a pipe, and should not wait there.
  const Arguments environment = arguments.object("env");
  for (const auto& entry : environment.json().items()) {
    const std::string& name = entry.key();
    const int failed = environment.has(name) ? setenv(name.c_str(), environment.text(name).c_str(), 1)
                                             : unsetenv(name.c_str());
    if (failed != 0) fail("'{}' is not the name of an environment variable", name);
  }
}

void begin_session(Adapter& adapter, Program program, const Settings& settings, const Arguments& arguments) {
  const std::vector<std::string> commands = arguments.texts("commands");
  program.report = arguments.text("report", "");
  if (!program.report.empty()) write_report(program.report, {});
  auto session = std::make_unique<Session>(adapter.console, adapter.installation, std::move(program));
  session->shared().settings = settings;
  session->targets().wait();
  adapter.session = std::move(session);
  adapter.early_evaluator.reset();
  place_early_wishes(adapter);
  for (const std::string& command : commands) adapter.session->enqueue(command);
  run_queued_commands(*adapter.session);
}

Json launch(Adapter& adapter, const Arguments& arguments) {
  if (adapter.session) fail("A program is being debugged already");
  Program program;
  program.is_module = arguments.has("module");
  if (program.is_module == arguments.has("program")) fail("Give either 'program' or 'module'");
  program.name = arguments.text(program.is_module ? "module" : "program");
  program.arguments = words_in(arguments, "args");
  program.runtime = arguments.text("runtime", "");
  if (!program.runtime.empty() && program.runtime != "stock" && program.runtime != "embedded")
    fail("'runtime' must be stock or embedded, not '{}'", program.runtime);
  program.launcher = words_in(arguments, "launcher");
  program.listen = arguments.text("listen", "");
  program.observed = true;
  adapter.stops_on_entry = arguments.flag("stopOnEntry");
  adapter.runs_undebugged = arguments.flag("noDebug");
  const Settings settings = settings_in(arguments);
  enter_surroundings(arguments);
  if (!program.is_module && access(program.name.c_str(), F_OK) != 0) fail("{} does not exist", program.name);
  begin_session(adapter, std::move(program), settings, arguments);
  return nullptr;
}

Json attach(Adapter& adapter, const Arguments& arguments) {
  if (adapter.session) fail("A program is being debugged already");
  Program program;
  program.core = arguments.text("core", "");
  if (program.core.empty()) {
    // An editor's process picker gives a string.
    const char* const key = arguments.has("pid") ? "pid" : "processId";
    const bool is_text = arguments.has(key) && arguments.json()[key].is_string();
    const int64_t process = is_text ? parse_integer(arguments.text(key)).value_or(0) : arguments.number(key);
    if (process < 1 || process > INT32_MAX) fail("'{}' must be a process id", key);
    program.process = static_cast<int>(process);
  }
  begin_session(adapter, std::move(program), settings_in(arguments), arguments);
  return nullptr;
}

Json configuration_done(Adapter& adapter, const Arguments& /*arguments*/) {
  adapter.configured = true;
  return nullptr;
}

Json terminate(Adapter& adapter, const Arguments& /*arguments*/) {
  if (adapter.session && !adapter.session->targets().ended()) adapter.session->targets().quit();
  return nullptr;
}

Json disconnect(Adapter& adapter, const Arguments& arguments) {
  adapter.finished = true;
  terminate(adapter, arguments);
  adapter.session.reset();
  if (!adapter.told_of_end) adapter.connection.event("terminated");
  return nullptr;
}

// The connection has acted on it already.
Json cancel(Adapter& /*adapter*/, const Arguments& /*arguments*/) {
  return nullptr;
}

}  // namespace

Handlers lifecycle_requests() {
  return {{"initialize", initialize}, {"launch", launch},
          {"attach", attach},         {"configurationDone", configuration_done},
          {"terminate", terminate},   {"disconnect", disconnect},
          {"cancel", cancel}};
}

}  // namespace pkdb::dap
