// The processes of one target, the program and its supervisor, and the one socket that reaches both.
#pragma once

#include <deque>

#include "engine/program.hpp"
#include "engine/program_process.hpp"

namespace pkdb {

// A rank that has proved itself, and waits to be started.
struct JoinedRank {
  uint64_t number = 0;
  std::string host;
  Link starter;
  Link supervisor;
};

// A process that pkdb did not start; 0 for a core dump.
struct Outsider {
  pid_t pid = 0;
};

class TargetLink {
 public:
  // Starts the two processes. The agent then says hello.
  TargetLink(const Installation& installation, bool observed);
  TargetLink(const Installation& installation, JoinedRank rank);
  // Starts only a supervisor, which leaves the process running when it goes.
  TargetLink(const Installation& installation, Outsider process);
  // Leaves neither behind.
  ~TargetLink();

  ProgramProcess& program() { return program_; }
  uint64_t rank() const { return rank_; }
  // Empty unless it is a rank.
  const std::string& host() const { return host_; }
  // Closes a rank's links. Its supervisor cleans up, and its starter then ends.
  void hang_up();

  // Asks the supervisor. Throws Error if it refuses.
  Json request(const Json& message);
  // Whether the news of the agent's end has come, and waits among the events.
  bool has_lost_agent() const;
  // Has the native debugger stop the program. Returns whether a kernel has parked by then.
  bool freeze();
  // Lets the parked kernel go on.
  void go_on() { request({{"type", "go_on"}}); }
  // The CPU launch that has not returned: this thread's, or else the newest.
  std::optional<Json> running_launch(int64_t thread = 0);
  void tell_agent(Json message);
  // Lets the agent go on from an `awaited` event. Unlike other replies, it carries no orders.
  void acknowledge() { tell_agent({{"type", "reply"}}); }
  // Asks the agent, which must be waiting at its prompt. The reply may hold `error`.
  Json ask_agent(Json message);

  // The supervisor's next event or, unwrapped, the agent's next message. None at the deadline, or on Ctrl-C.
  // Once the program or the supervisor has gone, and all that they said is delivered, it is `agent_gone`.
  std::optional<Json> next_event(const Deadline& deadline);
  // Never waits.
  bool has_events();
  // Those to wait on while it has none.
  void add_fds(std::vector<int>& fds) const { fds.insert(fds.end(), {link_.fd(), program_.fd()}); }

  std::string read(const std::string& space, uint64_t address, size_t size);
  void write(const std::string& space, uint64_t address, std::string_view bytes);

 private:
  Json receive();

  Process supervisor_;
  ProgramProcess program_;
  uint64_t rank_ = 0;
  std::string host_;
  Link link_;
  std::deque<Json> events_;
};

}  // namespace pkdb
