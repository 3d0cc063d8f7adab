#include "engine/probes/iteration_space.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "support/error.hpp"

namespace pkdb {
namespace {

std::string tuple_text(const std::vector<int64_t>& index) {
  return index.size() == 1 ? std::to_string(index[0]) : fmt::format("({})", fmt::join(index, ", "));
}

}  // namespace

IterationSpace::IterationSpace(const launches::Policy& policy) : kind_(policy.kind), begin_(policy.begin) {
  const std::vector<int64_t>& end = policy.end;
  if (end.size() > probe::kMaxRank) fail("a policy may have {} dimensions at most", probe::kMaxRank);
  begin_.resize(end.size());
  for (size_t axis = 0; axis < end.size(); ++axis)
    extent_.push_back(std::max<int64_t>(end[axis] - begin_[axis], 0));
  if (is_team()) {
    begin_.resize(2);
    extent_.resize(2);
    if (extent_[1] == 0) extent_[1] = probe::kMaxMembers;
  }
}

void IterationSpace::set_team_size(uint32_t size) {
  if (is_team() && size != 0) extent_[1] = size;
}

void IterationSpace::enter(const probe::Loop& loop) {
  if (loop.threads == 0) return;
  begin_ = {loop.begin};
  extent_ = {loop.extent};
  first_ = loop.extent != 0 ? loop.first : probe::kSerialCode;
}

std::optional<uint64_t> IterationSpace::count() const {
  if (extent_.empty()) return std::nullopt;
  uint64_t count = 1;
  for (const uint64_t extent : extent_) {
    if (__builtin_mul_overflow(count, extent, &count)) return std::nullopt;
  }
  return count;
}

std::vector<int64_t> IterationSpace::end() const {
  std::vector<int64_t> end = begin_;
  for (size_t axis = 0; axis < end.size(); ++axis) end[axis] += static_cast<int64_t>(extent_[axis]);
  return end;
}

std::vector<int64_t> IterationSpace::index_of(uint64_t number) const {
  if (extent_.empty()) return {static_cast<int64_t>(number)};
  number -= first_;
  std::vector<int64_t> index = begin_;
  for (size_t axis = index.size(); axis-- > 1 && extent_[axis] != 0; number /= extent_[axis]) {
    index[axis] += static_cast<int64_t>(number % extent_[axis]);
  }
  index[0] += static_cast<int64_t>(number);
  return index;
}

uint64_t IterationSpace::number_of(std::vector<int64_t> index) const {
  if (first_ == probe::kSerialCode) fail("The kernel is in serial code. Only a parallel loop has iterations");
  if (extent_.empty() && index.size() == 1) return index[0];
  if (is_team() && index.size() == 1) index.push_back(0);
  if (index.size() != extent_.size()) {
    fail("{} of this launch is named like {}{}", is_grid() ? "A program" : "An iteration", name(0),
         is_team() ? ": league rank, team thread" : "");
  }
  std::vector<int64_t> last = end();
  for (int64_t& bound : last) --bound;
  uint64_t number = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (index[axis] < begin_[axis] || index[axis] > last[axis]) {
      fail("This launch has no {} {}: it runs from {} to {}", is_grid() ? "program" : "iteration",
           tuple_text(index), tuple_text(begin_), tuple_text(last));
    }
    number = number * extent_[axis] + static_cast<uint64_t>(index[axis] - begin_[axis]);
  }
  return first_ + number;
}

std::string IterationSpace::name(uint64_t number) const {
  return tuple_text(index_of(number));
}

std::string IterationSpace::title(uint64_t number) const {
  return number == probe::kSerialCode ? "serial code"
                                      : (is_grid() ? "program " : "iteration ") + name(number);
}

std::string IterationSpace::describe(uint64_t number) const {
  if (number == probe::kSerialCode) return title(number);
  std::string text = title(number);
  if (extent_.empty()) return text;
  if (is_team()) {
    const std::vector<int64_t> index = index_of(number);
    return fmt::format("{}: league rank {} of {}, team thread {} of {}", text, index[0], extent_[0], index[1],
                       extent_[1]);
  }
  return text + " of " + tuple_text(end());
}

}  // namespace pkdb
