#include "support/link.hpp"

#include "support/error.hpp"

namespace pkdb {

void Link::send(const Json& message) {
  if (open()) write_all(fd(), as_line(message));
}

std::optional<Json> Link::poll() {
  std::optional<std::string> line = lines_.next();
  while (!line && open() && wait_readable({fd()}, Clock::now())) {
    if (!lines_.fill(fd())) close();
    line = lines_.next();
  }
  if (!line) return std::nullopt;
  Json message = parse_json(*line);
  if (!message.is_object() || !message["type"].is_string()) fail("a message has no type");
  return message;
}

std::optional<Json> Link::receive() {
  while (true) {
    if (std::optional<Json> message = poll(); message || !open()) return message;
    wait_readable({fd()}, std::nullopt);
  }
}

}  // namespace pkdb
