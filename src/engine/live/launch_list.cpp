#include "engine/live/launch_list.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "support/text.hpp"

namespace pkdb {
namespace {

using LaunchRow = std::array<std::string, 6>;

std::string describe_launch_extent(const Json& policy) {
  const std::string kind = policy.value("kind", "unknown");
  const auto begin = policy.value("begin", std::vector<int64_t>());
  const auto end = policy.value("end", std::vector<int64_t>());
  if (end.empty() || begin.size() != end.size()) return "-";
  if (kind == "grid") return fmt::format("grid ({})", fmt::join(end, ", "));
  if (kind == "team" && end.size() == 2)
    return fmt::format("{} of {}", counted(end[0], "team"), end[1] > 0 ? std::to_string(end[1]) : "auto");
  std::vector<std::string> spans;
  for (size_t i = 0; i < end.size(); ++i) spans.push_back(fmt::format("[{}, {})", begin[i], end[i]));
  return fmt::format("{}", fmt::join(spans, " x "));
}

LaunchRow launch_row(const Json& launch) {
  const Json host = launch.value("host", Json::array());
  std::vector<std::string> notes;
  if (launch.value("running", false)) notes.emplace_back("running");
  if (const std::string detail = launch.value("detail", ""); !detail.empty()) notes.push_back(detail);
  return {std::to_string(launch.value("serial", uint64_t{0})),
          launch.value("kernel", ""),
          launch.value("space", ""),
          describe_launch_extent(launch.value("policy", Json::object())),
          host.empty() ? "-"
                       : fmt::format("{}:{}", base_name(host[0].value("file", "")), host[0].value("line", 0)),
          notes.empty() ? "" : fmt::format("({})", fmt::join(notes, "; "))};
}

}  // namespace

std::string list_launches(const Json& launches) {
  if (launches.empty()) return "No kernel has been launched yet.\n";
  std::vector<LaunchRow> rows = {{"Num", "Kernel", "Space", "Range", "Call site", ""}};
  std::transform(launches.rbegin(), launches.rend(), std::back_inserter(rows), launch_row);
  std::array<size_t, std::tuple_size_v<LaunchRow>> widths{};
  for (const LaunchRow& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string table;
  for (const LaunchRow& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) line += fmt::format("{:<{}}  ", row[i], widths[i]);
    table += fmt::format("{}\n", trim(line));
  }
  return table;
}

}  // namespace pkdb
