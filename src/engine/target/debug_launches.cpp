#include "engine/target/debug_launches.hpp"

#include "engine/probes/program_stop.hpp"
#include "support/error.hpp"

namespace pkdb {

agent::Opening DebugLaunches::begin(const agent::DebugLaunch& message, bool is_detached) {
  try {
    auto launch = std::make_unique<DebugLaunch>(shared_, link_, message, innermost());
    if (std::optional<agent::Opening> opening = is_detached ? std::nullopt : launch->opening()) {
      launches_.push_back(std::move(launch));
      last_refusal_.clear();
      return std::move(*opening);
    }
    launch->account(0, "pkdb had been detached");
  } catch (const std::exception& error) {
    refuse(message, error.what());
  }
  return {};
}

void DebugLaunches::refuse(const agent::DebugLaunch& message, const std::string& why) {
  if (has_checks(message.probes) && shared_.settings.checks.kinds_for(message.names) != 0)
    shared_.coverage.note_missed(message.names, why);
  if (std::exchange(last_refusal_, why) == why) return;
  const std::string site = message.frames.empty() ? "" : ", launched at " + short_place(message.frames[0]);
  shared_.console.error(
      fmt::format("Cannot stop in {}{}: {}. The kernel runs undebugged.", message.kernel, site, why));
}

std::optional<DebugLaunches::Stop> DebugLaunches::arrive() {
  if (empty()) return std::nullopt;
  DebugLaunch& launch = *innermost();
  try {
    OpenStop open = launch.control().read_stop();
    const std::optional<Arrival> arrival = launch.arrive(open);
    if (!arrival) return std::nullopt;
    Stop stop{stop_at_probe(shared_, launch, std::move(open), *arrival), {.errors = arrival->errors}};
    stop.news.add_hits(shared_.breakpoints, link_.rank(), arrival->breakpoints);
    return stop;
  } catch (const Error& error) {
    if (link_.has_lost_agent()) throw;
    shared_.console.error(
        fmt::format("Cannot stop in the kernel: {}. The launch runs on undebugged.", error.what()));
    launch.disarm();
    link_.go_on();
  }
  return std::nullopt;
}

std::optional<orders::Action> DebugLaunches::end(const agent::LaunchEnd& message) {
  try {
    shared_.evaluator.release_gpu();
  } catch (const Error& error) {
    shared_.console.error(error.what());
  }
  if (empty()) return std::nullopt;
  const std::unique_ptr<DebugLaunch> launch = std::move(launches_.back());
  launches_.pop_back();
  launch->account(message.bad_accesses, message.refusal);
  if (launch->next_stop().step == probe::Step::kSeek)
    shared_.console.line("The launch has ended without coming to that line again.");
  if (!empty()) return std::nullopt;
  if (launch->next_stop().ends_in_caller) return orders::Action::kStep;
  // A stop in the kernel takes the place of whatever step the host was making.
  return launch->has_stopped() ? std::optional(orders::Action::kContinue) : std::nullopt;
}

void DebugLaunches::end_all(const std::string& lapse) {
  for (const auto& launch : std::exchange(launches_, {})) launch->account(0, lapse);
}

}  // namespace pkdb
