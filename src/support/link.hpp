// A socket that carries one JSON object a line. python/pkdb/protocol declares the messages.
#pragma once

#include <optional>

#include "support/fd.hpp"
#include "support/json.hpp"

namespace pkdb {

inline constexpr size_t kMaxMessageBytes = size_t{64} << 20;

inline std::string as_line(const Json& message) {
  return dump_json(message) + "\n";
}

class Link {
 public:
  Link() = default;
  explicit Link(Fd socket) : socket_(std::move(socket)) {}

  // -1 once the peer has gone.
  int fd() const { return socket_.get(); }
  bool open() const { return static_cast<bool>(socket_); }
  void close() { socket_.close(); }
  // For a socket that carries something else from now on.
  Fd take_socket() { return std::move(socket_); }

  // A peer that has gone is noticed by poll(), after its last messages.
  void send(const Json& message);
  // The next message if it has arrived; never waits. Throws Error on one that is malformed or too long.
  std::optional<Json> poll();
  // The same, but it waits. None once the peer has gone.
  std::optional<Json> receive();

 private:
  Fd socket_;
  LineBuffer lines_{kMaxMessageBytes};
};

}  // namespace pkdb
