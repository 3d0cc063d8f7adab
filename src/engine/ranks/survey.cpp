#include "engine/ranks/survey.hpp"

#include <algorithm>

#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

// An observer needs the GIL, which most calls that block give up.
constexpr auto kBeforeDumping = std::chrono::milliseconds(300);
constexpr int kLaunchesInView = 16;

struct Standing {
  std::string what;
  std::vector<Frame> frames;
  bool in_kernel = false;
};

Standing standing_of(Target& target) {
  if (target.state() == Target::State::kEnded)
    return {(target.is_leaving() ? "ended: " : "has died: ") + target.describe_end()};
  if (const KernelStop* const stop = target.kernel_stop())
    return {fmt::format("stopped in {} kernel", stop->launch().space), stop->frames(), true};
  if (target.is_leaving()) return {"running, past the program's end"};
  if (target.state() == Target::State::kAtHost) {
    const std::optional<StopReason> reason = target.host().reason();
    return {reason == StopReason::kEnd         ? "stopped at the end of"
            : reason == StopReason::kFinding   ? "stopped by a failed check in"
            : reason == StopReason::kException ? "stopped by an exception in"
                                               : "stopped in",
            python_stack(target)};
  }
  for (const launches::RecordedLaunch& launch : target.link().recent_launches(kLaunchesInView)) {
    if (launch.running)
      return {fmt::format("running {} kernel {}, launched by", launch.space, launch.kernel),
              host_frames(launch.host, 0), true};
  }
  std::vector<Frame> frames = python_stack(target);
  if (frames.empty()) return {"running in native code, with no Python stack to show"};
  return {target.ignores_interrupt() ? "running, blocked in a call from" : "running in", std::move(frames)};
}

std::string headline_of(const Standing& standing) {
  return standing.what + (standing.frames.empty() ? "" : " " + standing.frames[0].describe());
}

std::string describe_current(Targets& targets) {
  Target& current = targets.current();
  return fmt::format("Current {}: {} (process {} on {})\n", targets.noun_for(current), current.rank(),
                     current.link().program().pid(), targets.rank(current.link().family()).link().host());
}

}  // namespace

std::vector<Frame> python_stack(Target& target) {
  try {
    if (target.state() == Target::State::kRunning && !target.link().host().empty()) {
      ProgramProcess& rank = target.link().program();
      std::optional<questions::Frames> reply = rank.ask_observer(questions::Stack{}, after(kBeforeDumping));
      if (!reply) reply = rank.ask_observer(ranks::Dump{}, after(kObserversChance));
      return reply ? host_frames(reply->frames, 0) : std::vector<Frame>();
    }
    if (target.state() == Target::State::kRunning && !target.program().observed)
      return host_frames(target.link().request(supervisor::PythonStack{}).frames, 0);
    return host_frames(inspect_program(target, questions::Stack{}).frames, 0);
  } catch (const Error&) {
    return {};
  }
}

std::string list_ranks(Targets& targets) {
  Answers places;
  for (const uint64_t rank : targets.rank_numbers())
    places[rank] = headline_of(standing_of(targets.rank(rank)));
  return merge_answers(places) + describe_current(targets);
}

std::string list_processes(Targets& targets) {
  std::string text;
  for (const auto& target : targets.all()) {
    if (!target->has_launched() && !target->is_stopped()) continue;
    const std::string parent = target->is_child() && targets.are_ranks()
                                   ? fmt::format(", under rank {}", target->link().family())
                                   : "";
    text += fmt::format("[{}] pid {}{}: {}\n", target->rank(), target->link().program().pid(), parent,
                        headline_of(standing_of(*target)));
  }
  return text + fmt::format("Current process: {}\n", targets.current().rank());
}

std::string diagnose_job(SharedState& shared, Targets& targets) {
  struct Group {
    bool in_kernel = false;
    std::vector<uint64_t> ranks;
  };
  std::map<std::string, Group> by_text;
  size_t count = 0;
  for (const auto& target : targets.all()) {
    if (!target->has_launched() && !target->is_stopped()) continue;
    ++count;
    const Standing standing = standing_of(*target);
    std::string text = headline_of(standing) + "\n" + describe_stack(standing.frames, "  ");
    if (target->kernel_stop() != nullptr) {
      text = target->kernel_stop()->diagnosis();
    } else if (!target->host().finding().empty()) {
      text.insert(0, target->host().finding());
    } else if (!standing.frames.empty()) {
      const std::string statement = describe_statement(shared, standing.frames[0]);
      text += statement.empty() ? "" : "  " + statement;
    }
    by_text[text].in_kernel = standing.in_kernel;
    by_text[text].ranks.push_back(target->rank());
  }
  std::vector<std::pair<std::string, Group>> groups(by_text.begin(), by_text.end());
  const auto order = [](const Group& each) {
    return std::tuple(!each.in_kernel, each.ranks.size(), each.ranks[0]);
  };
  std::sort(groups.begin(), groups.end(),
            [&](const auto& a, const auto& b) { return order(a.second) < order(b.second); });
  const std::string who = count == targets.rank_numbers().size() && targets.are_ranks()
                              ? counted(count, "rank")
                              : fmt::format("{} process{}", count, count == 1 ? "" : "es");
  std::string report = fmt::format("{} in {}:\n", who, counted(groups.size(), "place"));
  for (const auto& [text, group] : groups) report += fmt::format("[{}] {}", number_ranges(group.ranks), text);
  return report;
}

}  // namespace pkdb
