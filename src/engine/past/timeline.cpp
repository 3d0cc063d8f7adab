#include "engine/past/timeline.hpp"

#include <algorithm>

#include "support/error.hpp"

namespace pkdb {
namespace {

constexpr size_t kMostTimelineBytes = 512 << 20;
constexpr size_t kStepBytesAtOnce = 1 << 20;

}  // namespace

void Timeline::add(Moment moment) {
  weight_ += weights_.emplace_back(moment.weight());
  moments_.push_back(std::move(moment));
  while (weight_ > kMostTimelineBytes && weights_.size() > 2) {
    Moment& oldest = moments_[forgotten_++];
    weight_ -= weights_.front();
    weights_.pop_front();
    if (oldest.is_seen) continue;  // A repeat must know it again.
    oldest.leaves.clear();
    oldest.is_whole = false;
    for (Frame& frame : oldest.frames) frame = {frame.function, frame.file, frame.line};
  }
}

bool Timeline::has_edits() const {
  return std::ranges::count(moments_, Moment::Kind::kEdit, &Moment::kind) != 0;
}

// A statement is shown as it ran, and so with what the user had assigned.
std::optional<size_t> Timeline::showable(size_t moment) const {
  while (moment + 1 < moments_.size() && moments_[moment + 1].kind == Moment::Kind::kEdit) ++moment;
  if (moments_[moment].is_whole || moment + 1 == moments_.size()) return moment;
  if (moment < forgotten_)
    fail("Only the last {} statements of this iteration are kept", moments_.size() - forgotten_);
  return std::nullopt;
}

std::optional<size_t> Timeline::back() const {
  size_t at = viewed();
  while (moments_[at].kind == Moment::Kind::kEdit) --at;
  const Moment& from = moments_[at];
  bool is_own_statement = from.kind == Moment::Kind::kFinding && !from.is_stepped_to;
  for (; moments_[at].gap != Moment::Gap::kAnything; --at) {
    if (at == 0) fail("This is the iteration's first statement");
    const Moment& earlier = moments_[at - 1];
    if (earlier.kind == Moment::Kind::kEdit) continue;
    if (from.is_stepped_to ? !earlier.is_seen
                           : earlier.leaving || earlier.kind != Moment::Kind::kStatement ||
                                 !earlier.is_level_with_or_outside(from))
      continue;
    if (!std::exchange(is_own_statement, false) || !earlier.is_at_place_of(from)) return showable(at - 1);
  }
  return std::nullopt;
}

std::optional<size_t> Timeline::forward(Motion motion, int line, size_t depth) const {
  const Moment& from = moments_[viewed()];
  const int least_line = line > 0 ? line : from.frames.at(from.depth() - depth).line + 1;
  for (size_t at = viewed() + 1;; ++at) {
    const Moment& later = moments_[at];
    if (later.gap > (motion == Motion::kStep ? Moment::Gap::kNothing : Moment::Gap::kCalls))
      return std::nullopt;
    const bool is_statement = !later.leaving && later.kind == Moment::Kind::kStatement;
    bool ends = is_statement && (motion == Motion::kStep || later.depth() <= depth);
    if (motion == Motion::kUntil && later.depth() == depth) ends = ends && later.frames[0].line >= least_line;
    if (motion == Motion::kReturn || motion == Motion::kFinish)
      ends = later.leaving ? later.depth() <= depth : later.depth() < depth;
    if (ends || at + 1 == moments_.size()) return showable(at);
  }
}

bool Timeline::reaches_start() const {
  for (size_t at = forgotten_; at <= viewed(); ++at) {
    if (moments_[at].gap == Moment::Gap::kAnything || !moments_[at].is_whole) return false;
  }
  return true;
}

// The one before it in the same call of its function.
std::optional<size_t> Timeline::last_at_level(size_t moment) const {
  const size_t depth = moments_[moment].depth();
  while (moment-- > 0) {
    const Moment& earlier = moments_[moment];
    if (earlier.depth() > depth) continue;
    return earlier.depth() == depth && !earlier.leaving ? std::optional(moment) : std::nullopt;
  }
  return std::nullopt;
}

std::vector<repeats::Step> Timeline::steps(size_t first) const {
  if (forgotten_ != 0) fail("the iteration has too many statements to keep ({})", moments_.size());
  std::vector<repeats::Step> steps;
  for (size_t size = 0; first < moments_.size() && size < kStepBytesAtOnce; ++first) {
    const Moment& moment = moments_[first];
    const std::optional<size_t> before = last_at_level(first);
    repeats::Step& step = steps.emplace_back(
        repeats::Step{moment.frames[0].file, moment.frames[0].line, moment.depth(), moment.leaving});
    size += sizeof step + step.file.size();
    for (const auto& [name, leaf] : moment.leaves.at(0)) {
      if (leaf.is_pointer || leaf.dtype.empty()) continue;
      const Leaves& old = moments_[before.value_or(first)].leaves.at(0);
      if (before && old.contains(name) && !leaf.differs_from(old.at(name))) continue;
      step.assigned.push_back({name, leaf.dtype, leaf.shape, {*leaf.bytes}});
      size += sizeof(repeats::Assigned) + leaf.size;
    }
  }
  return steps;
}

}  // namespace pkdb
