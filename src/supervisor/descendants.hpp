// Finds, from outside, a descendant of the program that could run kernels without pkdb's knowing.
//
// How a child was started does not matter here. One that pkdb has reached will come to the door (door.hpp)
// before its first launch, and shows it by a mapping (python/pkdb/children/mark.py) that it makes before it
// imports any kernel framework. So a process that has a framework's library and no such mapping is out of
// reach, as is one that could not use the door. Tools that load no framework are never reported, nor is what
// pkdb itself starts. Another user's mappings cannot be read: any Python of theirs is reported.
#pragma once

#include <sys/types.h>

#include <map>

#include "support/fd.hpp"

namespace pkdb {

class Descendants {
 public:
  // The door's name is in the environment of children, by which one is known even if its parent has gone.
  Descendants(pid_t program, std::string door) : program_(program), door_(std::move(door)) {}

  Clock::time_point next_look() const { return next_look_; }
  // The command of one that is out of reach.
  std::optional<std::string> look();
  // The command of one, reached or not, that was there at the last look and could launch a kernel now.
  std::optional<std::string> one_with_framework() const;

 private:
  struct Known {
    bool is_ours = false;
    uint64_t looks = 0;
    bool is_accounted = false;  // It has been reached, or is pkdb's own.
    std::string state;          // as it was when its mappings were last read
  };

  void list_processes();
  bool is_ours(pid_t pid) const;

  pid_t program_;
  std::string door_;
  std::map<pid_t, Known> processes_;  // all of the machine's
  std::string newest_pid_;
  bool was_changing_ = true;
  Clock::time_point next_look_;
};

}  // namespace pkdb
