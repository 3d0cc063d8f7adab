#include "engine/target/debug_launches.hpp"

#include "engine/probes/program_stop.hpp"
#include "support/error.hpp"

namespace pkdb {

agent::Opening DebugLaunches::begin(const agent::DebugLaunch& message, bool is_detached) {
  catch_up();
  try {
    auto launch = std::make_unique<DebugLaunch>(shared_, link_, message, innermost());
    if (message.errand && !is_detached) {
      const bool is_rehearsal = Errand{*message.errand}.is_rehearsal();
      launch->take_errand(*message.errand, is_rehearsal ? nullptr : std::move(pending_));
    }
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
    Stop stop{stop_at_probe(shared_, launch, std::move(open), *arrival), {.is_revisit = arrival->is_revisit}};
    if (arrival->is_revisit) return stop;
    stop.news.errors = arrival->errors;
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

repeats::Ending DebugLaunches::end(const agent::LaunchEnd& message) {
  catch_up();
  try {
    shared_.evaluator.release_gpu();
  } catch (const Error& error) {
    shared_.console.error(error.what());
  }
  if (empty()) return {};
  const std::unique_ptr<DebugLaunch> launch = std::move(launches_.back());
  launches_.pop_back();
  may_have_news_ = true;
  repeats::Ending ending = launch->ending();
  if (launch->is_provisional()) {
    if (std::unique_ptr<Errand> next = launch->take_next_errand()) pending_ = std::move(next);
    if (!ending.again && launch->timeline().latest() != nullptr) trace_ = std::move(launch->timeline());
    return ending;
  }
  launch->account(message.bad_accesses, message.refusal);
  if (launch->next_stop().step == probe::Step::kSeek)
    shared_.console.line("The launch has ended without coming to that line again.");
  if (launch->is_on_errand()) shared_.console.line("The repeat has ended without running that iteration.");
  if (!empty()) return {};
  // A stop in the kernel takes the place of whatever step the host was making.
  if (launch->has_stopped()) ending.action = orders::Action::kContinue;
  if (launch->next_stop().ends_in_caller || launch->is_on_errand()) ending.action = orders::Action::kStep;
  return ending;
}

void DebugLaunches::watch(const repeats::WatchElement& request) {
  shared_.breakpoints.remove(watch_id_);
  trace_ = {};
  if (!request.element) return;
  // `ignore` keeps its stops from gathering threads.
  Breakpoint watchpoint{.id = --watch_id_, .in_kernel = true};
  watchpoint.ignore = 1;
  watchpoint.ranks = {link_.rank()};
  watchpoint.watched = Watched::from({.space = request.on_device ? MemorySpace::kDevice : MemorySpace::kHost,
                                      .element_bytes = static_cast<uint32_t>(request.element_bytes),
                                      .array = *request.element,
                                      .elements = *request.element});
  watchpoint.watched->warned_of_copy = true;
  shared_.breakpoints.all()[watch_id_] = std::move(watchpoint);
}

std::vector<repeats::Step> DebugLaunches::read_trace(size_t first) const {
  try {
    return trace_.steps(first);
  } catch (const Error& error) {
    shared_.console.error(error.what());
    return {};
  }
}

void DebugLaunches::end_all(const std::string& lapse) {
  catch_up();
  for (const auto& launch : std::exchange(launches_, {})) launch->account(0, lapse);
}

}  // namespace pkdb
