// The console of a run, which can keep what several ranks say apart and then show equal answers once.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "engine/console.hpp"

namespace pkdb {

using Answers = std::map<uint64_t, std::string>;  // by rank

// "[0-2,5] TEXT" for each different text, lowest rank first. Empty ones are left out.
std::string merge_answers(const Answers& answers);

// The ranks that "0-2,5" names, in order. Throws Error unless each is one of `known`.
std::vector<uint64_t> parse_ranks(const std::string& text, const std::vector<uint64_t>& known,
                                  std::string_view noun = "rank");

class AnswerConsole : public Console {
 public:
  explicit AnswerConsole(Console& front_end) : front_end_(front_end) {}

  // While one of these lives, what is written is the rank's answer; with no rank it is shown at once.
  class Speaker {
   public:
    Speaker(AnswerConsole& console, std::optional<uint64_t> rank)
        : console_(console), outer_(std::exchange(console.speaker_, rank)) {}
    Speaker(const Speaker&) = delete;
    Speaker& operator=(const Speaker&) = delete;
    ~Speaker() { console_.speaker_ = outer_; }

   private:
    AnswerConsole& console_;
    std::optional<uint64_t> outer_;
  };

  bool has_speaker() const { return speaker_.has_value(); }
  void show_answers();

  void write(std::string_view text) override;
  void notice(std::string_view text) override;
  void progress(const std::optional<std::string>& text) override;
  std::optional<std::string> read_line(const std::string& prompt) override;
  std::string highlight(const std::string& source_line) override { return front_end_.highlight(source_line); }

  // Several ranks give the same notices, and one of each is enough between two prompts.
  bool drops_repeats = false;

 private:
  bool is_repeat(std::string_view remark) { return drops_repeats && !remarks_.emplace(remark).second; }

  Console& front_end_;
  std::optional<uint64_t> speaker_;
  Answers answers_;
  std::set<std::string> remarks_;
};

}  // namespace pkdb
