// The requests on variables and expressions, and the debug console.
#include "dap/adapter.hpp"
#include "engine/commands/commands.hpp"
#include "engine/ranks/survey.hpp"
#include "support/text.hpp"

namespace pkdb::dap {
namespace {

template <class Request>
auto ask_in_kernel(Adapter& adapter, const Handle& handle, Request request) {
  const std::vector<Frame> frames = frames_of(adapter.target_of(handle), handle.thread);
  if (handle.frame >= frames.size()) fail("That frame has gone");
  SharedState& shared = adapter.session->shared();
  request.scope = frames[handle.frame].scope;
  request.print_elements = shared.settings.print_elements;
  return shared.evaluator.ask(request, adapter.target_of(handle).kernel_stop()->context());
}

// A row in the editor's terms, with its text under `key`.
Json shown_value(Adapter& adapter, const Handle& parent, const evaluator::Row& row, const char* key) {
  Json shown = {{key, row.text}, {"type", row.type}, {"variablesReference", 0}};
  const auto indexed = std::min<int64_t>(row.indexed.value_or(0), INT32_MAX);
  if (indexed > 0) shown["indexedVariables"] = indexed;
  if (indexed > 0 || row.named.value_or(false)) {
    const evaluator::Inspect subject{.expression = row.expression, .window = row.window};
    shown["variablesReference"] = adapter.add_handle({parent.rank, parent.thread, parent.frame, subject});
  }
  return shown;
}

Json list_variables(Adapter& adapter, const Arguments& arguments) {
  using evaluator::Children;
  Handle& parent = adapter.handle(arguments.number("variablesReference"));
  evaluator::Inspect request = parent.subject;
  if (!request.names && !request.expression) fail("That is a frame's id, not a variablesReference");
  const std::string filter = arguments.text("filter", "all");
  request.children = filter == "indexed" ? Children::kIndexed
                     : filter == "named" ? Children::kNamed
                                         : Children::kAll;
  request.start = arguments.number("start", 0);
  request.count = arguments.number("count", 0);
  Json variables = Json::array();
  for (const evaluator::Row& row : inspect(adapter, parent, request)) {
    variables.push_back(shown_value(adapter, parent, row, "value"));
    variables.back()["name"] = row.name;
    if (row.window) continue;
    variables.back()["evaluateName"] = parent.children[row.name] = row.expression;
  }
  return {{"variables", variables}};
}

Handle frame_named(Adapter& adapter, const Arguments& arguments) {
  Session& session = adapter.running_session();
  return arguments.has("frameId") ? adapter.handle(arguments.number("frameId"))
                                  : Handle{session.target().rank()};
}

Json value_of(Adapter& adapter, const Handle& frame, const std::string& expression, const char* key) {
  return shown_value(adapter, frame, inspect(adapter, frame, {.expression = expression}).at(0), key);
}

Json assign(Adapter& adapter, const Handle& frame, const std::string& place, const std::string& value) {
  // Otherwise the value could be the start of a second statement.
  adapter.session->shared().evaluator.ask(evaluator::Syntax{value});
  const std::string statement = fmt::format("{} = {}", place, trim(value));
  if (KernelStop* const stop = adapter.target_of(frame).kernel_stop()) {
    ask_in_kernel(adapter, frame, evaluator::Execute{statement});
    stop->reread();
  } else {
    if (!adapter.target_of(frame).is_stopped()) fail("Variables can be changed only at a Python statement");
    inspect_program(adapter.target_of(frame), questions::Assign{statement, frame.frame});
  }
  return value_of(adapter, frame, place, "value");
}

Json set_variable(Adapter& adapter, const Arguments& arguments) {
  const Handle parent = adapter.handle(arguments.number("variablesReference"));
  const std::string name = arguments.text("name");
  const auto child = parent.children.find(name);
  if (child == parent.children.end() && !parent.subject.names) fail("There is no variable {} here", name);
  const std::string place = child != parent.children.end() ? child->second : name;
  const bool is_global = parent.subject.names == evaluator::Namespace::kGlobals;
  return assign(adapter, parent, is_global ? fmt::format("globals()[{}]", dump_json(name)) : place,
                arguments.text("value"));
}

Json set_expression(Adapter& adapter, const Arguments& arguments) {
  return assign(adapter, frame_named(adapter, arguments), arguments.text("expression"),
                arguments.text("value"));
}

// With buttons for stepping at hand, `n` or `a + 1` means the frame's variable if it has one of that name.
// Anything with a call goes the way of a command, which can be cancelled and is run only once.
bool only_names_a_value(Adapter& adapter, const Handle& frame, const std::string& text) {
  if (text.find('(') != std::string::npos || !adapter.view_of(adapter.target_of(frame)).stopped) return false;
  try {
    adapter.session->shared().evaluator.ask(evaluator::Syntax{text});
  } catch (const Error&) {
    return false;
  }
  const std::string word = split_first_word(text).first;
  if (find_command(word) == nullptr && !adapter.session->aliases.contains(word)) return true;
  const std::vector<evaluator::Row> locals = inspect(
      adapter, frame, {.names = evaluator::Namespace::kLocals, .children = evaluator::Children::kAll});
  return std::any_of(locals.begin(), locals.end(),
                     [&](const evaluator::Row& row) { return row.name == word; });
}

// Returns what the lines have printed.
std::string run_typed(Adapter& adapter, const std::string& lines) {
  Session& session = adapter.running_session();
  if (!session.targets().are_several() && !session.target().is_stopped())
    fail("The program is running; pause it first");
  for (const std::string& line : split(lines, '\n')) {
    if (!trim(line).empty()) session.enqueue(line);
  }
  adapter.console.answer.emplace();
  run_queued_commands(session);
  return *std::exchange(adapter.console.answer, std::nullopt);
}

// The console follows the editor's choice of frame, and otherwise keeps what `rank`, `thread` and `up` did.
void follow_editor(Adapter& adapter, const Arguments& arguments) {
  const Handle frame = frame_named(adapter, arguments);
  const int choice = arguments.number("frameId", adapter.console_frame);
  if (std::exchange(adapter.console_frame, choice) != choice) {
    adapter.session->targets().select(adapter.target_of(frame));
    if (frame.thread) adapter.target_of(frame).kernel_stop()->focus_thread(*frame.thread);
    select_frame(adapter.target_of(frame), frame.frame);
  }
}

Json evaluate(Adapter& adapter, const Arguments& arguments) {
  const Handle frame = frame_named(adapter, arguments);
  const std::string text(trim(arguments.text("expression")));
  if (arguments.text("context", "") != "repl" || only_names_a_value(adapter, frame, text))
    return value_of(adapter, frame, text, "result");

  follow_editor(adapter, arguments);
  const auto focus = [&] {
    KernelStop* const stop = adapter.session->target().kernel_stop();
    return stop != nullptr && !adapter.session->target().news() ? stop->describe_focus() : "";
  };
  const std::string focus_before = focus();
  std::string said = run_typed(adapter, text);
  if (said.ends_with('\n')) said.pop_back();
  if (const std::string now = focus(); !now.empty() && !focus_before.empty() && now != focus_before)
    show_stop_again(adapter, adapter.session->target());
  if (said.starts_with("*** ")) throw Error(said.substr(4));
  return {{"result", said}, {"variablesReference", 0}};
}

Json list_completions(Adapter& adapter, const Arguments& arguments) {
  const std::string text = arguments.text("text");
  const std::string typed = text.substr(0, std::max(arguments.number("column") - adapter.first_column, 0));
  follow_editor(adapter, arguments);
  Json targets = Json::array();
  for (const std::string& match : complete(adapter.running_session(), typed))
    targets.push_back({{"label", match.substr(match.rfind('.') + 1)}});
  return {{"targets", targets}};
}

// Waits for the commands that agents are running, but not for a program that one has set going.
void finish_commands(Targets& targets) {
  const auto is_busy = [](const auto& each) {
    return each->state() == Target::State::kRunning && !each->is_under_way();
  };
  while (true) {
    targets.advance();
    for (const auto& target : targets.all()) {
      if (target->state() == Target::State::kAtHost && target->host().prompt().raw)
        target->host_command(std::nullopt);
    }
    if (std::none_of(targets.all().begin(), targets.all().end(), is_busy)) return;
    targets.sleep(std::nullopt);
  }
}

}  // namespace

std::vector<evaluator::Row> inspect(Adapter& adapter, const Handle& handle, evaluator::Inspect request) {
  if (adapter.target_of(handle).kernel_stop() != nullptr)
    return ask_in_kernel(adapter, handle, std::move(request)).rows;
  if (!adapter.target_of(handle).is_stopped() && !adapter.target_of(handle).ignores_interrupt())
    fail("The program is running");
  request.frame = handle.frame;
  return inspect_program(adapter.target_of(handle), request).rows;
}

bool run_queued_commands(Session& session) {
  for (bool any_ran = false;; any_ran = true) {
    const bool is_moving = any_ran && resumes_program(session.last_command);
    const std::optional<std::string> line =
        !is_moving && (session.targets().are_several() || session.target().is_stopped())
            ? session.next_line("")
            : std::nullopt;
    if (!line) return any_ran;
    session.execute(*line);
    finish_commands(session.targets());
    session.console().show_answers();
  }
}

Handlers value_requests() {
  return {{"variables", list_variables},
          {"setVariable", set_variable},
          {"setExpression", set_expression},
          {"evaluate", evaluate},
          {"completions", list_completions}};
}

}  // namespace pkdb::dap
