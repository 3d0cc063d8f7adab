// Turns the engine's stops into the editor's.
//
// An editor expects fewer than pdb makes: none at a call, at a return or at the program's end, none at the
// first line unless it asked, and none at a log point. From those the target is sent on, and a step that a
// log point has cut short is finished by stepping out to where it began.
#include "dap/adapter.hpp"
#include "engine/ranks/survey.hpp"

namespace pkdb::dap {
namespace {

std::string first_line_of(const std::string& text) {
  return text.substr(0, text.find('\n'));
}

// The message, with each {EXPRESSION} replaced by its value.
std::string filled_in(Adapter& adapter, Target& target, const std::string& message) {
  std::string text;
  size_t open = 0;
  int depth = 0;
  for (size_t at = 0; at < message.size(); ++at) {
    if (message[at] == '{' && depth++ == 0) open = at;
    if (depth == 0) text += message[at];
    if (message[at] != '}' || depth == 0 || --depth != 0) continue;
    try {
      const evaluator::Inspect request{.expression = message.substr(open + 1, at - open - 1), .plain = true};
      text += inspect(adapter, {target.rank()}, request).at(0).text;
    } catch (const Error& error) {
      text += fmt::format("<{}>", error.what());
    }
  }
  return text + (depth > 0 ? message.substr(open) : "");
}

// Logs, and renews hit counts. The `stopped` event's body; null if only log points were hit.
Json apply_wishes(Adapter& adapter, Target& target, const std::vector<int>& hit) {
  Json stop;
  for (const int id : hit) {
    const auto wish = std::find_if(adapter.wishes.begin(), adapter.wishes.end(),
                                   [&](const Wish& each) { return each.engine_id == id; });
    if (wish == adapter.wishes.end()) {
      stop["reason"] = "breakpoint";  // It was set in the console.
      continue;
    }
    if (Breakpoint* const breakpoint = adapter.session->shared().breakpoints.find(id)) {
      if (wish->period > 0) breakpoint->ignore = wish->period - 1;
      if (wish->period < 0) breakpoint->enabled = false;
    }
    if (const std::string message = wish->asked.text("logMessage", ""); !message.empty()) {
      const std::string rank =
          adapter.session->targets().are_several() ? fmt::format("[{}] ", target.rank()) : "";
      adapter.console.line(rank + filled_in(adapter, target, message));
      continue;
    }
    stop["reason"] = wish->list == kFunctionList ? "function breakpoint"
                     : wish->list == kDataList   ? "data breakpoint"
                                                 : "breakpoint";
    stop["hitBreakpointIds"].push_back(wish->id);
  }
  return stop;
}

Json exception_stop(View& view, const std::string& name, const std::string& headline,
                    const std::string& detail) {
  view.exception = {{"exceptionId", name},
                    {"description", detail},
                    {"breakMode", "unhandled"},
                    {"details", {{"message", headline}, {"stackTrace", detail}}}};
  return {{"reason", "exception"}, {"description", headline}, {"text", detail}};
}

// The body of the `stopped` event; null if the target has been sent on instead.
Json judge_stop(Adapter& adapter, Target& target, const StopNews& news) {
  View& view = adapter.view_of(target);
  const std::optional<StopReason> reason = target.host().reason();
  const std::string said = news.banner + news.location;
  const auto send_on = [&](Step step) {
    make_step(target, step);
    return Json();
  };
  if (reason == StopReason::kEntry && adapter.runs_undebugged) {
    target.detach();
    return nullptr;
  }
  if (reason == StopReason::kEntry)
    return adapter.stops_on_entry ? Json{{"reason", "entry"}} : send_on(Step::kNone);
  if (reason == StopReason::kEnd || (reason == StopReason::kException && !adapter.stops_on_uncaught))
    return send_on(Step::kNone);
  if (reason == StopReason::kException) {
    const questions::Raised error = inspect_program(target, questions::AskException{});
    return exception_stop(view, error.name, error.text, error.traceback);
  }
  if (news.is_revisit) return {{"reason", "step"}};
  const StopCause cause = target.stop_cause();
  if (cause == StopCause::kIdle) {
    adapter.console.write(said);
    return {{"reason", "pause"}, {"description", first_line_of(said)}};
  }
  const bool was_paused = view.pause_by && cause == StopCause::kHang;
  if (cause != StopCause::kRequested && !was_paused) {
    adapter.console.write(said);
    const char* const name = cause == StopCause::kFailedCheck ? "failed check"
                             : cause == StopCause::kHang      ? "kernel hang"
                                                              : "kernel fault";
    return exception_stop(view, name, first_line_of(news.location), news.location);
  }

  for (const std::string& error : news.errors) adapter.console.error(first_line_of(error));
  Json stop = apply_wishes(adapter, target, news.breakpoints);
  if (stop.is_object() && stop["reason"] == "data breakpoint")
    stop["description"] = first_line_of(news.location);
  if (stop.is_object()) return stop;
  if (!news.errors.empty()) return {{"reason", "breakpoint"}};
  if (view.pause_by || reason == StopReason::kInterrupt) return {{"reason", "pause"}};
  if (view.step == Step::kNone)
    return news.breakpoints.empty() ? Json{{"reason", "step"}} : send_on(Step::kNone);
  if (reason == StopReason::kCall) return send_on(Step::kIn);
  const KernelStop* const kernel = target.kernel_stop();
  if (kernel != nullptr ? news.breakpoints.empty() && kernel->has_stepped_to_return()
                        : reason == StopReason::kReturn)
    return send_on(view.step == Step::kIn ? Step::kIn : Step::kOver);
  view.is_astray = view.is_astray || !news.breakpoints.empty();
  if (view.is_astray && frames_of(target).size() > view.goal_depth) return send_on(Step::kOut);
  return {{"reason", "step"}};
}

void tell_of_stop(Adapter& adapter, Target& target, Json stop) {
  Targets& targets = adapter.session->targets();
  const bool is_first = std::none_of(adapter.views.begin(), adapter.views.end(),
                                     [](const auto& entry) { return entry.second.stopped; });
  View& view = adapter.view_of(target);
  const bool takes_focus = is_first || view.step != Step::kNone || stop["reason"] == "exception";
  if (takes_focus) targets.select(target);
  view.stopped = true;
  view.step = Step::kNone;
  view.pause_by.reset();
  if (target.kernel_stop() != nullptr && !targets.are_ranks() && !target.is_child())
    adapter.groups = other_threads(*target.kernel_stop());
  stop.update({{"threadId", adapter.thread_of(target)},
               {"allThreadsStopped", !targets.are_several()},
               {"preserveFocusHint", !takes_focus}});
  adapter.connection.event("stopped", std::move(stop));
}

void report_target(Adapter& adapter, Target& target) {
  View& view = adapter.view_of(target);
  Targets& targets = adapter.session->targets();
  if (target.is_stopped() && target.news()) {
    const StopNews news = *target.take_news();
    adapter.forget_stop(target);
    view.ended = false;  // after a restart
    Json stop = judge_stop(adapter, target, news);
    if (stop.is_null()) return;
    tell_of_stop(adapter, target, std::move(stop));
    if (!news.commands.empty()) targets.select(target);
    for (const std::string& command : news.commands) adapter.session->enqueue(command);
  } else if (target.state() == Target::State::kEnded && !view.ended) {
    adapter.forget_stop(target);
    view = {.ended = true};
    if (targets.are_ranks())
      adapter.connection.event("thread", {{"reason", "exited"}, {"threadId", adapter.thread_of(target)}});
  } else if (passed(view.pause_by)) {
    view.pause_by.reset();
    if (target.ignores_interrupt())
      tell_of_stop(adapter, target, {{"reason", "pause"}, {"description", "Blocked in a call"}});
  } else if (view.stopped && target.is_under_way() && !target.ignores_interrupt()) {
    // A command in the console has set it going.
    adapter.forget_stop(target);
    adapter.connection.event("continued", {{"threadId", adapter.thread_of(target)},
                                           {"allThreadsContinued", !targets.are_several()}});
  }
}

void report_children(Adapter& adapter) {
  const Targets& targets = adapter.session->targets();
  const std::vector<uint64_t> present = targets.numbers();
  const auto tell = [&](const char* reason, uint64_t number) {
    adapter.connection.event("thread", {{"reason", reason}, {"threadId", kChildThreads + number}});
  };
  std::erase_if(adapter.views, [&](const auto& view) {
    if (std::ranges::binary_search(present, view.first)) return false;
    std::erase_if(adapter.handles, [&](const auto& handle) { return handle.second.rank == view.first; });
    tell("exited", view.first);
    return true;
  });
  for (const auto& target : targets.all()) {
    if (target->is_child() && !std::exchange(adapter.view_of(*target).is_child, true))
      tell("started", target->rank());
  }
}

}  // namespace

void make_step(Target& target, Step step) {
  static const std::map<Step, std::pair<const char*, Motion>> kMoves = {
      {Step::kNone, {"continue", Motion::kContinue}},
      {Step::kIn, {"step", Motion::kStep}},
      {Step::kOver, {"next", Motion::kNext}},
      {Step::kOut, {"return", Motion::kFinish}}};
  if (target.kernel_stop() != nullptr) return target.resume_kernel(kMoves.at(step).second);
  target.host_command(kMoves.at(step).first);
}

void show_stop_again(Adapter& adapter, Target& target) {
  if (!adapter.session->targets().are_ranks() && !target.is_child())
    adapter.groups = other_threads(*target.kernel_stop());
  adapter.events_after_response.emplace_back(
      "stopped", Json{{"reason", "goto"},
                      {"threadId", adapter.thread_of(target)},
                      {"allThreadsStopped", !adapter.session->targets().are_several()}});
}

void report_changes(Adapter& adapter) {
  Targets& targets = adapter.session->targets();
  if (!adapter.configured && !targets.ended()) return;
  report_children(adapter);
  for (const auto& target : targets.all()) report_target(adapter, *target);
  // Those of a breakpoint, or the lines after one that resumed.
  if (run_queued_commands(*adapter.session)) return report_changes(adapter);
  const auto is_working = [](const auto& each) { return each->is_working(); };
  if (std::none_of(targets.all().begin(), targets.all().end(), is_working))
    adapter.console.progress(std::nullopt);
  if (!targets.ended()) return;
  adapter.told_of_end = true;
  adapter.connection.event("exited", {{"exitCode", targets.exit_status()}});
  adapter.connection.event("terminated");
}

}  // namespace pkdb::dap
