#include "engine/past/retracing.hpp"

#include <fmt/ranges.h>

namespace pkdb {
namespace {

bool may_be_same_moment(const Moment& one, const Moment& other) {
  return one.kind == other.kind && one.is_at_place_of(other);
}

}  // namespace

Retracing::Retracing(const Timeline& old) {
  const std::deque<Moment>& moments = old.moments();
  for (size_t at = 0; at < moments.size(); ++at) {
    const Moment& each = moments[at];
    const bool is_needed = at + 1 == moments.size() || moments[at + 1].kind == Moment::Kind::kEdit;
    // A finding that the user has gone on from is not reported a second time.
    if (is_needed || ((each.is_seen || at == old.viewed()) && each.kind != Moment::Kind::kFinding))
      wanted_.push_back({each, old.is_in_past() && at == old.viewed()});
  }
}

void Retracing::keep(Moment moment, Timeline& timeline) {
  const Wanted& wanted = wanted_[next_++];
  moment.is_seen = wanted.moment.is_seen;
  moment.is_stepped_to = wanted.moment.is_stepped_to;
  moment.hides_return = wanted.moment.hides_return;
  moment.condition = wanted.moment.condition;
  if (wanted.is_viewed) timeline.view(timeline.moments().size());
  timeline.add(std::move(moment));
}

bool Retracing::take(Moment moment, Timeline& timeline, const Kernel& kernel) {
  const Wanted& wanted = wanted_[next_];
  const bool is_due = std::exchange(count_, count_ + 1) >= wanted.count.value_or(0);
  if (!is_due || !may_be_same_moment(moment, wanted.moment)) return timeline.add(std::move(moment)), false;
  const std::vector<std::string> differing = moment.differences_from(wanted.moment);
  const std::string& condition = wanted.moment.condition;
  if (!wanted.count && (!differing.empty() || (!condition.empty() && !kernel.meets(condition))))
    return timeline.add(std::move(moment)), false;
  if (!differing.empty() && difference_.empty()) {
    difference_ = fmt::format("at {}, {} {}", short_place(moment.frames[0]), fmt::join(differing, ", "),
                              differing.size() == 1 ? "has another value" : "have other values");
  }
  keep(std::move(moment), timeline);
  while (next_ < wanted_.size() && wanted_[next_].moment.kind == Moment::Kind::kEdit)
    keep(kernel.redo(wanted_[next_].moment), timeline);
  return next_ == wanted_.size();
}

bool Retracing::aim_at_nearest(const Timeline& whole) {
  if (wanted_[0].count) return false;
  std::vector<const Moment*> taken;
  for (const Moment& each : whole.moments()) {
    if (each.kind != Moment::Kind::kEdit) taken.push_back(&each);
  }
  size_t first = 0;
  for (Wanted& wanted : wanted_) {
    if (wanted.moment.kind == Moment::Kind::kEdit) continue;
    for (size_t at = first, fewest = SIZE_MAX; at < taken.size(); ++at) {
      if (!taken[at]->is_whole || !may_be_same_moment(*taken[at], wanted.moment)) continue;
      const size_t differing = taken[at]->differences_from(wanted.moment).size();
      if (differing < fewest) std::tie(fewest, wanted.count) = std::pair(differing, at);
    }
    if (!wanted.count) return false;
    first = *wanted.count + 1;
  }
  next_ = count_ = 0;
  return true;
}

std::string Retracing::verdict(bool has_arrived) const {
  if (has_arrived && difference_.empty()) return "";
  const std::string how =
      has_arrived ? difference_
                  : fmt::format("it has not come to the stop at {}", short_place(present().frames[0]));
  return fmt::format(
      "The repeat came out differently, as with a race or an uninitialised variable: {}. From here on, "
      "values are the repeat's.",
      how);
}

}  // namespace pkdb
