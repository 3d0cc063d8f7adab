// Finds, from outside, a descendant of the program that could run kernels without pkdb's knowing.
//
// How a child was started does not matter here. One that pkdb has reached counts its own launches, and shows
// it by a mapping (python/pkdb/children/tally.py) that it makes before it imports any kernel framework. So a
// process that has a framework's library and no such mapping is out of reach. Tools that load no framework
// are never reported, nor is what pkdb itself starts. Another user's mappings cannot be read: any Python of
// theirs is reported.
#pragma once

#include <sys/types.h>

#include <map>

#include "support/fd.hpp"

namespace pkdb {

class Descendants {
 public:
  // `tally` is in the environment of children, by which one is known even if its parent has gone.
  Descendants(pid_t program, std::string tally) : program_(program), tally_(std::move(tally)) {}

  Clock::time_point next_look() const { return next_look_; }
  // The command of one that is out of reach.
  std::optional<std::string> look();

 private:
  struct Known {
    bool is_ours = false;
    uint64_t looks = 0;
    bool is_accounted = false;  // It counts its launches, or is pkdb's own.
    std::string state;          // as it was when its mappings were last read
  };

  void list_processes();
  bool is_ours(pid_t pid) const;

  pid_t program_;
  std::string tally_;
  std::map<pid_t, Known> processes_;  // all of the machine's
  std::string newest_pid_;
  bool was_changing_ = true;
  Clock::time_point next_look_;
};

}  // namespace pkdb
