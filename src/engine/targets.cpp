#include "engine/targets.hpp"

#include <algorithm>
#include <csignal>

#include "engine/commands/commands.hpp"
#include "engine/interrupts.hpp"
#include "support/error.hpp"

namespace pkdb {
namespace {

using namespace std::chrono_literals;

// Longer than a debug variant gets to come to its next statement.
constexpr auto kWaitAfterInterrupt = 2s;
constexpr auto kGraceAfterQuit = 5s;
// For ranks to save their work after a signal, before the launcher hears that one has ended and kills the
// rest.
constexpr auto kGraceAfterSignal = 30s;

bool is_running(const Target& target) {
  return target.state() == Target::State::kRunning;
}

bool has_ended(const Target& target) {
  return target.state() == Target::State::kEnded;
}

bool is_busy(const Target* target) {
  return is_running(*target) && !target->is_under_way();
}

bool every(const std::vector<std::unique_ptr<Target>>& targets, auto test) {
  return std::ranges::all_of(targets, [&](const auto& each) { return std::invoke(test, *each); });
}

bool some(const std::vector<std::unique_ptr<Target>>& targets, auto test) {
  return !every(targets, std::not_fn(test));
}

}  // namespace

Targets::Targets(SharedState& shared, AnswerConsole& console, const Installation& installation,
                 Program program)
    : shared_(shared), console_(console) {
  if (!program.inspects()) reception_.emplace(program);
  if (!reception_ || program.launcher.empty()) {
    all_.push_back(std::make_unique<Target>(shared, installation, std::move(program)));
  } else {
    console.drops_repeats = true;
    program.observed = true;
    launcher_ = std::make_unique<Launcher>();
    for (JoinedRank& rank : launcher_->start(installation, program, *reception_))
      all_.push_back(std::make_unique<Target>(shared, installation, program, std::move(rank)));
  }
  current_ = all_.at(0).get();
  last_number_ = all_.back()->rank();
  open_doors();
}

Targets::~Targets() {
  // All at once: one by one, each would wait for its debugger to go.
  for (const auto& target : all_) {
    if (are_ranks() || target->link().is_child()) target->link().hang_up();
  }
  reception_.reset();
}

std::vector<uint64_t> Targets::numbers() const {
  std::vector<uint64_t> known;
  for (const auto& target : all_) known.push_back(target->rank());
  return known;
}

std::vector<uint64_t> Targets::rank_numbers() const {
  std::vector<uint64_t> known = numbers();
  known.resize(known.size() - children().size());
  return known;
}

const char* Targets::noun_for(const Target& target) const {
  return are_ranks() && !target.is_child() ? "rank" : "process";
}

Target& Targets::rank(uint64_t number) const {
  for (const auto& target : all_) {
    if (target->rank() == number) return *target;
  }
  fail("There is no {} {}", are_ranks() ? "rank" : "process", number);
}

bool Targets::ended() const {
  return every(all_, has_ended);
}

// --- Waiting ---

void Targets::advance(Target& target) {
  if (has_ended(target)) return;
  const bool is_merged = are_several() && (merges_all_ || &target != current_);
  const AnswerConsole::Speaker speaker(console_, is_merged ? std::optional(target.rank()) : std::nullopt);
  try {
    target.advance();
  } catch (const Error& error) {
    console_.error(error.what());
  }
  if (!is_running(target)) left_running_.erase(&target);
  if (are_ranks() && !target.is_child() && has_ended(target)) report_death(target);
}

void Targets::advance() {
  admit_children();
  for (const auto& target : all_) advance(*target);
  drop_ended_children();
  const interrupts::Source source = interrupts::take();
  if (source != interrupts::Source::kNone) {
    const bool reached_group = JobSignals::reached_group(SIGINT) || source == interrupts::Source::kTerminal;
    interrupt(reached_group && !are_ranks());
  }
  pass_on_signals();
  if (are_ranks()) release_ended_ranks();
  if (!some(all_, is_running)) merges_all_ = false;
}

void Targets::pass_on_signals() {
  for (const JobSignal& signal : JobSignals::take()) {
    was_signalled_ = true;
    for (const auto& target : all_) {
      if (!has_ended(*target)) target->link().program().pass_on(signal);
    }
  }
}

void Targets::report_death(Target& target) {
  // A rank that has been through its final stop has had its say.
  if ((target.is_leaving() && !target.has_failed()) || (target.program().batch && target.exit_status() == 0))
    return;
  const AnswerConsole::Speaker speaker(console_, target.rank());
  console_.line("has died: " + target.describe_end());
  has_new_death_ = true;
  // Before the launcher ends the others, so that the first to die can be told from them.
  if (target.program().batch) console_.show_answers();
}

void Targets::release_ended_ranks() {
  if (quit_early_) return;
  if (was_signalled_ && some(all_, has_ended)) {
    if (!hold_ends_until_) hold_ends_until_ = after(kGraceAfterSignal);
    if (!passed(hold_ends_until_)) return;
    was_signalled_ = false;
    hold_ends_until_.reset();
  }
  const bool none_left_to_debug = every(
      all_, [](const Target& each) { return has_ended(each) || each.is_leaving() || each.program().batch; });
  for (const auto& target : all_) {
    if (none_left_to_debug && has_ended(*target)) target->link().hang_up();
  }
}

void Targets::sleep(const Deadline& deadline, int other_fd) const {
  std::vector<int> fds = {interrupts::fd(), JobSignals::fd(), other_fd};
  if (reception_) reception_->add_fds(fds);
  std::vector<Target*> targets;
  for (const auto& target : all_) targets.push_back(target.get());
  sleep_on(targets, std::move(fds), earlier(deadline, hold_ends_until_));
}

void Targets::sleep_on(const std::vector<Target*>& targets, std::vector<int> fds, Deadline deadline) const {
  for (Target* const target : targets) {
    if (has_ended(*target)) continue;
    if (target->link().has_events()) return;
    target->link().add_fds(fds);
    if (is_running(*target)) deadline = earlier(deadline, target->next_deadline());
  }
  wait_readable(fds, deadline);
}

bool Targets::is_awaiting() const {
  // Also one that runs without being told to, because its debugger has died.
  if (!are_several()) return is_running(*current_);
  const bool has_awaited = !awaited_.empty() || !are_ranks();
  // There is no prompt without a rank to talk to, or one that may yet stop.
  if (every(all_, [](const Target& each) { return has_ended(each) || each.is_leaving(); }))
    return !ended() && has_awaited;
  // A stop whose commands go on at once is not worth gathering the others for.
  for (const auto& target : all_) {
    const std::optional<StopNews>& news = target->news();
    if (!is_running(*target) && news && !news->commands.empty() && resumes_program(news->commands.back()))
      return false;
  }
  if (!some(all_, &Target::is_stopped) && has_awaited) return true;
  if (has_child_with_news() && !children_must_wait_ && std::ranges::none_of(awaited_, is_busy)) return false;
  return std::any_of(awaited_.begin(), awaited_.end(),
                     [](const Target* each) { return is_running(*each) && !each->is_leaving(); });
}

bool Targets::holds_up_the_rest() const {
  if (!are_several() || some(all_, &Target::is_working)) return false;
  // Neither the way to the first line nor a command at the host prompt waits for another rank to go on.
  // But such a command may have started a child.
  return (std::ranges::none_of(awaited_, is_busy) || has_child_with_news()) &&
         (some(all_, &Target::is_stopped) || (has_new_death_ && !current_->program().batch));
}

void Targets::wait() {
  for (const auto& target : all_) {
    if (!is_running(*target)) continue;
    if (!left_running_.contains(target.get()) && !set_free_.contains(target.get())) await(*target);
    // Now, so that a worker has them before its next task.
    if (are_several() && (!are_ranks() || target->is_child())) target->pass_on_orders();
  }
  children_must_wait_ = !std::exchange(has_continued_, false) && has_child_with_news();
  interrupted_until_.reset();
  const auto rank_wait = std::chrono::milliseconds(static_cast<int64_t>(shared_.settings.rank_wait * 1000));
  for (Deadline give_up_at;; sleep(earlier(give_up_at, interrupted_until_))) {
    advance();
    give_up_at = holds_up_the_rest() ? earlier(give_up_at, after(rank_wait)) : Deadline();
    if (!is_awaiting() || passed(give_up_at) || passed(interrupted_until_)) break;
  }
  last_awaited_ = std::exchange(awaited_, {});
  last_set_free_ = std::exchange(set_free_, {});
  left_running_.clear();
  for (const auto& target : all_) {
    if (is_running(*target)) left_running_.insert(target.get());
  }
  merges_all_ = has_new_death_ = false;
  console_.progress(std::nullopt);
  console_.show_answers();
}

// --- Moving all of them ---

void Targets::resume(Target& target) {
  if (target.state() == Target::State::kAtHost) {
    target.host_command("continue");
  } else if (target.state() == Target::State::kInKernel) {
    target.resume_kernel(Motion::kContinue);
  }
  if (is_running(target) && target.is_under_way()) target.run_on();
  has_continued_ = true;
  are_ranks() && !target.is_child() ? await(target) : void(set_free_.insert(&target));
}

void Targets::interrupt(bool programs_have_signal) {
  const bool is_for_command =
      some(all_, [](const Target& each) { return !each.is_child() && is_busy(&each); });
  for (const auto& target : all_) {
    if (!is_running(*target) || (target->is_child() && (is_for_command || !target->has_launched()))) continue;
    await(*target);
    try {
      target->interrupt(programs_have_signal);
    } catch (const Error& error) {
      console_.error(error.what());
    }
  }
  if (are_several() && !interrupted_until_) interrupted_until_ = after(kWaitAfterInterrupt);
}

void Targets::detach() {
  is_detached_ = true;
  for (const auto& target : all_) {
    if (!has_ended(*target)) target->detach();
  }
}

void Targets::quit() {
  // After its end a program has a status of its own, and only its usual clean-up left to do.
  quit_early_ = !every(all_, [&](const Target& each) {
    if (each.is_child()) return !each.is_stopped();
    return has_ended(each) || (each.host().is_past_the_end() && (are_ranks() || each.is_stopped()));
  });
  is_quitting_ = true;
  quit_children();
  const bool is_stuck = some(all_, &Target::is_diagnosed);
  bool one_is_lost = some(all_, has_ended);
  // Ranks end together, in MPI_Finalize for one, so each is told before any is waited for.
  for (const auto& target : all_) target->quit(quit_early_ ? std::optional(0) : std::nullopt, is_stuck);
  for (advance(); !ended(); advance()) {
    std::vector<Shutdown*> shutdowns;
    for (const auto& target : all_) {
      if (!has_ended(*target)) shutdowns.push_back(target->shutdown());
    }
    const bool are_cleaning_up = std::ranges::any_of(shutdowns, &Shutdown::is_cleaning_up);
    one_is_lost = one_is_lost || std::ranges::any_of(shutdowns, &Shutdown::was_rescued);
    for (Shutdown* const each : shutdowns) each->note_peers(are_cleaning_up, one_is_lost);
    sleep(std::nullopt);
  }
  console_.show_answers();
  if (are_ranks() && quit_early_) launcher_->mute();
}

int Targets::exit_status() {
  if (!are_ranks()) return all_[0]->exit_status();
  for (const auto& target : all_) target->link().hang_up();
  if (quit_early_) launcher_->wait(after(kGraceAfterQuit));
  while (!quit_early_ && interrupts::take() == interrupts::Source::kNone) {
    if (const std::optional<ExitStatus> status = launcher_->wait(after(100ms))) return status->for_shell();
    for (const JobSignal& signal : JobSignals::take()) launcher_->signal(signal.number);
  }
  return quit_early_ ? 0 : 128 + SIGINT;
}

}  // namespace pkdb
