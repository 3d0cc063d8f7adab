#include "supervisor/reporter_socket.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <random>

#include "support/error.hpp"

namespace pkdb {

std::string ReporterSocket::open() {
  std::random_device random;
  const std::string name = fmt::format("pkdb-{}-{:08x}{:08x}", getpid(), random(), random());
  sockaddr_un address{.sun_family = AF_UNIX};
  name.copy(address.sun_path + 1, name.size());
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  listener_ = Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), size) != 0 ||
      listen(listener_.get(), SOMAXCONN) != 0) {
    listener_.close();
  }
  return listener_ ? name : "";
}

std::vector<int> ReporterSocket::fds() const {
  std::vector<int> fds = heartbeat_.fds();
  fds.push_back(listener_.get());
  for (const Caller& caller : callers_) fds.push_back(caller.link.fd());
  return fds;
}

void ReporterSocket::accept_callers(pid_t program) {
  while (Fd connection = Fd(listener_ ? accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC) : -1)) {
    ucred peer{};
    socklen_t size = sizeof peer;
    if (getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) continue;
    // gVisor names the caller of getsockopt, not the peer.
    if (peer.pid == program || peer.pid == getpid()) callers_.push_back({Link(std::move(connection))});
  }
}

std::vector<reporter::Report> ReporterSocket::poll(pid_t program) {
  accept_callers(program);
  std::vector<reporter::Report> events;
  for (Caller& caller : callers_) {
    try {
      const std::optional<Json> message = caller.link.poll();
      if (!message) continue;
      match(
          message->get<reporter::Report>(),
          [&](reporter::PythonThread) { heartbeat_.connect_python(std::exchange(caller.link, Link())); },
          [&](reporter::LibrariesThread) {
            heartbeat_.connect_libraries(std::exchange(caller.link, Link()));
          },
          [&](reporter::LaunchService launch) {
            launches_.emplace_back(caller.link.take_socket(), launch.orders);
          },
          [&](reporter::Copying) {
            Link link = std::exchange(caller.link, Link());
            if (on_copying) on_copying(std::move(link));
          },
          [&](reporter::Copied) { has_copied = true; },
          [&](reporter::InDriver said) { threads_in_driver_[said.thread] = said.answer; },
          [&](reporter::CpuFault fault) { events.push_back(caller.fault.emplace(fault)); },
          [&](reporter::GpuFault fault) { events.push_back(caller.fault.emplace(fault)); },
          [&](auto stage_of_exit) { events.emplace_back(stage_of_exit); });
    } catch (const std::exception&) {
      caller.link.close();  // The program has written on a descriptor that was not its own.
    }
  }
  callers_.remove_if([](const Caller& caller) { return !caller.link.open(); });
  heartbeat_.read();
  return events;
}

std::vector<reporter::CpuFault> ReporterSocket::held() const {
  std::vector<reporter::CpuFault> faults;
  for (const Caller& caller : callers_) {
    if (caller.fault && is_any_of<reporter::CpuFault>(*caller.fault))
      faults.push_back(std::get<reporter::CpuFault>(*caller.fault));
  }
  return faults;
}

void ReporterSocket::release() {
  callers_.remove_if([](const Caller& caller) { return caller.fault.has_value(); });
}

}  // namespace pkdb
