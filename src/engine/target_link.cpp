#include "engine/target_link.hpp"

#include <algorithm>
#include <csignal>

#include "ring/launch_ring.hpp"
#include "support/error.hpp"

namespace pkdb {

TargetLink::TargetLink(const Installation& installation, bool observed) {
  auto [ours, supervisors] = socket_pair();
  auto [to_agent, agents] = socket_pair();
  const Fd ring = make_launch_ring();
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
  request(supervisor::Watch{.pid = program_.pid(), .ours_to_end = true});
}

TargetLink::TargetLink(const Installation& installation, JoinedRank rank)
    : program_(std::move(rank.starter), installation.program_command()),
      rank_(rank.number),
      host_(std::move(rank.host)),
      link_(std::move(rank.supervisor)) {
  request(supervisor::Watch{.pid = program_.pid(), .ours_to_end = true});
}

TargetLink::TargetLink(JoinedChild child)
    : rank_(child.number), family_(child.family), link_(std::move(child.supervisor)) {
  watch_guest(child.pid);
}

TargetLink::TargetLink(const Installation& installation, const Program::Guest& guest) {
  auto [ours, supervisors] = socket_pair();
  const Fd to_agent(guest.link);
  supervisor_ =
      Process(Spawn{.arguments = {installation.package_folder + "/pkdb-supervisor", "guest",
                                  std::to_string(supervisors.get()), std::to_string(to_agent.get())},
                    .inherit = {supervisors.get(), to_agent.get()},
                    .own_session = true});
  link_ = Link(std::move(ours));
  supervisors.close();
  watch_guest(guest.pid);
}

void TargetLink::watch_guest(pid_t pid) {
  program_ = ProgramProcess(pid, [this](int number) {
    try {
      request(supervisor::Signal{number});
    } catch (const Error&) {
      return;  // The supervisor has gone, which is news of its own.
    }
  });
  request(supervisor::Watch{.pid = pid});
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
  if (process.pid != 0) request(supervisor::Watch{.pid = process.pid});
}

TargetLink::~TargetLink() {
  if (!program_.is_guest()) program_.signal(SIGKILL);
  link_.close();
  // The supervisor first: a traced process cannot be reaped until its debugger has gone.
  supervisor_.wait(after(std::chrono::seconds(10)));
  supervisor_.end();
}

Json TargetLink::receive() {
  std::optional<Json> message = link_.receive();
  if (!message) fail("pkdb's supervisor process has died, so the program can no longer be debugged");
  return std::move(*message);
}

Json TargetLink::exchange(const Json& request) {
  link_.send(request);
  Json reply = receive();
  for (; !is_reply(reply); reply = receive()) events_.push_back(std::move(reply));
  return reply;
}

Json TargetLink::exchange_with_agent(const Json& question) {
  tell_agent(question);
  while (!has_lost_agent()) {
    Json event = receive();
    if (supervisor::Relayed::matches(event)) event = event.get<supervisor::Relayed>().message;
    if (is_reply(event)) return event;
    if (agent::Output::matches(event)) {
      // The event is handled only after the answer, which must therefore not wait for it.
      auto output = event.get<agent::Output>();
      if (std::exchange(output.awaited, std::nullopt)) acknowledge();
      event = output;
    }
    events_.push_back(std::move(event));
  }
  fail("The program has ended");
}

std::optional<launches::RecordedLaunch> TargetLink::running_launch(int64_t thread) {
  // Other threads may have launched since the one that is stuck.
  constexpr int kLaunchesToSearch = 16;
  std::optional<launches::RecordedLaunch> newest;
  for (const launches::RecordedLaunch& launch : recent_launches(kLaunchesToSearch)) {
    if (!launch.running || launch.device != Device::kCpu) continue;
    if (launch.thread == thread) return launch;
    if (!newest) newest = launch;
  }
  return newest;
}

bool TargetLink::has_lost_agent() const {
  return std::ranges::any_of(events_, supervisor::AgentGone::matches);
}

bool TargetLink::has_events() {
  while (events_.empty()) {
    if (std::optional<Json> message = link_.poll()) {
      // Waiting for a rank that has outlived its agent would hold up the others.
      if (host_.empty() || !supervisor::AgentGone::matches(*message)) events_.push_back(std::move(*message));
    } else if (!link_.open()) {
      // A rank and its supervisor end together, when the launcher ends the job for one.
      events_.emplace_back(supervisor::AgentGone{.supervisor_died = host_.empty()});
    } else if (program_.take_end()) {
      // A child of the program may keep the agent's link open. A round trip collects what is on its way.
      try {
        recent_launches(0);
      } catch (const Error&) {
        continue;  // The supervisor has gone too, which the next turn reports.
      }
      events_.emplace_back(supervisor::AgentGone{});
    } else {
      return false;
    }
  }
  return true;
}

std::optional<supervisor::Event> TargetLink::next_event() {
  if (!has_events()) return std::nullopt;
  Json event = std::move(events_.front());
  events_.pop_front();
  if (supervisor::Relayed::matches(event)) event = event.get<supervisor::Relayed>().message;
  return event.get<supervisor::Event>();
}

std::vector<agent::Inventory> TargetLink::take_inventories() {
  std::vector<agent::Inventory> taken;
  std::erase_if(events_, [&](const Json& event) {
    const Json message =
        supervisor::Relayed::matches(event) ? event.get<supervisor::Relayed>().message : event;
    if (!agent::Inventory::matches(message)) return false;
    taken.push_back(message.get<agent::Inventory>());
    return true;
  });
  return taken;
}

std::string TargetLink::read(MemorySpace space, uint64_t address, size_t size) {
  return request(Read{space, {{address, size}}}).bytes.data;
}

void TargetLink::write(MemorySpace space, uint64_t address, std::string_view bytes) {
  request(Write{space, address, {std::string(bytes)}});
}

}  // namespace pkdb
