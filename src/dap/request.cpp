#include "dap/request.hpp"

namespace pkdb::dap {

std::string Arguments::text(const std::string& key, const char* fallback) const {
  if (!has(key) && fallback != nullptr) return fallback;
  if (!has(key) || !object_[key].is_string()) fail("'{}' must be a string", key);
  return object_[key];
}

int Arguments::number(const std::string& key, std::optional<int> fallback) const {
  if (!has(key) && fallback) return *fallback;
  if (!has(key) || !object_[key].is_number_integer() || object_[key].get<uint64_t>() >= INT32_MAX)
    fail("'{}' must be a whole number from 0 to {}", key, INT32_MAX - 1);
  return object_[key];
}

bool Arguments::flag(const std::string& key, bool fallback) const {
  if (has(key) && !object_[key].is_boolean()) fail("'{}' must be true or false", key);
  return has(key) ? object_[key].get<bool>() : fallback;
}

std::vector<std::string> Arguments::texts(const std::string& key) const {
  std::vector<std::string> found;
  for (const Json& each : has(key) ? object_[key] : Json::array()) {
    if (!object_[key].is_array() || !each.is_string()) fail("'{}' must be a list of strings", key);
    found.push_back(each);
  }
  return found;
}

std::vector<Arguments> Arguments::objects(const std::string& key) const {
  std::vector<Arguments> found;
  for (const Json& each : has(key) ? object_[key] : Json::array()) {
    if (!object_[key].is_array() || !each.is_object()) fail("'{}' must be a list of objects", key);
    found.emplace_back(each);
  }
  return found;
}

Arguments Arguments::object(const std::string& key) const {
  if (has(key) && !object_[key].is_object()) fail("'{}' must be an object", key);
  return has(key) ? Arguments(object_[key]) : Arguments();
}

Request parse_request(std::string_view body) {
  Request request;
  try {
    Json parsed = parse_json(body);
    if (!parsed.is_object()) fail("a message must be a JSON object");
    const Arguments message(std::move(parsed));
    request.seq = message.number("seq");
    request.command = message.text("command");
    if (message.text("type") != "request") fail("'type' must be \"request\"");
    request.arguments = message.object("arguments");
  } catch (const Error& error) {
    request.problem = error.what();
  }
  return request;
}

}  // namespace pkdb::dap
