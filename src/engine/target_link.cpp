#include "engine/target_link.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "engine/interrupts.hpp"
#include "support/error.hpp"
#include "support/launch_ring.hpp"
#include "support/text.hpp"

namespace pkdb {

TargetLink::TargetLink(const Installation& installation, bool observed) {
  auto [ours, supervisors] = socket_pair();
  auto [to_agent, agents] = socket_pair();
  const Fd ring(memfd_create("pkdb-launches", MFD_CLOEXEC));
  if (!ring || ftruncate(ring.get(), kLaunchRingBytes) != 0) fail_errno("cannot make the launch ring");
  const auto number = [](const Fd& fd) { return std::to_string(fd.get()); };

  // The two are siblings: the program names the supervisor as its tracer, and that admits all its
  // descendants.
  supervisor_ = Process(Spawn{.arguments = {installation.package_folder + "/pkdb-supervisor",
                                            number(supervisors), number(to_agent), number(ring)},
                              .inherit = {supervisors.get(), to_agent.get(), ring.get()},
                              .own_session = true});
  std::vector<std::string> command = installation.program_command();
  command.insert(command.end(), {number(agents), number(ring), std::to_string(supervisor_.pid())});
  Spawn spawn{.arguments = std::move(command), .inherit = {agents.get(), ring.get()}};
  auto [to_observer, observers] = observed ? socket_pair() : std::pair<Fd, Fd>();
  if (observed) {
    spawn.arguments.push_back(number(observers));
    spawn.inherit.push_back(observers.get());
  }
  program_ = ProgramProcess(Process(spawn), Link(std::move(to_observer)));
  link_ = Link(std::move(ours));
  supervisors.close();
  request({{"type", "watch"}, {"pid", program_.pid()}, {"ours_to_end", true}});
}

TargetLink::TargetLink(const Installation& installation, JoinedRank rank)
    : program_(std::move(rank.starter), installation.program_command()),
      rank_(rank.number),
      host_(std::move(rank.host)),
      link_(std::move(rank.supervisor)) {
  request({{"type", "watch"}, {"pid", program_.pid()}, {"ours_to_end", true}});
}

void TargetLink::hang_up() {
  link_.close();
  program_.release();
}

TargetLink::TargetLink(const Installation& installation, Outsider process) {
  auto [ours, supervisors] = socket_pair();
  supervisor_ = Process(Spawn{
      .arguments = {installation.package_folder + "/pkdb-supervisor", std::to_string(supervisors.get())},
      .inherit = {supervisors.get()},
      .own_session = true});
  link_ = Link(std::move(ours));
  supervisors.close();
  if (process.pid != 0) request({{"type", "watch"}, {"pid", process.pid}, {"ours_to_end", false}});
}

TargetLink::~TargetLink() {
  program_.signal(SIGKILL);
  link_.close();
  // The supervisor first: a traced process cannot be reaped until its debugger has gone.
  supervisor_.wait(after(std::chrono::seconds(10)));
  supervisor_.end();
}

Json TargetLink::receive() {
  while (true) {
    if (std::optional<Json> message = link_.poll()) return std::move(*message);
    if (!link_.open()) fail("pkdb's supervisor process has died, so the program can no longer be debugged");
    wait_readable({link_.fd()}, std::nullopt);
  }
}

Json TargetLink::request(const Json& message) {
  link_.send(message);
  Json reply = receive();
  for (; reply["type"] != "reply"; reply = receive()) events_.push_back(std::move(reply));
  if (reply.contains("error")) throw Error(reply["error"].get<std::string>());
  return reply;
}

bool TargetLink::freeze() {
  return request({{"type", "freeze"}}).at("is_parked");
}

std::optional<Json> TargetLink::running_launch(int64_t thread) {
  // Other threads may have launched since the one that is stuck.
  constexpr int kLaunchesToSearch = 16;
  const Json launches = request({{"type", "launches"}, {"most", kLaunchesToSearch}}).at("launches");
  std::optional<Json> newest;
  for (const Json& launch : launches) {
    if (!launch.at("running") || launch.at("device") != "cpu") continue;
    if (launch["thread"] == thread) return launch;
    if (!newest) newest = launch;
  }
  return newest;
}

void TargetLink::tell_agent(Json message) {
  link_.send({{"type", "agent"}, {"message", std::move(message)}});
}

Json TargetLink::ask_agent(Json message) {
  tell_agent(std::move(message));
  while (true) {
    Json event = receive();
    if (event["type"] == "agent" && event["message"]["type"] == "reply") return event["message"];
    // The event is handled only after the answer, which must therefore not wait for it.
    if (event["type"] == "agent" && event["message"].erase("awaited") != 0) acknowledge();
    events_.push_back(event);
    if (event["type"] == "agent_gone") fail("The program has ended");
  }
}

bool TargetLink::has_lost_agent() const {
  return std::ranges::any_of(events_, [](const Json& event) { return event.at("type") == "agent_gone"; });
}

bool TargetLink::has_events() {
  while (events_.empty()) {
    if (std::optional<Json> message = link_.poll()) {
      // Waiting for a rank that has outlived its agent would hold up the others.
      if (host_.empty() || (*message)["type"] != "agent_gone") events_.push_back(std::move(*message));
    } else if (!link_.open()) {
      // A rank and its supervisor end together, when the launcher ends the job for one.
      events_.push_back({{"type", "agent_gone"}});
      if (host_.empty()) events_.back()["supervisor_died"] = true;
    } else if (program_.take_end()) {
      // A child of the program may keep the agent's link open. A round trip collects what is on its way.
      try {
        request({{"type", "launches"}, {"most", 0}});
      } catch (const Error&) {
        continue;  // The supervisor has gone too, which the next turn reports.
      }
      events_.push_back({{"type", "agent_gone"}});
    } else {
      return false;
    }
  }
  return true;
}

std::optional<Json> TargetLink::next_event(const Deadline& deadline) {
  while (!has_events()) {
    if (passed(deadline) || wait_readable({interrupts::fd()}, Clock::now())) return std::nullopt;
    wait_readable({link_.fd(), program_.fd(), interrupts::fd()}, deadline);
  }
  Json event = std::move(events_.front());
  events_.pop_front();
  if (event["type"] == "agent") return std::move(event["message"]);
  return event;
}

std::string TargetLink::read(const std::string& space, uint64_t address, size_t size) {
  const Json ranges = Json::array({Json::array({address, size})});
  return from_hex(
      request({{"type", "read"}, {"space", space}, {"ranges", ranges}}).at("bytes").get<std::string>());
}

void TargetLink::write(const std::string& space, uint64_t address, std::string_view bytes) {
  request({{"type", "write"}, {"space", space}, {"address", address}, {"bytes", to_hex(bytes)}});
}

}  // namespace pkdb
