#include "support/sockets.hpp"

#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <memory>

#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

using UseSocket = std::function<bool(const Fd& socket, const sockaddr* address, socklen_t size)>;

void set_option(const Fd& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);  // A Unix socket refuses TCP's, harmlessly.
}

// Messages are small and each waits for its answer. A node that has gone is noticed within a minute or two.
void tune_connection(const Fd& socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 30);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 10);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 6);
}

// The first socket for the address that `use` succeeds with.
Fd open_socket(const SocketAddress& address, int flags, const std::string& purpose, const UseSocket& use) {
  const std::string what = fmt::format("cannot {} {}", purpose, address.describe());
  if (!address.path.empty()) {
    sockaddr_un local{.sun_family = AF_UNIX};
    if (address.path.size() >= sizeof local.sun_path) fail("{}: the path is too long", what);
    address.path.copy(local.sun_path, address.path.size());
    if (address.path[0] == '@') local.sun_path[0] = '\0';
    const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + address.path.size());
    Fd made(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
    if (!made || !use(made, reinterpret_cast<const sockaddr*>(&local), size)) fail_errno(what);
    return made;
  }
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int problem = getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found);
  if (problem != 0) fail("{}: {}", what, gai_strerror(problem));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    Fd made(socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
    if (made && use(made, each->ai_addr, each->ai_addrlen)) return made;
  }
  fail_errno(what);
}

}  // namespace

std::string SocketAddress::describe() const {
  if (!path.empty()) return path;
  if (port == 0) return host;
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

SocketAddress parse_tcp_address(const std::string& text) {
  const bool has_port =
      text.starts_with('[') ? !text.ends_with(']') : std::count(text.begin(), text.end(), ':') == 1;
  const size_t colon = has_port ? text.rfind(':') : std::string::npos;
  std::string host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const int64_t port = has_port ? parse_integer(text.substr(colon + 1)).value_or(-1) : 0;
  if (host.empty() || port < 0 || port > UINT16_MAX) fail("'{}' is not HOST or HOST:PORT", text);
  return {.host = host, .port = static_cast<int>(port)};
}

Fd listen_on(SocketAddress& address) {
  Fd listener = open_socket(address, SOCK_NONBLOCK, "listen on",
                            [](const Fd& made, const sockaddr* at, socklen_t size) {
                              set_option(made, SOL_SOCKET, SO_REUSEADDR, 1);
                              return bind(made.get(), at, size) == 0 && listen(made.get(), SOMAXCONN) == 0;
                            });
  if (!address.path.empty()) return listener;
  sockaddr_in6 bound{};  // The port lies at the same place in both families.
  socklen_t size = sizeof bound;
  getsockname(listener.get(), reinterpret_cast<sockaddr*>(&bound), &size);
  address.port = ntohs(bound.sin6_port);
  if (address.host == "0.0.0.0" || address.host == "::") {
    std::array<char, NI_MAXHOST> name{};
    gethostname(name.data(), name.size() - 1);
    address.host = name.data();
  }
  return listener;
}

Fd accept_from(const Fd& listener) {
  Fd accepted(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (accepted) tune_connection(accepted);
  return accepted;
}

Fd connect_to(const SocketAddress& address) {
  Fd connected = open_socket(
      address, 0, "connect to",
      [](const Fd& made, const sockaddr* at, socklen_t size) { return connect(made.get(), at, size) == 0; });
  tune_connection(connected);
  return connected;
}

}  // namespace pkdb
