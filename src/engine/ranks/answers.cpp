#include "engine/ranks/answers.hpp"

#include <algorithm>

#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {

std::string merge_answers(const Answers& answers) {
  std::map<std::string_view, std::vector<uint64_t>> ranks_by_text;
  for (const auto& [rank, text] : answers) ranks_by_text[text].push_back(rank);
  std::string merged;
  for (const auto& [rank, text] : answers) {
    const std::vector<uint64_t>& ranks = ranks_by_text[text];
    const size_t start = text.find_first_not_of('\n');
    if (rank != ranks[0] || start == std::string::npos) continue;
    merged +=
        fmt::format("[{}] {}{}", number_ranges(ranks), text.substr(start), text.ends_with('\n') ? "" : "\n");
  }
  return merged;
}

std::vector<uint64_t> parse_ranks(const std::string& text, const std::vector<uint64_t>& known,
                                  std::string_view noun) {
  const char* const plural = noun.ends_with('s') ? "es" : "s";
  std::set<uint64_t> named;
  for (const std::string& part : split(text, ',')) {
    const size_t dash = part.find('-');
    const int64_t first = parse_integer(part.substr(0, dash)).value_or(-1);
    const int64_t last = parse_integer(part.substr(dash + 1)).value_or(-1);
    if (first < 0 || last < first) fail("'{}' is not a {}, or a list of them such as 0-2,5", text, noun);
    for (auto rank = static_cast<uint64_t>(first); rank <= static_cast<uint64_t>(last); ++rank) {
      if (!std::binary_search(known.begin(), known.end(), rank))
        fail("There is no {0} {1}; the {0}{2} are {3}", noun, rank, plural, number_ranges(known));
      named.insert(rank);
    }
  }
  if (named.empty()) fail("Give a {}; they are {}", noun, number_ranges(known));
  return {named.begin(), named.end()};
}

void AnswerConsole::show_answers() {
  if (!answers_.empty()) front_end_.write(merge_answers(std::exchange(answers_, {})));
}

void AnswerConsole::write(std::string_view text) {
  if (speaker_) {
    answers_[*speaker_] += text;
  } else {
    front_end_.write(text);
  }
}

void AnswerConsole::notice(std::string_view text) {
  if (!is_repeat(text)) front_end_.notice(text);
}

void AnswerConsole::progress(const std::optional<std::string>& text) {
  if (!text || !is_repeat(*text)) front_end_.progress(text);
}

std::optional<std::string> AnswerConsole::read_line(const std::string& prompt) {
  remarks_.clear();
  return front_end_.read_line(prompt);
}

}  // namespace pkdb
