// A debugging run: its targets, and the lines that drive them, whichever front end they come from.
#pragma once

#include <deque>

#include "engine/past/captures.hpp"
#include "engine/targets.hpp"
#include "support/exit_status.hpp"
#include "support/job_signals.hpp"

namespace pkdb {

// An expression that is shown at a function's kernel stops whenever its value has changed.
struct Display {
  std::string expression;
  std::string last_value;
};

class Session {
 public:
  Session(Console& console, Installation installation, Program program);

  SharedState& shared() { return shared_; }
  AnswerConsole& console() { return console_; }
  Targets& targets() { return *targets_; }
  // The current one.
  Target& target() { return targets_->current(); }
  // Throws Error at the host prompt.
  KernelStop& kernel_stop();

  // Lines to run before any that are typed: rc files and -c.
  void enqueue(std::string line) { pending_.push_back({std::move(line)}); }
  // Reads and runs commands until the program has ended. Returns the exit status.
  int run();
  // Runs the line that `next_line` has given. Errors are printed.
  void execute(const std::string& line);
  // The next queued line, else the next typed one. None at the end of input.
  std::optional<std::string> next_line(const std::string& prompt);

  void restart(std::optional<std::vector<std::string>> arguments);
  // At a fault: debugs a copy of the launch under the bounds check, while the program waits as it is.
  void replay_aside();

  // What commands keep between calls.
  std::map<std::string, std::string> aliases;
  std::map<std::string, std::vector<Display>> displays;  // by file and function
  std::string last_command;
  int next_line_to_list = 0;  // 0: round the current line

 private:
  static constexpr uint64_t kNever = UINT64_MAX;

  struct Pending {
    std::string text;
    bool is_output = false;  // a stop's location, which follows its breakpoint's commands
    // Ctrl-C cancels the rest of an alias, which may name itself and so never end.
    uint64_t most_interrupts = kNever;
  };

  // What is put back when the replay ends.
  struct Aside {
    Replay replay;
    std::unique_ptr<Targets> targets;
    CheckSettings checks;
    Coverage coverage;
  };

  bool return_from_replay();
  void announce(StopNews news);
  void announce_stops();
  void announce_ranks();
  void prompt_once();
  std::string prompt_text();

  Installation installation_;
  AnswerConsole console_;
  SharedState shared_;
  std::unique_ptr<Aside> aside_;
  std::unique_ptr<Targets> targets_;
  std::optional<JobSignals> job_signals_;
  std::deque<Pending> pending_;
  uint64_t most_interrupts_ = kNever;  // of the line that `next_line` gave last
  std::optional<int> verdict_;         // the exit status, where it is not the program's
};

}  // namespace pkdb
