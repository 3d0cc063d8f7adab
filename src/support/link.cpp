#include "support/link.hpp"

#include "support/error.hpp"

namespace pkdb {

void Link::send(const Json& message) {
  if (open()) write_all(fd(), dump_json(message) + "\n");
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

}  // namespace pkdb
