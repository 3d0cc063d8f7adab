#include "engine/target/debug_launches.hpp"

#include "engine/probes/program_stop.hpp"
#include "support/error.hpp"

namespace pkdb {

agent::Opening DebugLaunches::begin(const agent::DebugLaunch& message, bool is_detached) {
  catch_up();
  try {
    auto launch = std::make_unique<DebugLaunch>(shared_, link_, message, innermost());
    if (std::optional<agent::Opening> opening = is_detached ? std::nullopt : launch->opening()) {
      slots_[message.slot].announced = std::move(launch);
      may_have_news_ = true;
      last_refusal_.clear();
      return std::move(*opening);
    }
    launch->account(0, "pkdb had been detached");
  } catch (const std::exception& error) {
    refuse(message, error.what());
  }
  return {};
}

bool DebugLaunches::catch_up() {
  try {
    return may_have_news_ && take_in(link_.request(supervisor::HearBoard{}));
  } catch (const Error&) {
    return false;  // The supervisor has gone, which is news of its own.
  }
}

bool DebugLaunches::take_in(const supervisor::Board& board) {
  for (const auto& [number, launches, bad_accesses] : board.tallies) {
    Slot& slot = slots_[number];
    if (!slot.announced || launches < slot.launches || bad_accesses < slot.bad_accesses) continue;
    slot.announced->account_unheard(launches - slot.launches, bad_accesses - slot.bad_accesses);
    slot.launches = launches;
    slot.bad_accesses = bad_accesses;
  }
  if (!board.posted || board.serial <= heard_serial_) return false;
  heard_serial_ = board.serial;
  std::unique_ptr<DebugLaunch>& announced = slots_[board.posted->slot].announced;
  if (!announced) return false;
  announced->place(*board.posted);
  launches_.push_back(std::move(announced));
  may_have_news_ = false;
  return true;
}

bool DebugLaunches::interrupt() {
  catch_up();
  return armed() != nullptr && armed()->interrupt();
}

void DebugLaunches::forget() {
  catch_up();
  launches_.clear();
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
  catch_up();
  try {
    shared_.evaluator.release_gpu();
  } catch (const Error& error) {
    shared_.console.error(error.what());
  }
  if (empty()) return std::nullopt;
  const std::unique_ptr<DebugLaunch> launch = std::move(launches_.back());
  launches_.pop_back();
  may_have_news_ = true;
  launch->account(message.bad_accesses, message.refusal);
  if (launch->next_stop().step == probe::Step::kSeek)
    shared_.console.line("The launch has ended without coming to that line again.");
  if (!empty()) return std::nullopt;
  if (launch->next_stop().ends_in_caller) return orders::Action::kStep;
  // A stop in the kernel takes the place of whatever step the host was making.
  return launch->has_stopped() ? std::optional(orders::Action::kContinue) : std::nullopt;
}

void DebugLaunches::end_all(const std::string& lapse) {
  catch_up();
  for (const auto& launch : std::exchange(launches_, {})) launch->account(0, lapse);
}

}  // namespace pkdb
