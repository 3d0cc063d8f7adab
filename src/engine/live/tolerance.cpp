#include "engine/live/tolerance.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {

Tolerance Tolerance::parse(const std::string& text) {
  const auto refusal = [&] {
    return Error(fmt::format(
        "the tolerance must be off, a number from 0, or any of abs A, rel R and ulp N, not '{}'", text));
  };
  const auto number = [&](const std::string& word) {
    if (const std::optional<double> value = parse_amount(word)) return *value;
    throw refusal();
  };
  std::string spaced = text;
  std::ranges::replace_if(
      spaced, [](char letter) { return letter == '=' || letter == ','; }, ' ');
  const std::vector<std::string> words = split_words(spaced);
  if (text == "off") return {};
  if (words.size() == 1) return {.absolute = number(words[0]), .relative = number(words[0])};
  if (words.empty() || words.size() % 2 != 0) throw refusal();
  Tolerance tolerance;
  for (size_t i = 0; i < words.size(); i += 2) {
    double* const bound = words[i] == "abs"   ? &tolerance.absolute
                          : words[i] == "rel" ? &tolerance.relative
                          : words[i] == "ulp" ? &tolerance.ulp
                                              : nullptr;
    if (bound == nullptr) throw refusal();
    *bound = number(words[i + 1]);
  }
  return tolerance;
}

std::string Tolerance::describe() const {
  if (absolute == relative && ulp == 0) return absolute == 0 ? "off" : fmt::format("{:g}", absolute);
  std::vector<std::string> parts;
  for (const auto& [name, bound] : {std::pair{"abs", absolute}, {"rel", relative}, {"ulp", ulp}}) {
    if (bound != 0) parts.push_back(fmt::format("{} {:g}", name, bound));
  }
  return fmt::format("{}", fmt::join(parts, " "));
}

}  // namespace pkdb
