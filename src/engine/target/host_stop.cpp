#include "engine/target/host_stop.hpp"

#include <algorithm>

#include "engine/commands/commands.hpp"
#include "support/text.hpp"

namespace pkdb {

bool HostStop::count(const agent::Hit& hit) {
  for (const auto& [id, count] : hit.passed) {
    Breakpoint* const breakpoint = breakpoints_.find(static_cast<int>(parse_integer(id).value_or(0)));
    if (breakpoint != nullptr) breakpoint->hits += count;
  }
  std::vector<int> stopping;
  for (const int id : hit.met) {
    Breakpoint* const breakpoint = breakpoints_.find(id);
    if (breakpoint != nullptr && breakpoint->count_hit()) stopping.push_back(id);
  }
  hits_.add_hits(breakpoints_, rank_, stopping);
  for (const auto& [id, error] : hit.failed) {
    if (Breakpoint* const breakpoint = breakpoints_.find(id)) ++breakpoint->hits;
    hits_.errors.push_back(condition_failure(id, error));
    hits_.banner += "*** " + hits_.errors.back() + "\n";
  }
  return !stopping.empty() || !hit.failed.empty();
}

bool HostStop::expect_finding(std::optional<std::string> text) {
  finding_ = std::move(text).value_or("");
  return !finding_.empty();
}

StopNews HostStop::begin(const agent::Stopped& stopped) {
  reason_ = stopped.reason;
  StopNews news = std::exchange(hits_, {});
  news.banner += stopped.banner;
  news.location = finding_ + stopped.location + stopped.displays;
  news.commands.insert(news.commands.end(), stopped.commands.begin(), stopped.commands.end());
  if (stopped.place_last && std::ranges::any_of(news.commands, resumes_program)) news.silent = true;
  return news;
}

void HostStop::leave() {
  has_started_ = true;
  has_left_the_last_ = is_past_the_end();
  reason_.reset();
  finding_.clear();
}

}  // namespace pkdb
