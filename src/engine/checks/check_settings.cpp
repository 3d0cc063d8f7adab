#include "engine/checks/check_settings.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "probe/layout.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

using orders::CheckKind;

struct NamedCheck {
  CheckKind kind;
  uint8_t bit;
  const char* name;
};

constexpr auto kNamedChecks = std::to_array<NamedCheck>({
    {CheckKind::kBounds, probe::kBounds, "bounds"},
    {CheckKind::kNan, probe::kNan, "nan"},
    {CheckKind::kInf, probe::kInfinity, "inf"},
    {CheckKind::kRace, probe::kRace, "race"},
    {CheckKind::kInit, probe::kInit, "init"},
    {CheckKind::kTuning, probe::kTuning, "tuning"},
    {CheckKind::kWatch, probe::kWrite, "watch"},
});
constexpr const char* kCheckNames = "bounds, nan, inf, race, init, tuning and all";
// Correct programs compute infinities.
constexpr uint8_t kAllChecks = probe::kBounds | probe::kNan | probe::kRace | probe::kInit | probe::kTuning;

uint8_t checks_named(const std::string& word) {
  if (word == "all") return kAllChecks;
  for (const NamedCheck& check : kNamedChecks) {
    if (word == check.name && check.kind != CheckKind::kWatch) return check.bit;
  }
  fail("there is no check '{}'; give off, or any of {}, as in: bounds,nan in KERNEL", word, kCheckNames);
}

}  // namespace

uint8_t finding_bit(CheckKind kind) {
  return std::ranges::find(kNamedChecks, kind, &NamedCheck::kind)->bit;
}

const char* name_of_finding(uint8_t kind) {
  const auto* const found = std::ranges::find(kNamedChecks, kind, &NamedCheck::bit);
  if (found == kNamedChecks.end()) fail("a finding is of no known kind");
  return found->name;
}

CheckSettings CheckSettings::parse(const std::string& text) {
  std::string spaced = text;
  std::replace(spaced.begin(), spaced.end(), ',', ' ');
  const std::vector<std::string> words = split_words(spaced);
  CheckSettings settings;
  if (words.size() == 1 && (words[0] == "off" || words[0] == "none")) return settings;

  const auto limit = std::find(words.begin(), words.end(), "in");
  for (auto word = words.begin(); word != limit; ++word) settings.kinds |= checks_named(*word);
  if (settings.kinds == 0) fail("name a check: any of {}", kCheckNames);
  if (limit != words.end()) {
    settings.kernels.assign(limit + 1, words.end());
    if (settings.kernels.empty()) fail("name the kernels to check after 'in'");
  }
  return settings;
}

std::string CheckSettings::describe() const {
  std::vector<std::string> names;
  for (const CheckKind kind : chosen()) names.emplace_back(name_of_finding(finding_bit(kind)));
  if (names.empty()) return "off";
  return fmt::format("{}{}{}", fmt::join(names, ","), kernels.empty() ? "" : " in ", fmt::join(kernels, ","));
}

std::vector<CheckKind> CheckSettings::chosen() const {
  std::vector<CheckKind> found;
  for (const NamedCheck& check : kNamedChecks) {
    if ((kinds & check.bit) != 0) found.push_back(check.kind);
  }
  return found;
}

uint8_t CheckSettings::kinds_for(const std::vector<std::string>& names) const {
  const bool is_concerned = kernels.empty() || std::ranges::find_first_of(kernels, names) != kernels.end();
  return is_concerned ? kinds & ~probe::kTuning : 0;
}

}  // namespace pkdb
