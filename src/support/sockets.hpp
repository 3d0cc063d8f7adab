// Stream sockets with an address: a path, or a host and a port.
#pragma once

#include <string>

#include "support/fd.hpp"

namespace pkdb {

struct SocketAddress {
  std::string path;  // of a Unix socket, with `@` before an abstract name; empty for TCP
  std::string host;
  int port = 0;

  std::string describe() const;
};

// "HOST", "HOST:PORT" or "[IPV6]:PORT". Throws Error.
SocketAddress parse_tcp_address(const std::string& text);

// Throws Error. Afterwards `address` is the one to connect to: port 0 and a wildcard host are replaced.
Fd listen_on(SocketAddress& address);
// Closed if no connection is waiting.
Fd accept_from(const Fd& listener);
// Throws Error.
Fd connect_to(const SocketAddress& address);

}  // namespace pkdb
