// The processes of one target, the program and its supervisor, and the one socket that reaches both.
#pragma once

#include <deque>

#include "engine/program.hpp"
#include "engine/program_process.hpp"
#include "protocol/supervisor.hpp"

namespace pkdb {

// A rank that has proved itself, and waits to be started.
struct JoinedRank {
  uint64_t number = 0;
  std::string host;
  Link starter;
  Link supervisor;
};

// A descendant of the program or of a rank, whose supervisor has proved itself.
struct JoinedChild {
  uint64_t number = 0;  // They follow the ranks'.
  uint64_t family = 0;  // the rank that it descends from
  pid_t pid = 0;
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
  explicit TargetLink(JoinedChild child);
  // Starts only a supervisor, which admits the guest.
  TargetLink(const Installation& installation, const Program::Guest& guest);
  // Starts only a supervisor, which leaves the process running when it goes.
  TargetLink(const Installation& installation, Outsider process);
  // Starts nothing: whoever holds the other end stands for the supervisor.
  explicit TargetLink(Link link) : link_(std::move(link)) {}
  // Leaves neither behind, unless the process is a guest.
  ~TargetLink();

  ProgramProcess& program() { return program_; }
  // Or a child's number.
  uint64_t rank() const { return rank_; }
  bool is_child() const { return family_.has_value(); }
  bool has_started_engine() const { return program_.is_guest() && !is_child(); }
  // The rank that it is, or descends from.
  uint64_t family() const { return family_.value_or(rank_); }
  // Empty unless it is a rank.
  const std::string& host() const { return host_; }
  // Closes a rank's or a child's links. Its supervisor cleans up, and a rank's starter then ends.
  void hang_up();

  // Asks the supervisor. Throws Error if it refuses.
  template <class Request>
  typename Request::Reply request(const Request& message) {
    return answer_in(exchange(message)).template get<typename Request::Reply>();
  }
  // The same of the agent, which must be waiting at its prompt.
  template <class Question>
  typename Question::Reply ask_agent(const Question& question) {
    return answer_in(exchange_with_agent(question)).template get<typename Question::Reply>();
  }
  void tell_agent(Json message) { link_.send(supervisor::Relayed{std::move(message)}); }
  // Lets the agent go on from an `awaited` event. Unlike other replies, it carries no orders.
  void acknowledge() { tell_agent(as_reply(Done{})); }

  // Whether the news of the agent's end has come, and waits among the events.
  bool has_lost_agent() const;
  // Lets the parked kernel go on.
  void go_on() { request(supervisor::GoOn{}); }
  // Newest first.
  std::vector<launches::RecordedLaunch> recent_launches(size_t most) {
    return request(supervisor::ReadRing{most}).launches;
  }
  // The CPU launch that has not returned: this thread's, or else the newest.
  std::optional<launches::RecordedLaunch> running_launch(int64_t thread = 0);

  // Never waits. Once the program or the supervisor has gone, and all that they said is delivered, it is
  // AgentGone.
  std::optional<supervisor::Event> next_event();
  bool has_events();
  // Takes these out of the events that have come.
  std::vector<agent::Inventory> take_inventories();
  // Those to wait on while it has none.
  void add_fds(std::vector<int>& fds) const { fds.insert(fds.end(), {link_.fd(), program_.fd()}); }

  std::string read(MemorySpace space, uint64_t address, size_t size);
  void write(MemorySpace space, uint64_t address, std::string_view bytes);

 private:
  void watch_guest(pid_t pid);
  Json receive();
  Json exchange(const Json& request);
  Json exchange_with_agent(const Json& question);

  Process supervisor_;
  ProgramProcess program_;
  uint64_t rank_ = 0;
  std::optional<uint64_t> family_;
  std::string host_;
  Link link_;
  std::deque<Json> events_;  // They are decoded late, so that a bad one cannot break into a request.
};

}  // namespace pkdb
