#include "engine/live/launch_list.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>

#include "engine/kernel_stop.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

using LaunchRow = std::vector<std::string>;

std::string describe_launch_extent(const launches::Policy& policy) {
  const auto& [kind, begin, end] = policy;
  if (end.empty() || begin.size() != end.size()) return "-";
  if (kind == launches::PolicyKind::kGrid) return fmt::format("grid ({})", fmt::join(end, ", "));
  if (kind == launches::PolicyKind::kTeam && end.size() == 2)
    return fmt::format("{} of {}", counted(end[0], "team"), end[1] > 0 ? std::to_string(end[1]) : "auto");
  std::vector<std::string> spans;
  for (size_t i = 0; i < end.size(); ++i) spans.push_back(fmt::format("[{}, {})", begin[i], end[i]));
  return fmt::format("{}", fmt::join(spans, " x "));
}

LaunchRow launch_row(const launches::RecordedLaunch& launch) {
  std::vector<std::string> notes;
  if (launch.running) notes.emplace_back("running");
  if (!launch.detail.empty()) notes.push_back(launch.detail);
  return {std::to_string(launch.serial),
          launch.kernel,
          launch.space,
          describe_launch_extent(launch.policy),
          launch.host.empty() ? "-" : short_place(launch.host[0]),
          notes.empty() ? "" : fmt::format("({})", fmt::join(notes, "; "))};
}

}  // namespace

std::string list_launches(const std::vector<launches::RecordedLaunch>& launches) {
  if (launches.empty()) return "No kernel has been launched yet.\n";
  std::vector<LaunchRow> rows = {{"Num", "Kernel", "Space", "Range", "Call site", ""}};
  for (auto first = launches.rbegin(); first != launches.rend();) {
    // An autotuner's trials have the count of the launch that they come before.
    const auto is_another = [&](const launches::RecordedLaunch& each) {
      return each.count == 0 || std::tie(each.kernel, each.file, each.line, each.count) !=
                                    std::tie(first->kernel, first->file, first->line, first->count);
    };
    const auto trials = std::find_if(first + 1, launches.rend(), is_another) - first - 1;
    rows.push_back(launch_row(*first));
    if (trials > 1) rows.back().back() = fmt::format("({} autotuning trials)", trials);
    first += std::max<ptrdiff_t>(trials, 1);
  }
  return as_table(rows);
}

}  // namespace pkdb
