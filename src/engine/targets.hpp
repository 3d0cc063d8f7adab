// The targets of a run: one program, or the ranks of a job, and their child processes that run kernels. All
// are served together, whichever is awaited.
//
// Ranks wait for each other, so one that has stopped may keep the rest from ever stopping. The prompt
// therefore returns `rank_wait` seconds after the first stop at the latest, not counting time spent
// compiling. A rank's death counts as a stop. So does Ctrl-C, which a rank that is blocked inside a
// collective cannot answer.
//
// A rank's end is kept from the launcher, which would end the job, for as long as another can be debugged.
//
// A child comes at its first launch and goes at its end, of which only its parent need hear. Its parent is
// most likely waiting for it, and other children for work, so a child's stop returns the prompt at once, and
// nobody's stop waits for a child. The run ends with the program: a child that outlives it is let go.
#pragma once

#include "engine/ranks/answers.hpp"
#include "engine/ranks/launcher.hpp"
#include "engine/target/target.hpp"

namespace pkdb {

class Targets {
 public:
  Targets(SharedState& shared, AnswerConsole& console, const Installation& installation, Program program);
  Targets(const Targets&) = delete;
  Targets& operator=(const Targets&) = delete;
  ~Targets();

  // Whether a launcher started them, however many they are.
  bool are_ranks() const { return launcher_ != nullptr; }
  // Whether it takes a number to say which is meant.
  bool are_several() const { return are_ranks() || all_.size() > 1; }
  // Lowest number first, and so children last. One that has ended is dropped in `advance`.
  const std::vector<std::unique_ptr<Target>>& all() const { return all_; }
  std::vector<uint64_t> numbers() const;
  // The same without the children.
  std::vector<uint64_t> rank_numbers() const;
  Target& rank(uint64_t number) const;
  // "rank" or "process"
  const char* noun_for(const Target& target) const;
  Target& current() const { return *current_; }
  void select(Target& target) { current_ = &target; }
  bool ended() const;

  // Handles what has happened, Ctrl-C and the job's signals included, without waiting.
  void advance();
  // Waits until there may be more to handle, or `other_fd` can be read.
  void sleep(const Deadline& deadline, int other_fd = -1) const;
  // Handles events until the user is to have the prompt.
  void wait();
  // Makes the next wait() one for this target too, though it was not set going just now.
  void await(Target& target) { awaited_.insert(&target); }
  // Whether the last one was.
  bool was_awaited(Target& target) const { return last_awaited_.contains(&target); }
  // Whether the last one began with it let go by `continue`, or saw it join.
  bool was_set_free(Target& target) const { return last_set_free_.contains(&target); }
  // Until the next wait() ends, the current rank's output is merged with the others'.
  void merge_all_output() { merges_all_ = true; }

  // Lets a target run on from wherever it stands.
  void resume(Target& target);
  void interrupt(bool programs_have_signal);
  void detach();
  // Returns once all have ended.
  void quit();
  // Once all have ended. A job's is its launcher's.
  int exit_status();

 private:
  void advance(Target& target);
  void pass_on_signals();
  void report_death(Target& target);
  void release_ended_ranks();
  bool is_awaiting() const;
  bool holds_up_the_rest() const;
  void sleep_on(const std::vector<Target*>& targets, std::vector<int> fds, Deadline deadline) const;

  // targets_children.cpp
  std::vector<Target*> children() const;
  void open_doors();
  void admit_children();
  void let_children_go(uint64_t family);
  void drop_ended_children();
  bool has_child_with_news() const;
  void quit_children();

  SharedState& shared_;
  AnswerConsole& console_;
  std::optional<Reception> reception_;
  std::unique_ptr<Launcher> launcher_;  // ends after its ranks
  std::vector<std::unique_ptr<Target>> all_;
  Target* current_ = nullptr;
  std::set<Target*> awaited_;
  std::set<Target*> last_awaited_;
  std::set<Target*> left_running_;  // at the last prompt
  std::set<Target*> set_free_;      // They run, and are not waited for.
  std::set<Target*> last_set_free_;
  uint64_t last_number_ = 0;
  Deadline interrupted_until_;
  bool merges_all_ = false;
  bool has_new_death_ = false;
  bool has_continued_ = false;       // since the last wait()
  bool children_must_wait_ = false;  // Their stops came before the step that is awaited.
  bool is_detached_ = false;
  bool is_quitting_ = false;
  bool quit_early_ = false;
  bool was_signalled_ = false;
  Deadline hold_ends_until_;
};

}  // namespace pkdb
