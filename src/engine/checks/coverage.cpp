#include "engine/checks/coverage.hpp"

#include <fmt/ranges.h>

#include "support/text.hpp"

namespace pkdb {
namespace {

constexpr size_t kKernelsNamed = 6;  // for each reason; the report has them all

uint64_t all_launches(const std::map<std::string, uint64_t>& kernels) {
  uint64_t launches = 0;
  for (const auto& [kernel, count] : kernels) launches += count;
  return launches;
}

std::string name_kernels(const std::map<std::string, uint64_t>& kernels) {
  std::vector<std::string> names;
  for (const auto& [kernel, count] : kernels) {
    if (names.size() < kKernelsNamed) names.push_back(kernel);
  }
  const size_t rest = kernels.size() - names.size();
  return fmt::format("{}{}", fmt::join(names, ", "), rest == 0 ? "" : " and " + counted(rest, "more kernel"));
}

}  // namespace

void Coverage::note_checked(const std::vector<std::string>& names, uint64_t launches) {
  names_.insert(names.begin(), names.end());
  checked_[names.at(0)] += launches;
}

void Coverage::note_missed(const std::vector<std::string>& names, const std::string& why, uint64_t launches) {
  names_.insert(names.begin(), names.end());
  missed_[why.substr(0, why.find('\n'))][names.at(0)] += launches;
}

void Coverage::note_operations(uint64_t count) {
  names_.insert("torch");
  operations_ += count;
}

void Coverage::could_not_watch(std::string why) {
  if (!blind_) blind_ = std::move(why);
}

std::vector<std::string> Coverage::unused_names() const {
  std::vector<std::string> unused = settings_ ? settings_->kernels : std::vector<std::string>();
  std::erase_if(unused, [&](const std::string& name) { return names_.contains(name); });
  return unused;
}

std::vector<std::string> Coverage::gaps() const {
  std::vector<std::string> gaps;
  for (const auto& [why, kernels] : missed_) {
    const uint64_t launches = all_launches(kernels);
    gaps.push_back(
        fmt::format("{} ({} launch{}: {})", name_kernels(kernels), launches, launches == 1 ? "" : "es", why));
  }
  for (const std::string& name : unused_names())
    gaps.push_back(fmt::format("{0} (no kernel named {0} was launched)", name));
  gaps.insert(gaps.end(), unseen_.begin(), unseen_.end());
  if (gaps.empty() && settings_ && checked_.empty() && operations_ == 0)
    gaps.emplace_back("everything (pkdb saw no kernel run)");
  if (blind_) gaps.push_back(fmt::format("hangs (the hang timeout could not watch: {})", *blind_));
  return gaps;
}

bool Coverage::has_gaps() const {
  return !gaps().empty();
}

std::string Coverage::verdict() const {
  if (!settings_) return "pkdb: the hang timeout could not watch: " + blind_.value_or("");
  const std::vector<std::string> all = gaps();
  // Scripts match on these words, so they are plural whatever the counts.
  std::string line =
      fmt::format("pkdb: checked {} launches of {} kernels; not checked: {}", all_launches(checked_),
                  checked_.size(), all.empty() ? "nothing" : fmt::format("{}", fmt::join(all, ", ")));
  if (checked_.empty() && operations_ != 0)
    line += fmt::format("; checked {} of PyTorch's operations", operations_);
  if (unshown_ != 0) line += fmt::format("; {} did not stop", counted(unshown_, "more finding"));
  if (!settings_->kernels.empty())
    line += fmt::format("; the check was limited to {}", fmt::join(settings_->kernels, ", "));
  return line;
}

Json Coverage::as_json() const {
  Json not_checked = Json::array();
  for (const auto& [why, kernels] : missed_) {
    for (const auto& [kernel, count] : kernels)
      not_checked.push_back({{"kernel", kernel}, {"launches", count}, {"why", why}});
  }
  for (const std::string& name : unused_names())
    not_checked.push_back(
        {{"kernel", name}, {"launches", 0}, {"why", "no kernel of that name was launched"}});
  return {{"text", verdict()},          {"complete", !has_gaps()}, {"checked", checked_},
          {"not_checked", not_checked}, {"findings", findings_},   {"findings_without_stop", unshown_},
          {"operations", operations_}};
}

}  // namespace pkdb
