// The one table of host and kernel breakpoints. Its messages are pdb's.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/checks/watched.hpp"
#include "protocol/orders.hpp"

namespace pkdb {

struct Breakpoint {
  int id = 0;
  std::string file;
  int line = 0;
  std::string function;   // for `break NAME`
  std::string file_text;  // of a kernel's: what `line` counts in, so that `reload` can move it
  bool in_kernel = false;
  bool in_tracer = false;  // `break -trace`: it stops Python, as a framework traces the kernel
  bool temporary = false;
  bool enabled = true;
  std::string condition;
  int64_t ignore = 0;
  int64_t hits = 0;
  std::vector<std::string> commands;
  bool silent = false;
  std::string known_to_be_slow;      // the condition that the user has been warned of
  std::string known_to_be_bypassed;  // why, as the user has been told, its statement has no probe
  std::vector<uint64_t> ranks;       // empty: all
  std::optional<Watched> watched;    // makes it a watchpoint, which has no file or line

  bool applies_to(uint64_t rank) const;
  // "breakpoint 1 at /home/me/yax.py:16"
  std::string title() const;
  // Its entry in the list.
  std::string describe() const;
  // Counts a hit. False if it is to be ignored.
  bool count_hit();
};

inline std::string condition_failure(int id, const std::string& error) {
  return "The condition of breakpoint " + std::to_string(id) + " failed: " + error;
}

class Breakpoints {
 public:
  Breakpoint& add(Breakpoint breakpoint);
  void remove(int id);
  // Null if it has been deleted.
  Breakpoint* find(int id);
  // The breakpoint whose number the user typed. Throws Error if there is none.
  Breakpoint& numbered(const std::string& text);
  std::map<int, Breakpoint>& all() { return table_; }

  int last_id() const { return last_id_; }
  std::vector<orders::Breakpoint> for_agent(uint64_t rank) const;

 private:
  std::map<int, Breakpoint> table_;
  int last_id_ = 0;
};

}  // namespace pkdb
