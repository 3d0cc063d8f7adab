#include "engine/checks/traced_findings.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "support/text.hpp"

namespace pkdb {

std::string traced_overreach(const probes::Check& check, const probe::Finding& failure,
                             std::vector<std::string>& notes) {
  const size_t rank = std::min<size_t>(failure.rank, probe::kMaxRank);
  const std::span<const int64_t> shape(failure.extent, rank);
  const std::string size =
      rank == 1 ? counted(shape[0], "element") : fmt::format("{} elements", fmt::join(shape, " x "));
  const int64_t offset = failure.index[0];
  if (check.through) notes.push_back(fmt::format("The access is through {}.", *check.through));
  if (check.reach == probes::Reach::kAllocation) {
    return fmt::format("{} reaches byte {} of an allocation of {}", check.name, offset,
                       counted(failure.extent[0], "byte"));
  }
  if (check.reach == probes::Reach::kSlice) {
    std::vector<std::string> index;
    for (const int64_t each : std::span(failure.index, rank))
      index.push_back(each == INT64_MIN ? "None" : std::to_string(each));
    return fmt::format("{0}[{1}] is outside {0} ({2})", check.name, fmt::join(index, ", "), size);
  }
  const bool is_between = check.reach == probes::Reach::kGap;
  if (rank > 1 || is_between)
    notes.push_back(fmt::format("{} is the distance in memory from the first element.", offset));
  return is_between ? fmt::format("{0}[{1}] is between the elements of {0}", check.name, offset)
                    : fmt::format("{0}[{1}] is outside {0} ({2})", check.name, offset, size);
}

}  // namespace pkdb
