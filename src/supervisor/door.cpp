#include "supervisor/door.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <filesystem>

#include "protocol/guests.hpp"
#include "supervisor/starter.hpp"
#include "supervisor/supervisor.hpp"
#include "support/error.hpp"
#include "support/sockets.hpp"

namespace pkdb {
namespace {

constexpr size_t kMostSilentCallers = 512;

ucred peer_of(int socket) {
  ucred peer{.uid = static_cast<uid_t>(-1)};
  socklen_t size = sizeof peer;
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

}  // namespace

Door::~Door() {
  const Deadline deadline = after(std::chrono::seconds(5));
  for (Process& supervisor : supervisors_) supervisor.wait(deadline);
}

void Door::open(const std::string& name, std::string token) {
  name_ = name;
  token_ = std::move(token);
  try {
    SocketAddress address{"@" + name};
    listener_ = listen_on(address);
  } catch (const Error&) {
    has_refused_ = true;
  }
}

void Door::close() {
  listener_.close();
  callers_.clear();
}

void Door::add_fds(std::vector<int>& fds) const {
  fds.push_back(listener_.get());
  for (const Link& caller : callers_) fds.push_back(caller.fd());
}

void Door::attend() {
  if (!listener_) return;
  while (Fd socket = accept_from(listener_)) {
    callers_.emplace_back(std::move(socket));
    if (callers_.size() <= kMostSilentCallers) continue;
    callers_.pop_front();
    has_refused_ = true;
  }
  callers_.remove_if([this](Link& caller) { return hear(caller); });
}

bool Door::hear(Link& caller) {
  try {
    const ucred peer = peer_of(caller.fd());
    if (peer.uid != geteuid()) fail("it is another user's");
    const std::optional<Json> message = caller.poll();
    if (!message) return !caller.open();
    const auto knock = message->get<guests::Knock>();
    if (knock.token != token_) return true;
    // gVisor names the caller of getsockopt, not the peer.
    if (peer.pid != knock.pid && peer.pid != getpid()) fail("its process ids are not ours");
    start_supervisor(caller, knock.pid);
  } catch (const std::exception&) {
    has_refused_ = true;
  }
  return true;
}

void Door::start_supervisor(const Link& caller, pid_t pid) {
  supervisors_.remove_if([](Process& each) { return each.wait(Clock::now()).has_value(); });
  auto [ours, theirs] = socket_pair();
  // Not on its command line, since it holds the run's secrets.
  write_all(ours.get(), dump_json(guests::Errand{engine_, {.pid = pid, .family = family_}}) + "\n");
  supervisors_.emplace_back(Spawn{
      .arguments = {std::filesystem::read_symlink("/proc/self/exe"), "child", std::to_string(caller.fd())},
      .inherit = {caller.fd()},
      .input = theirs.get()});
}

int serve_child(Fd agent) {
  Link engine;
  try {
    std::string line;
    for (char byte = 0; read_all(STDIN_FILENO, &byte, 1) && byte != '\n';) line += byte;
    const auto errand = parse_json(line).get<guests::Errand>();
    engine = join_engine(errand.engine, errand.join).first;
  } catch (const std::exception&) {
    return 1;  // The run is over, and the child goes on alone.
  }
  return serve_guest(std::move(engine), Link(std::move(agent)));
}

int serve_guest(Link engine, Link agent) {
  const Fd ring = make_launch_ring();
  agent.send(guests::Admitted{.supervisor = getpid(), .ring = ring.get()});
  Supervisor(std::move(engine), std::move(agent), ring, true).serve();
  return 0;
}

}  // namespace pkdb
