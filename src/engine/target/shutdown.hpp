// The end of a program that the user has quit, or that cannot go on after a GPU fault.
//
// The program is asked to unwind, and then gets all the time that its clean-up takes. If Python does not come
// to hear of it, because a kernel or a collective does not return, the program is rescued
// (src/python/rescue.cpp): its exit handlers run and its files are flushed, but it does not unwind. It is
// killed only after one or the other. No wait is endless unless someone is there to press Ctrl-C.
#pragma once

#include "engine/console.hpp"
#include "engine/target_link.hpp"

namespace pkdb {

class Shutdown {
 public:
  // What stands between the program and its unwinding.
  enum class Obstacle {
    kNone,
    kCall,    // it may be in any native call
    kKernel,  // one that is expected to end
    kHang,    // or a GPU fault: Python is unlikely to run again, and may block if it does
    kFault,   // on a CPU: that thread never returns
  };

  // The caller asks the agent. `status` is pkdb's for the program. With none, the program has come to its end
  // by itself, and keeps its own status and its own time.
  Shutdown(TargetLink& link, Console& console, Obstacle obstacle, std::optional<int> status);

  const std::optional<int>& status() const { return status_; }
  bool is_cleaning_up() const { return stage_ < Stage::kExiting; }
  bool was_rescued() const { return was_rescued_; }

  // For a notebook, whose process is worth more than an end to its kernel.
  void never_rescue() { can_be_rescued_ = false; }
  void note_unwinding();
  void note_cleaned_up();
  // A kernel has faulted since the program was asked.
  void note_fault(bool on_gpu);
  // Ranks leave together, in MPI_Finalize for one. And a clean-up may wait for a rank that will never answer.
  void note_peers(bool are_cleaning_up, bool one_is_lost);
  // Ctrl-C: each cuts short one more step.
  void hurry(bool program_has_signal);

  Deadline next_deadline() const;
  // Does what is due. Returns whether the program is now to be killed.
  bool is_over();

 private:
  enum class Stage { kAsked, kUnwinding, kRescuing, kExiting, kOver };

  void enter(Stage stage);
  Deadline end_of_stage() const;
  void rescue();

  TargetLink& link_;
  Console& console_;
  Obstacle obstacle_;
  std::optional<int> status_;
  Stage stage_ = Stage::kAsked;
  Clock::time_point stage_began_ = Clock::now();
  bool is_attended_;
  Deadline explain_at_;
  bool can_be_rescued_ = true;
  bool was_rescued_ = false;
  bool was_interrupted_ = false;
  bool peers_are_cleaning_up_ = false;
  bool peer_is_lost_ = false;
};

}  // namespace pkdb
