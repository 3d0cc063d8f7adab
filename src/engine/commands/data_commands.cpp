// The commands that show and change values.
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "engine/commands/commands.hpp"
#include "support/error.hpp"

namespace pkdb {
namespace {

Json ask_in_frame(Session& session, Json request) {
  const KernelStop& stop = session.kernel_stop();
  request.update(
      {{"scope", stop.frame().scope}, {"print_elements", session.shared().settings.print_elements}});
  return session.shared().evaluator.ask(request, stop.context());
}

Json evaluate_here(Session& session, const std::string& expression, const char* style = "repr") {
  return evaluate_in_kernel(session, expression, Json::array({session.kernel_stop().frame().scope}), style)
      .at(0);
}

Json value_or_fail(Session& session, const std::string& expression, const char* style = "repr") {
  Json result = evaluate_here(session, expression, style);
  session.console().write(result.value("output", ""));
  if (result.contains("error")) throw Error(result["error"].get<std::string>());
  return result;
}

void print_value(Session& session, const std::string& expression) {
  const Json result = value_or_fail(session, expression);
  session.console().line(fmt::format("{} = {}", expression, result.value("text", "")));
  if (!result.value("absent", false))
    session.console().line(fmt::format("  (type: {})", result.value("type", "")));
  if (result["text"] == "<not recorded>") {
    session.console().line(
        "  An optimised kernel records only its arguments. A breakpoint in it gives every variable, "
        "from its next launch.");
  }
}

void print_at_host(Session& session, const std::string& expression) {
  session.target().host_command("eval " + expression);
}

void pretty_print(Session& session, const std::string& expression) {
  session.console().line(value_or_fail(session, expression, "pretty").value("text", ""));
}

void print_type(Session& session, const std::string& expression) {
  const Json result = value_or_fail(session, expression);
  session.console().line(result.value(result.value("absent", false) ? "text" : "type", ""));
}

template <bool parameters_only>
void print_variables(Session& session, const std::string& /*argument*/) {
  const Frame& frame = session.kernel_stop().frame();
  const SourceFunction* const function =
      session.shared().evaluator.source(frame.file, frame.function).function_at(frame.line);
  const std::vector<std::string>& parameters =
      frame.in_kernel || function == nullptr ? frame.parameters : function->parameters;
  const Json reply = ask_in_frame(session, {{"type", "variables"}});
  for (const Json& variable : reply.at("variables")) {
    const std::string name = variable.at("name");
    if (parameters_only && std::count(parameters.begin(), parameters.end(), name) == 0) continue;
    session.console().line(fmt::format("{} = {}", name, variable.value("text", "")));
  }
}

void locals_at_host(Session& session, const std::string& /*argument*/) {
  session.target().host_command("locals");
}

void print_return_value(Session& session, const std::string& /*argument*/) {
  const Json result = evaluate_here(session, "__return__");
  if (result.contains("error")) fail("Not yet returned!");
  session.console().line(result.value("text", ""));
}

void make_picture(Session& session, const char* command, const std::string& argument) {
  winsize terminal{};  // stays 0 wide if the output is not one
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal);
  const Json request = {
      {"type", "picture"}, {"command", command}, {"argument", argument}, {"columns", terminal.ws_col}};
  session.console().line(ask_in_frame(session, request).value("text", ""));
}

void show_heat_map(Session& session, const std::string& argument) {
  make_picture(session, "show", argument);
}

void save_values(Session& session, const std::string& argument) {
  make_picture(session, "save", argument);
}

std::vector<Display>& displays_here(Session& session) {
  const Frame& frame = session.kernel_stop().frame();
  return session.displays[frame.file + ":" + frame.function];
}

std::string display_text(Session& session, const std::string& expression) {
  const Json result = evaluate_here(session, expression);
  return result.contains("error") ? fmt::format("** raised {} **", result.value("error", ""))
                                  : result.value("text", "");
}

void add_display(Session& session, const std::string& expression) {
  std::vector<Display>& displays = displays_here(session);
  if (expression.empty()) {
    session.console().line(displays.empty() ? "No expression is being displayed" : "Currently displaying:");
    for (const Display& each : displays) session.console().line(each.expression + ": " + each.last_value);
    return;
  }
  session.shared().evaluator.ask({{"type", "syntax"}, {"expression", expression}});
  std::erase_if(displays, [&](const Display& each) { return each.expression == expression; });
  displays.push_back({expression, display_text(session, expression)});
  session.console().line(fmt::format("display {}: {}", expression, displays.back().last_value));
}

void remove_display(Session& session, const std::string& expression) {
  const auto matches = [&](const Display& each) {
    return expression.empty() || each.expression == expression;
  };
  if (std::erase_if(displays_here(session), matches) == 0 && !expression.empty())
    fail("not displaying {}", expression);
}

}  // namespace

Json evaluate_in_kernel(Session& session, const std::string& expression, const Json& scopes,
                        const char* style) {
  if (expression.empty()) fail("Give an expression to evaluate");
  const Json request = {{"type", "evaluate"},
                        {"expression", expression},
                        {"scopes", scopes},
                        {"style", style},
                        {"print_elements", session.shared().settings.print_elements}};
  return session.shared().evaluator.ask(request, session.kernel_stop().context()).at("results");
}

void run_python_in_kernel(Session& session, const std::string& statement) {
  std::string text;
  try {
    text = ask_in_frame(session, {{"type", "execute"}, {"statement", statement}}).value("text", "");
  } catch (const Error& error) {
    session.console().error(error.what());  // It may have assigned to something before it failed.
  }
  session.console().write(text.empty() || text.ends_with('\n') ? text : text + "\n");
  session.kernel_stop().reread();
}

std::string changed_displays(Session& session) {
  std::string lines;
  for (Display& each : displays_here(session)) {
    std::string value = display_text(session, each.expression);
    if (value != each.last_value)
      lines += fmt::format("display {}: {}  [old: {}]\n", each.expression, value, each.last_value);
    each.last_value = std::move(value);
  }
  return lines;
}

CommandGroup data_commands() {
  return {
      "Values",
      {
          {{"print", "eval"},
           "EXPRESSION",
           "Show a Python expression's value and type. In a kernel, arrays act as NumPy arrays, and np, math "
           "and "
           "device_sum are there. NAME = EXPRESSION and ARRAY[INDEX] = EXPRESSION change the running kernel.",
           print_at_host,
           print_value},
          {{"p"},
           "EXPRESSION",
           "In a kernel, print. At the host prompt it shows the bare value, as in pdb.",
           to_agent,
           print_value},
          {{"pp"}, "EXPRESSION", "Pretty-print an expression's value.", to_agent, pretty_print},
          {{"whatis"}, "EXPRESSION", "Show an expression's type.", to_agent, print_type},
          {{"show"},
           "EXPRESSION [FILE.png]",
           "Draw an array or a tile as a heat map, with NaN and infinity marked: here, or into the file.",
           to_agent,
           show_heat_map},
          {{"save"},
           "EXPRESSION FILE.npy",
           "Write an array or a tile to a file that numpy.load reads.",
           to_agent,
           save_values},
          {{"locals"}, "", "Show the selected frame's variables.", locals_at_host, print_variables<false>},
          {{"args", "a"}, "", "Show the selected function's arguments.", to_agent, print_variables<true>},
          {{"retval", "rv"},
           "",
           "Show the value that the function is returning.",
           to_agent,
           print_return_value},
          {{"display"},
           "[EXPRESSION]",
           "Show an expression at each stop in this function at which it has changed.",
           to_agent,
           add_display},
          {{"undisplay"},
           "[EXPRESSION]",
           "Stop displaying an expression, or all of this function's.",
           to_agent,
           remove_display},
          {{"interact"},
           "",
           "Start a Python interpreter on the selected frame's variables.",
           to_agent,
           nullptr},
          {{"debug"}, "CODE", "Step through code in a debugger of its own.", to_agent, nullptr},
      }};
}

}  // namespace pkdb
