// A client's request, and typed access to its arguments.
#pragma once

#include <optional>
#include <vector>

#include "support/error.hpp"
#include "support/json.hpp"

namespace pkdb::dap {

// An object's members. One of the wrong type throws an Error that names it; null counts as absent.
class Arguments {
 public:
  Arguments() = default;
  explicit Arguments(Json object) : object_(std::move(object)) {}

  bool has(const std::string& key) const { return object_.contains(key) && !object_[key].is_null(); }
  // With no fallback the member is required.
  std::string text(const std::string& key, const char* fallback = nullptr) const;
  int number(const std::string& key, std::optional<int> fallback = std::nullopt) const;
  bool flag(const std::string& key, bool fallback = false) const;
  // These three are empty if it is absent.
  std::vector<std::string> texts(const std::string& key) const;
  std::vector<Arguments> objects(const std::string& key) const;
  Arguments object(const std::string& key) const;

  const Json& json() const { return object_; }

 private:
  Json object_ = Json::object();
};

struct Request {
  int64_t seq = 0;
  std::string command;
  Arguments arguments;
  std::string problem;  // set if the message is not a valid request
};

// Never throws: what cannot be understood becomes the request's `problem`.
Request parse_request(std::string_view body);

}  // namespace pkdb::dap
