#include "engine/probes/gpu_grid.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

constexpr size_t kSurveyRows = 18;
constexpr size_t kSurveyRanges = 40;  // characters

struct SurveyRow {
  uint16_t where = 0;
  uint64_t threads = 0;
  std::vector<uint64_t> blocks;
};

}  // namespace

GpuGrid::GpuGrid(const probe::Stop& stop) : grid_(), block_() {
  for (size_t axis = 0; axis < 3; ++axis) {
    grid_[axis] = std::max(stop.grid[axis], 1U);
    block_[axis] = std::max(stop.block[axis], 1U);
  }
}

uint64_t GpuGrid::number(const Extent& shape, const std::vector<int64_t>& typed, const char* what) {
  if (typed.size() == 1 && static_cast<uint64_t>(typed[0]) < volume(shape)) return typed[0];
  bool inside = typed.size() == 2 || typed.size() == 3;
  uint64_t number = 0;
  for (size_t axis = typed.size(); inside && axis-- > 0;) {
    inside = static_cast<uint64_t>(typed[axis]) < shape[axis];
    number = number * shape[axis] + typed[axis];
  }
  if (!inside) {
    fail("There is no {} {}: they are 0 to {}, in the shape ({})", what, fmt::join(typed, ","),
         volume(shape) - 1, fmt::join(shape, ","));
  }
  return number;
}

std::string GpuGrid::name(const Extent& shape, uint64_t number) {
  if (std::count(shape.begin(), shape.end(), 1U) >= 2) return std::to_string(number);
  return fmt::format("({})", fmt::join(coordinates_in(shape, number), ","));
}

std::string GpuGrid::describe(uint64_t block, uint64_t thread) const {
  return fmt::format("thread {} of block {}", name(block_, thread), name(grid_, block));
}

std::string GpuGrid::survey(const std::vector<uint16_t>& where, const ProbeTables& tables,
                            uint64_t focus) const {
  std::map<uint16_t, SurveyRow> by_place;
  SurveyRow* row = nullptr;
  for (uint64_t thread = 0; thread < where.size(); ++thread) {
    if (row == nullptr || row->where != where[thread]) row = &by_place[where[thread]];
    row->where = where[thread];
    ++row->threads;
    if (row->blocks.empty() || row->blocks.back() != thread / block_size())
      row->blocks.push_back(thread / block_size());
  }
  const int focus_place = focus < where.size() ? where[focus] : -1;
  std::vector<SurveyRow> rows;
  rows.reserve(by_place.size());
  for (auto& entry : by_place) rows.push_back(std::move(entry.second));
  std::stable_sort(rows.begin(), rows.end(), [&](const SurveyRow& a, const SurveyRow& b) {
    return std::pair(a.where == focus_place, a.threads) > std::pair(b.where == focus_place, b.threads);
  });

  std::string text = fmt::format("{} in {} of {}\n", counted(thread_count(), "thread"),
                                 counted(volume(grid_), "block"), block_size());
  uint64_t unlisted = thread_count();
  for (size_t i = 0; i < std::min(rows.size(), kSurveyRows); ++i) {
    const std::string place = rows[i].where == probe::kNotStarted ? "<not started>"
                              : rows[i].where == probe::kIdle     ? "<finished>"
                                                              : tables.place_of(rows[i].where - 1).describe();
    std::string blocks = number_ranges(rows[i].blocks);
    if (blocks.size() > kSurveyRanges) blocks = blocks.substr(0, blocks.rfind(',', kSurveyRanges)) + ",...";
    text += fmt::format("{} {}: {} in block{} {}\n", rows[i].where == focus_place ? '*' : ' ', place,
                        counted(rows[i].threads, "thread"), rows[i].blocks.size() == 1 ? "" : "s", blocks);
    unlisted -= rows[i].threads;
  }
  if (unlisted != 0) text += fmt::format("  {} elsewhere\n", counted(unlisted, "thread"));
  return text;
}

}  // namespace pkdb
