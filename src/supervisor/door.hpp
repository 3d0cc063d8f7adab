// The door: where the program's descendants ask to be debugged, at their first launch.
//
// It is an abstract Unix socket, so it leaves nothing behind and no child needs to inherit anything. Its name
// is public. A caller must be the same user, and must show the token that it has from its parent. It then
// gets a supervisor of its own, which joins the engine as a rank's does. That supervisor is started here and
// not by the child, whose waits, signals and descriptors so stay as they are.
#pragma once

#include <list>

#include "protocol/ranks.hpp"
#include "support/link.hpp"
#include "support/process.hpp"

namespace pkdb {

class Door {
 public:
  // `family` is the rank whose descendants these are.
  Door(ranks::Contact engine, uint64_t family) : engine_(std::move(engine)), family_(family) {}
  Door(const Door&) = delete;
  Door& operator=(const Door&) = delete;
  // Gives the children's supervisors a moment to clean up.
  ~Door();

  void open(const std::string& name, std::string token);
  void close();
  const std::string& name() const { return name_; }
  void add_fds(std::vector<int>& fds) const;
  // Never waits for a caller.
  void attend();
  // Whether a child may have launched kernels after it was refused, since the last call.
  bool take_refusal() { return std::exchange(has_refused_, false); }

 private:
  // Returns whether the caller is done with.
  bool hear(Link& caller);
  void start_supervisor(const Link& caller, pid_t pid);

  ranks::Contact engine_;
  uint64_t family_;
  std::string name_;
  std::string token_;
  Fd listener_;
  std::list<Link> callers_;
  std::list<Process> supervisors_;
  bool has_refused_ = false;
};

// The whole life of a supervisor that the door has started.
int serve_child(Fd agent);
// The same for a guest whose links both exist.
int serve_guest(Link engine, Link agent);

}  // namespace pkdb
