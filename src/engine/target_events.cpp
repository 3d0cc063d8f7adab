// What a target does about each message from its agent and its supervisor. docs/protocols.md describes them.
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "engine/commands/commands.hpp"
#include "engine/interrupts.hpp"
#include "engine/probes/program_stop.hpp"
#include "engine/target.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

constexpr auto kTimeToDie = std::chrono::seconds(5);
constexpr auto kPreparationPoll = std::chrono::milliseconds(250);

}  // namespace

void Target::dispatch(const Json& event) {
  static const std::map<std::string, void (Target::*)(const Json&), std::less<>> kHandlers = {
      {"hello", &Target::on_hello},
      {"output", &Target::on_output},
      {"progress", &Target::on_progress},
      {"running", &Target::on_running},
      {"stopped", &Target::on_stopped},
      {"prompt", &Target::on_prompt},
      {"hit", &Target::on_hit},
      {"interrupted", &Target::on_interrupted},
      {"launch", &Target::on_launch},
      {"launch_armed", &Target::on_launch_armed},
      {"launch_end", &Target::on_launch_end},
      {"parked", &Target::on_parked},
      {"missed", &Target::on_missed},
      {"watch_ended", &Target::on_watch_ended},
      {"swap_refused", &Target::on_swap_refused},
      {"reloaded", &Target::on_reloaded},
      {"profile", &Target::on_profile},
      {"frozen", &Target::on_frozen},
      {"debugger_lost", &Target::on_debugger_lost},
      {"fault", &Target::on_fault},
      {"notice", &Target::on_notice},
      {"unwinding", &Target::on_unwinding},
      {"cleaned_up", &Target::on_cleaned_up},
      {"agent_gone", &Target::on_agent_gone},
  };
  const std::string type = event.at("type");
  const auto handler = kHandlers.find(type);
  if (handler == kHandlers.end()) fail("The program sent a message that pkdb does not know: {}", type);
  if (!defers(event)) (this->*handler->second)(event);
}

// The program can get ahead of a kernel stop: its other threads run on, and so does all of it while a
// debugger attaches for a diagnosis. The stop and its launch must last until the user has left them.
bool Target::defers(const Json& event) {
  const std::string type = event.at("type");
  const bool waits = type == "stopped" || type == "prompt" || type == "running" || type == "hit" ||
                     type == "launch" || type == "launch_end" || type == "parked";
  if (!stop_ || !waits) return false;
  deferred_.push_back(event);
  return true;
}

// --- Host code ---

void Target::on_hello(const Json& /*event*/) {
  reply({{program_.is_module ? "module" : "script", program_.name},
         {"arguments", program_.arguments},
         {"runtime", program_.runtime.empty() ? Json() : Json(program_.runtime)},
         {"batch", program_.batch},
         {"terminal", isatty(STDERR_FILENO) == 1}});
}

void Target::on_output(const Json& event) {
  const std::string text = event.at("text");
  if (event.value("error", false)) {
    shared_.console.notice(text.ends_with('\n') ? text.substr(0, text.size() - 1) : text);
  } else {
    shared_.console.write(text);
  }
  if (event.contains("awaited")) link_.acknowledge();
}

void Target::on_progress(const Json& event) {
  const Json& text = event.at("text");
  is_working_ = text.is_string();
  shared_.console.progress(text.is_string() ? std::optional(text.get<std::string>()) : std::nullopt);
}

void Target::on_notice(const Json& event) {
  shared_.console.notice(event.at("text").get<std::string>());
}

void Target::on_running(const Json& /*event*/) {
  has_started_ = true;
  left_last_stop_ = is_past_its_end();
  host_reason_.clear();
  resumed_at_ = Clock::now();
  troubles_.gpu_watch.restart(resumed_at_);
  // An editor may have changed the orders since the command that has set it going.
  if (!is_leaving()) call_agent();
}

void Target::on_hit(const Json& event) {
  for (const auto& [id, count] : event.at("passed").items()) {
    Breakpoint* const breakpoint = shared_.breakpoints.find(static_cast<int>(parse_integer(id).value_or(0)));
    if (breakpoint != nullptr) breakpoint->hits += count.get<int64_t>();
  }
  std::vector<int> stopping;
  for (const int id : event.at("met")) {
    Breakpoint* const breakpoint = shared_.breakpoints.find(id);
    if (breakpoint != nullptr && breakpoint->count_hit()) stopping.push_back(id);
  }
  note_hits(stopping, host_hits_);
  for (const Json& failure : event.at("failed")) {
    if (Breakpoint* const breakpoint = shared_.breakpoints.find(failure.at("id"))) ++breakpoint->hits;
    host_hits_.banner += fmt::format("*** The condition of breakpoint {} failed: {}\n",
                                     failure["id"].get<int>(), failure.value("error", ""));
  }
  reply({{"stop", !stopping.empty() || !event["failed"].empty()}});
}

void Target::on_stopped(const Json& event) {
  const auto text = [&](const char* key) {
    return event.contains(key) && event[key].is_string() ? event[key].get<std::string>() : "";
  };
  host_reason_ = text("reason");
  host_stop_is_due_ = false;
  forget_interrupt();
  news_ = std::exchange(host_hits_, {});
  news_->banner += text("banner");
  news_->location = text("location") + text("displays");
  std::vector<std::string>& commands = news_->commands;
  for (const Json& given : event.value("commands", Json::array())) commands.push_back(given);
  if (event.value("place_last", false) && std::ranges::any_of(commands, resumes_program))
    news_->silent = true;
}

void Target::on_prompt(const Json& event) {
  const bool has_place = event.contains("file") && event["file"].is_string();
  prompt_ = {event.at("text"), event.value("raw", false),
             has_place ? event["file"].get<std::string>() : prompt_.file,
             has_place && event["line"].is_number() ? event["line"].get<int>() : prompt_.line};
  forget_interrupt();
  state_ = State::kAtHost;
  if (shutdown_) quit_at_prompt();
}

void Target::on_interrupted(const Json& /*event*/) {
  // The terminal's SIGINT may have reached the program a moment before it reached us.
  // An observed program has no terminal, and is also interrupted just to be given its orders.
  const bool stop =
      wants_interrupt_ ||
      (!program_.observed && (interrupts::take() != interrupts::Source::kNone || !interrupt_answered_));
  Json answer = {{"stop", stop}};
  // A stop in the kernel has taken the place of the one that the agent put off.
  if (!stop && interrupt_answered_ && std::exchange(host_stop_is_due_, false)) answer["action"] = "continue";
  interrupt_answered_ = false;
  forget_interrupt();
  if (stop && is_under_way()) {
    host_stop_is_due_ = true;
    repeat_interrupt_at_ = after(kPreparationPoll);
  }
  reply(std::move(answer));
}

// --- Kernels ---

void Target::on_launch(const Json& event) {
  std::optional<Json> opening;
  try {
    auto launch = std::make_unique<DebugLaunch>(shared_, link_, event,
                                                launches_.empty() ? nullptr : launches_.back().get());
    if (!detached_by_user_) opening = launch->opening();
    if (!opening) launch->account(0, "pkdb had been detached");
    if (opening) {
      launches_.push_back(std::move(launch));
      last_refusal_.clear();
    }
  } catch (const std::exception& error) {
    opening.reset();
    if (event.at("probes").contains("checks") && shared_.settings.checks.kinds_for(event.at("names")) != 0)
      shared_.coverage.note_missed(event.at("names"), error.what());
    if (std::exchange(last_refusal_, error.what()) != error.what()) {
      const Json& frames = event.at("frames");
      const std::string site =
          frames.empty() ? ""
                         : fmt::format(", launched at {}:{}", base_name(frames[0].value("file", "")),
                                       frames[0].value("line", 0));
      shared_.console.error(fmt::format("Cannot stop in {}{}: {}. The kernel runs undebugged.",
                                        event.value("kernel", ""), site, error.what()));
    }
  }
  reply(opening.value_or(Json{{"orders", nullptr}}));
}

void Target::on_launch_armed(const Json& event) {
  if (!launches_.empty()) launches_.back()->control().place_at(event.at("address"));
}

void Target::on_launch_end(const Json& event) {
  Json answer = Json::object();
  if (!launches_.empty()) {
    const std::unique_ptr<DebugLaunch> launch = std::move(launches_.back());
    launches_.pop_back();
    launch->account(event.at("bad_accesses"), event.at("refusal"));
    const NextStop& next_stop = launch->next_stop();
    if (next_stop.step == probe::Step::kSeek)
      shared_.console.line("The launch has ended without coming to that line again.");
    // A stop in the kernel takes the place of whatever step the host was making.
    if (launches_.empty() && next_stop.ends_in_caller) answer["action"] = "step";
    if (launches_.empty() && !next_stop.ends_in_caller && launch->has_stopped())
      answer["action"] = "continue";
  }
  try {
    shared_.evaluator.release_gpu();
  } catch (const Error& error) {
    shared_.console.error(error.what());
  }
  reply(std::move(answer));
}

void Target::on_missed(const Json& event) {
  shared_.coverage.note_missed(event.at("names"), event.at("why"), event.at("launches"));
}

void Target::on_watch_ended(const Json& event) {
  end_watchpoint(shared_, event.at("id"));
  reply(Json::object());
}

void Target::on_parked(const Json& /*event*/) {
  if (launches_.empty()) return;
  DebugLaunch& launch = *launches_.back();
  try {
    if (detached_by_user_) shutdown_ ? launch.abandon() : launch.disarm();
    OpenStop open = launch.control().read_stop();
    std::optional<Arrival> arrival = launch.arrive(open);
    if (!arrival) return;
    const std::vector<int> breakpoints = arrival->breakpoints;
    host_stop_is_due_ = false;  // The launch's end says what the host does next.
    enter(stop_at_probe(shared_, launch, std::move(open), std::move(*arrival)), breakpoints);
  } catch (const Error& error) {
    if (stop_ || link_.has_lost_agent()) throw;
    shared_.console.error(
        fmt::format("Cannot stop in the kernel: {}. The launch runs on undebugged.", error.what()));
    launch.disarm();
    link_.go_on();
  }
}

void Target::on_frozen(const Json& event) {
  if (troubles_.is_stopped)
    return;  // It froze of itself just as it was to be frozen, and has been diagnosed since.
  if (event.value("signal", "").starts_with("CUDA_EXCEPTION") && !troubles_.gpu_has_faulted)
    return on_fault({{"device", "cuda"}});
  link_.request({{"type", "resume"}});
}

void Target::on_debugger_lost(const Json& event) {
  attached_ = false;
  if (shutdown_ || !troubles_.is_stopped) return;  // The next look attaches another.
  shared_.console.error(event.value("text", "") + ", so this stop is over.");
  kernel_resumed();
}

void Target::on_agent_gone(const Json& event) {
  if (event.contains("supervisor_died")) {
    shared_.console.error("pkdb's supervisor process has died, so the program can no longer be debugged.");
    link_.program().signal(SIGCONT);
  }
  stop_.reset();
  if (program_.inspects()) return kill();
  if (shutdown_ && shutdown_->status()) {
    link_.program().wait(after(kTimeToDie));
    return kill();
  }
  for (const auto& launch : std::exchange(launches_, {})) launch->account(0, "the program ended in it");
  if (shared_.settings.hang_timeout > 0 && !event.contains("supervisor_died") && link_.host().empty())
    note_unwatchable_gpu(link_.request({{"type", "heartbeat"}}));
  // The program may outlive its agent, after `exec` for one. Until it ends, Ctrl-C is its own affair.
  std::optional<ExitStatus> status;
  while (!(status = link_.program().wait(after(std::chrono::milliseconds(100))))) {
    if (interrupts::take() == interrupts::Source::kProcess) link_.program().signal(SIGINT);
    for (const JobSignal& signal : JobSignals::take()) link_.program().pass_on(signal);
  }
  is_working_ = false;
  if (link_.host().empty() && status->signal != 0 && status->signal != SIGINT && status->signal != SIGPIPE) {
    shared_.console.notice(fmt::format("The program was killed by {}.", signal_name(status->signal)));
  }
  show_profile();
  exit_status_ = status->for_shell();
  state_ = State::kEnded;
}

}  // namespace pkdb
