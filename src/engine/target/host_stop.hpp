// The program's stops in host code, which the agent's pdb makes.
//
// The agent tests a breakpoint's condition, but the table is the engine's, since kernels and other ranks
// share it. So the agent asks before it stops, and what the hits have to say is kept until the stop comes.
// A stop lasts through any number of prompts and commands, until the agent says that the program runs.
#pragma once

#include "engine/target/stop_news.hpp"
#include "protocol/agent.hpp"

namespace pkdb {

using agent::StopReason;

class HostStop {
 public:
  HostStop(Breakpoints& breakpoints, uint64_t rank) : breakpoints_(breakpoints), rank_(rank) {}

  // Returns whether the program is to stop.
  bool count(const agent::Hit& hit);
  // Likewise. `text` is what the stop is to say, if there is to be one.
  bool expect_finding(std::optional<std::string> text);
  StopNews begin(const agent::Stopped& stopped);
  void note_prompt(const agent::Prompt& prompt) { prompt_ = prompt; }
  void leave();

  // None between stops.
  std::optional<StopReason> reason() const { return reason_; }
  // Whole lines, the headline first. Empty unless a failed check is the reason.
  const std::string& finding() const { return finding_; }
  // The latest.
  const agent::Prompt& prompt() const { return prompt_; }
  // The program has passed its first line, and is at no host stop.
  bool is_under_way() const { return has_started_ && !reason_; }
  bool is_past_the_end() const {
    return has_left_the_last_ || reason_ == StopReason::kEnd || reason_ == StopReason::kException;
  }
  bool has_left_the_last() const { return has_left_the_last_; }

 private:
  Breakpoints& breakpoints_;
  uint64_t rank_;
  StopNews hits_;
  std::string finding_;
  std::optional<StopReason> reason_;
  agent::Prompt prompt_{.text = "(pkdb) "};
  bool has_started_ = false;
  bool has_left_the_last_ = false;
};

}  // namespace pkdb
