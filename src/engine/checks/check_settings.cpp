#include "engine/checks/check_settings.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "probe/layout.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

constexpr std::array<uint8_t, 3> kCheckKinds = {probe::kBounds, probe::kNan, probe::kInfinity};

}  // namespace

const char* name_of_finding(uint8_t kind) {
  if (kind == probe::kBounds) return "bounds";
  if (kind == probe::kNan) return "nan";
  return kind == probe::kInfinity ? "inf" : "watch";
}

CheckSettings CheckSettings::parse(const std::string& text) {
  std::string spaced = text;
  std::replace(spaced.begin(), spaced.end(), ',', ' ');
  const std::vector<std::string> words = split_words(spaced);
  CheckSettings settings;
  if (words.size() == 1 && (words[0] == "off" || words[0] == "none")) return settings;

  const auto limit = std::find(words.begin(), words.end(), "in");
  for (auto word = words.begin(); word != limit; ++word) {
    uint8_t named = 0;
    for (const uint8_t kind : kCheckKinds) {
      if (*word == name_of_finding(kind) || *word == "all") named |= kind;
    }
    if (named == 0) {
      fail("there is no check '{}'; give off, or any of bounds, nan and inf, as in: bounds,nan in KERNEL",
           *word);
    }
    settings.kinds |= named;
  }
  if (settings.kinds == 0) fail("name a check: bounds, nan or inf");
  if (limit != words.end()) {
    settings.kernels.assign(limit + 1, words.end());
    if (settings.kernels.empty()) fail("name the kernels to check after 'in'");
  }
  return settings;
}

std::string CheckSettings::describe() const {
  std::vector<std::string> names;
  for (const uint8_t kind : kCheckKinds) {
    if ((kinds & kind) != 0) names.emplace_back(name_of_finding(kind));
  }
  if (names.empty()) return "off";
  return fmt::format("{}{}{}", fmt::join(names, ","), kernels.empty() ? "" : " in ", fmt::join(kernels, ","));
}

uint8_t CheckSettings::kinds_for(const std::vector<std::string>& names) const {
  return kernels.empty() || std::ranges::find_first_of(kernels, names) != kernels.end() ? kinds : 0;
}

}  // namespace pkdb
