#include "engine/session.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "engine/commands/commands.hpp"
#include "engine/interrupts.hpp"
#include "engine/ranks/news.hpp"
#include "engine/ranks/survey.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

using State = Target::State;

// Of a batch run that ends at such a stop.
int exit_status_after(StopCause cause) {
  if (cause == StopCause::kRequested) return 128 + SIGINT;
  return cause == StopCause::kHang ? kExitHang : cause == StopCause::kIdle ? 0 : kExitFault;
}

}  // namespace

Session::Session(Console& console, Installation installation, Program program)
    : installation_(std::move(installation)),
      console_(console),
      shared_{.console = console_, .evaluator = Evaluator(installation_)} {
  interrupts::install();
  // Anywhere else, each step of a bar would be a line among the answers.
  if (isatty(STDERR_FILENO) == 1)
    shared_.evaluator.on_progress = [this](const std::optional<std::string>& text) {
      console_.progress(text);
    };
  targets_ = std::make_unique<Targets>(shared_, console_, installation_, std::move(program));
  if (!target().program().guest.value_or(Program::Guest{}).is_test) shared_.evaluator.warm_up();
}

KernelStop& Session::kernel_stop() {
  if (target().kernel_stop() == nullptr) fail("The program is not stopped in a kernel");
  return *target().kernel_stop();
}

int Session::run() {
  if (!target().program().inspects()) job_signals_.emplace(installation_.package_folder + "/pkdb-supervisor");
  while (!targets().ended() || return_from_replay()) {
    try {
      targets().wait();
      announce_stops();
      if (!targets().ended()) prompt_once();
    } catch (const Error& error) {
      console().error(error.what());
    } catch (const std::exception& error) {
      // Whatever pkdb has got wrong, the user's run is worth more.
      console().error(std::string("Internal error in pkdb: ") + error.what());
    }
  }
  return verdict_.value_or(targets().exit_status());
}

void Session::announce_stops() {
  if (targets().are_ranks()) return announce_ranks();
  // Children that only run make no difference to the program's own stops.
  const auto& all = targets().all();
  if (std::any_of(all.begin() + 1, all.end(), [](const auto& each) { return each->is_stopped(); }))
    return announce_ranks();
  if (!all[0]->news()) return;
  if (&target() != all[0].get()) console().line("Current process: 0");
  targets().select(*all[0]);
  announce(*target().take_news());
}

void Session::announce(StopNews news) {
  next_line_to_list = 0;
  console().write(news.banner);
  if (target().host().reason() == StopReason::kEntry) {
    // As in pdb, the first line is shown only if the commands that were given beforehand leave it there.
    if (!target().program().batch) pending_.push_back({std::move(news.location), true});
    return;
  }
  std::erase_if(pending_, [](const Pending& each) { return each.is_output; });
  if (target().kernel_stop() != nullptr) news.location += changed_displays(*this);
  // pdb runs a breakpoint's commands and then shows the place, even if the last of them goes on.
  std::vector<Pending> first;
  for (std::string& command : news.commands) {
    if (!first.empty() && resumes_program(first.back().text)) break;
    first.push_back({std::move(command)});
  }
  const bool goes_on = !first.empty() && resumes_program(first.back().text);
  const auto place = target().kernel_stop() != nullptr ? first.begin() : first.end() - (goes_on ? 1 : 0);
  if (!news.silent) first.insert(place, {std::move(news.location), true});
  pending_.insert(pending_.begin(), first.begin(), first.end());
}

void Session::announce_ranks() {
  // What the ranks printed before they stopped is still on its way through the launcher.
  constexpr auto kOutputDelay = std::chrono::milliseconds(50);
  JobNews news = take_job_news(targets());
  for (auto command = news.commands.rbegin(); command != news.commands.rend(); ++command)
    pending_.push_front({std::move(*command)});
  if (news.text.empty()) return;
  next_line_to_list = 0;
  if (targets().are_ranks()) std::this_thread::sleep_for(kOutputDelay);
  console().write(news.text);
  if (target().kernel_stop() != nullptr) console().write(changed_displays(*this));
}

std::string Session::prompt_text() {
  const KernelStop* const stop = target().kernel_stop();
  if (stop == nullptr) return target().host().prompt().text;
  return fmt::format("(pkdb-{}) ", stop->on_gpu() ? name_of(stop->launch().device) : "omp");
}

std::optional<std::string> Session::next_line(const std::string& prompt) {
  while (!pending_.empty()) {
    Pending next = std::move(pending_.front());
    pending_.pop_front();
    if (interrupts::taken() > next.most_interrupts) continue;
    most_interrupts_ = next.most_interrupts;
    if (!next.is_output) return std::move(next.text);
    console().write(next.text);
  }
  if (target().program().batch) return std::nullopt;
  if (target().program().guest.value_or(Program::Guest{}).is_relayed && target().is_diagnosed())
    return std::nullopt;
  // A job that has been told to end waits for no typing, and one that is told so at its prompt ends there.
  if (job_signals_ && job_signals_->were_told_to_end()) return std::nullopt;
  if (job_signals_) job_signals_->set_fatal(true);
  std::optional<std::string> line = console().read_line(prompt);
  if (job_signals_) job_signals_->set_fatal(false);
  interrupts::install();
  interrupts::take();
  most_interrupts_ = kNever;
  return line;
}

void Session::prompt_once() {
  const State asked_in = target().state();
  const bool raw = asked_in == State::kAtHost && target().host().prompt().raw;
  const uint64_t asked_of = target().rank();
  const bool was_alone = !targets().are_several();
  const std::optional<std::string> line = next_line(prompt_text());
  const StopCause cause = target().stop_cause();
  targets().advance();
  if (line && interrupts::taken() > most_interrupts_) return;
  // In a job, a command for a rank that has died is refused like any other.
  const bool has_gone = target().rank() != asked_of;
  if (has_gone && !line && target().program().batch && cause == StopCause::kRequested) return;
  if (has_gone && !line && target().program().batch) verdict_ = exit_status_after(cause);
  if (has_gone || ((target().state() != asked_in || target().news()) && was_alone)) {
    // The stop that this line was meant for is gone. Only a wish to leave still makes sense.
    if (!line || trim(*line) == "quit" || trim(*line) == "q") targets().quit();
  } else if (raw && target().state() == asked_in) {
    target().host_command(line);
  } else if (line) {
    execute(*line);
  } else if (!target().program().batch) {
    console().write("\n");
    targets().quit();
  } else if (target().stop_cause() != StopCause::kRequested ||
             target().host().reason() == StopReason::kInterrupt || target().ignores_interrupt()) {
    if (targets().are_ranks()) console().write(diagnose_job(shared_, targets()));
    verdict_ = exit_status_after(target().stop_cause());
    targets().quit();
  } else {
    run_command(*this, "continue");
  }
}

void Session::execute(const std::string& typed) {
  try {
    const std::string whole(trim(typed).empty() ? last_command : trim(typed));
    const std::string expanded = expand_aliases(whole, aliases);
    const auto [line, rest] = split_commands(expanded);
    if (rest) pending_.push_front({*rest, false, expanded != whole ? interrupts::taken() : most_interrupts_});
    if (line.empty()) return;
    last_command = line;
    run_command(*this, line);
  } catch (const Error& error) {
    console().error(error.what());
  }
}

void Session::replay_aside() {
  if (aside_) fail("This launch faults under the bounds check too; `quit` returns to the program");
  auto aside = std::make_unique<Aside>();
  save_launch(shared_, kernel_stop(), aside->replay.own_file());
  Program program{.runtime = target().program().runtime, .batch = target().program().batch};
  aside->replay.prepare(shared_.evaluator, aside->replay.own_file(), kernel_stop().launch().space, program);
  auto replayed = std::make_unique<Targets>(shared_, console_, installation_, std::move(program));
  console().line(
      "Repeating the launch under the bounds check, in a process of its own and on a copy of its arrays as "
      "they are now. `quit` returns to the fault.");
  aside->targets = std::exchange(targets_, std::move(replayed));
  aside->checks = std::exchange(shared_.settings.checks, CheckSettings::parse("bounds"));
  aside->coverage = shared_.coverage;
  aside_ = std::move(aside);
  pending_.push_front({"continue"});
}

bool Session::return_from_replay() {
  if (!aside_) return false;
  const std::unique_ptr<Aside> aside = std::move(aside_);
  targets_ = std::move(aside->targets);
  shared_.settings.checks = aside->checks;
  shared_.coverage = aside->coverage;
  verdict_.reset();
  std::erase_if(pending_, [](const Pending& each) { return each.is_output; });
  console().line("The repeat has ended. The program is still at its fault.");
  return true;
}

void Session::restart(std::optional<std::vector<std::string>> arguments) {
  Program program = targets().all()[0]->program();
  if (arguments) program.arguments = std::move(*arguments);
  std::error_code ignored;
  const std::string name =
      program.is_module ? program.name : std::filesystem::weakly_canonical(program.name, ignored).string();
  console().line(fmt::format("Restarting {} with arguments:\n\t{}", name, fmt::join(program.arguments, " ")));
  targets().quit();
  targets().exit_status();  // The launcher must have gone before the next one starts.
  targets_ = std::make_unique<Targets>(shared_, console_, installation_, std::move(program));
  shared_.evaluator.forget_sources();
  forget_findings(shared_);
}

}  // namespace pkdb
