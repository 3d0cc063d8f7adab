#include "engine/ranks/news.hpp"

#include <algorithm>

#include "engine/commands/commands.hpp"
#include "engine/ranks/rank_files.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

int interest_in(Target& target) {
  const std::optional<StopReason> reason = target.host().reason();
  if (target.state() == Target::State::kEnded || target.is_leaving()) return 0;
  if (!target.is_stopped()) return 1;
  if (target.stop_cause() != StopCause::kRequested) return 7;
  if (reason == StopReason::kException) return 6;
  if (!target.news()) return 2;
  if (target.kernel_stop() != nullptr) return 5;
  return reason == StopReason::kEnd ? 2 : reason == StopReason::kInterrupt ? 3 : 4;
}

}  // namespace

JobNews take_job_news(Targets& targets) {
  Target* const before = &targets.current();
  const bool any_news = std::any_of(targets.all().begin(), targets.all().end(),
                                    [](const auto& each) { return each->is_stopped() && each->news(); });
  for (const auto& target : targets.all()) {
    // With no prompt to come, a finding that is not the current one would be passed over.
    const bool is_decisive = target->program().batch && target->stop_cause() != StopCause::kRequested;
    const bool is_expected = targets.was_awaited(*target) || targets.was_set_free(*target) || is_decisive ||
                             (!before->is_stopped() && (target->is_child() || !targets.are_ranks()));
    const bool may_take_over = is_expected && (target->news() || (any_news && !before->is_stopped()));
    if (may_take_over && interest_in(*target) > interest_in(targets.current())) targets.select(*target);
  }

  // Their parents are running as a matter of course.
  const bool only_children_have_news = any_news && std::ranges::all_of(targets.all(), [](const auto& each) {
                                         return each->is_child() || !each->is_stopped() || !each->news();
                                       });
  Answers stops;
  std::vector<uint64_t> running;
  std::map<std::vector<std::string>, std::vector<uint64_t>> ranks_by_commands;
  for (const auto& target : targets.all()) {
    if (target->state() == Target::State::kRunning && targets.was_awaited(*target) &&
        !only_children_have_news)
      running.push_back(target->rank());
    const std::optional<StopNews> news = target->is_stopped() ? target->take_news() : std::nullopt;
    if (!news || (target->program().batch && target->host().reason() == StopReason::kEntry)) continue;
    stops[target->rank()] = news->banner + (news->silent ? "" : news->location);
    ranks_by_commands[news->commands].push_back(target->rank());
  }

  JobNews news{merge_answers(stops)};
  std::vector<std::string> resuming;
  for (const auto& [commands, ranks] : ranks_by_commands) {
    for (const std::string& command : commands) {
      // The other ranks may come to this breakpoint later, and must not write over this one's file.
      if (const std::string own = with_file_of_rank(command, ranks[0]);
          ranks.size() == 1 && own != command && targets.all().size() > 1) {
        news.commands.push_back(fmt::format("process {} {}", ranks[0], own));
        continue;
      }
      (resumes_program(command) ? resuming : news.commands)
          .push_back(fmt::format("process {} {}", number_ranges(ranks), command));
    }
  }
  news.commands.insert(news.commands.end(), resuming.begin(), resuming.end());
  if (!resuming.empty()) return news;
  if (!running.empty()) news.text += fmt::format("[{}] running\n", number_ranges(running));
  if (&targets.current() != before && !before->program().batch)
    news.text +=
        fmt::format("Current {}: {}\n", targets.noun_for(targets.current()), targets.current().rank());
  return news;
}

}  // namespace pkdb
