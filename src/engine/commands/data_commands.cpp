// The commands that show and change values.
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "engine/commands/commands.hpp"
#include "support/error.hpp"

namespace pkdb {
namespace {

constexpr const char* kRunOn =
    "  The program has run on since the launch. Its variables are as they are now.";
constexpr const char* kPresentArrays =
    "  An array's contents are the present's, and not those of this moment.";

template <class Request>
auto ask_in_frame(Session& session, Request request) {
  const KernelStop& stop = session.kernel_stop();
  request.scope = stop.frame().scope;
  return session.shared().evaluator.ask(request, stop.context());
}

evaluator::Result evaluate_here(Session& session, const std::string& expression,
                                evaluator::Style style = evaluator::Style::kRepr) {
  return evaluate_in_kernel(session, expression, {session.kernel_stop().frame().scope}, style).at(0);
}

evaluator::Result value_or_fail(Session& session, const std::string& expression,
                                evaluator::Style style = evaluator::Style::kRepr) {
  evaluator::Result result = evaluate_here(session, expression, style);
  session.console().write(result.output.value_or(""));
  if (result.error) throw Error(*result.error);
  return result;
}

void print_value(Session& session, const std::string& expression) {
  const evaluator::Result result = value_or_fail(session, expression);
  session.console().line(fmt::format("{} = {}", expression, result.text.value_or("")));
  const std::string remark = result.in_python ? "; Python's arithmetic gives " + *result.in_python : "";
  if (result.type) session.console().line(fmt::format("  (type: {}{})", *result.type, remark));
  if (result.is_later.value_or(false)) session.console().line(kRunOn);
  if (result.is_present.value_or(false)) session.console().line(kPresentArrays);
  if (result.unrecorded.value_or(false)) {
    session.console().line(
        "  An optimised kernel records only its arguments. A breakpoint in it gives every variable, "
        "from its next launch.");
  }
}

void print_at_host(Session& session, const std::string& expression) {
  session.target().host_command("eval " + expression);
}

void pretty_print(Session& session, const std::string& expression) {
  const evaluator::Result result = value_or_fail(session, expression, evaluator::Style::kPretty);
  session.console().line(result.text.value_or(""));
  if (result.is_present.value_or(false)) session.console().line(kPresentArrays);
}

void print_type(Session& session, const std::string& expression) {
  const evaluator::Result result = value_or_fail(session, expression);
  session.console().line(result.type.value_or(result.text.value_or("")));
}

template <bool parameters_only>
void print_variables(Session& session, const std::string& /*argument*/) {
  const Frame& frame = session.kernel_stop().frame();
  const SourceFunction* const function =
      session.shared().evaluator.source(frame.file, frame.function).function_at(frame.line);
  const std::vector<std::string>& parameters =
      frame.in_kernel || function == nullptr ? frame.parameters : function->parameters;
  const evaluator::Variables request{.print_elements = session.shared().settings.print_elements};
  const evaluator::Strides uneven =
      parameters_only ? ask_in_frame(session, evaluator::FindStrides{}) : evaluator::Strides{};
  const evaluator::Briefs briefs = ask_in_frame(session, request);
  for (const evaluator::Brief& each : briefs.variables) {
    if (parameters_only && std::count(parameters.begin(), parameters.end(), each.name) == 0) continue;
    const auto strides = uneven.strides.find(each.name);
    session.console().line(
        fmt::format("{} = {}{}", each.name, each.text,
                    strides == uneven.strides.end() ? "" : ", strides " + strides->second));
  }
  if (briefs.is_later) session.console().line(kRunOn);
  if (briefs.is_present) session.console().line(kPresentArrays);
}

void locals_at_host(Session& session, const std::string& /*argument*/) {
  session.target().host_command("locals");
}

void print_return_value(Session& session, const std::string& /*argument*/) {
  const evaluator::Result result = evaluate_here(session, "__return__");
  if (result.error) fail("Not yet returned!");
  session.console().line(result.text.value_or(""));
}

template <evaluator::PictureCommand command>
void make_picture(Session& session, const std::string& argument) {
  winsize terminal{};  // stays 0 wide if the output is not one
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal);
  const evaluator::Picture request{.command = command, .argument = argument, .columns = terminal.ws_col};
  session.console().line(ask_in_frame(session, request).text);
}

std::vector<Display>& displays_here(Session& session) {
  const Frame& frame = session.kernel_stop().frame();
  return session.displays[frame.file + ":" + frame.function];
}

std::string display_text(Session& session, const std::string& expression) {
  const evaluator::Result result = evaluate_here(session, expression);
  return result.error ? fmt::format("** raised {} **", *result.error) : result.text.value_or("");
}

void add_display(Session& session, const std::string& expression) {
  std::vector<Display>& displays = displays_here(session);
  if (expression.empty()) {
    session.console().line(displays.empty() ? "No expression is being displayed" : "Currently displaying:");
    for (const Display& each : displays) session.console().line(each.expression + ": " + each.last_value);
    return;
  }
  session.shared().evaluator.ask(evaluator::Syntax{expression});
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

std::vector<evaluator::Result> evaluate_in_kernel(Session& session, const std::string& expression,
                                                  const std::vector<evaluator::Scope>& scopes,
                                                  evaluator::Style style) {
  if (expression.empty()) fail("Give an expression to evaluate");
  const evaluator::Evaluate request{expression, scopes, style, session.shared().settings.print_elements};
  return session.shared().evaluator.ask(request, session.kernel_stop().context()).results;
}

void run_python_in_kernel(Session& session, const std::string& statement) {
  std::string text;
  try {
    text = ask_in_frame(session, evaluator::Execute{statement, {}, session.shared().settings.print_elements})
               .text;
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
           make_picture<evaluator::PictureCommand::kShow>},
          {{"save"},
           "EXPRESSION FILE.npy",
           "Write an array or a tile to a file that numpy.load reads.",
           to_agent,
           make_picture<evaluator::PictureCommand::kSave>},
          {{"locals"}, "", "Show the selected frame's variables.", locals_at_host, print_variables<false>},
          {{"args", "a"},
           "",
           "Show the selected function's arguments. In a kernel, an array that is not contiguous has its "
           "strides.",
           to_agent,
           print_variables<true>},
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
