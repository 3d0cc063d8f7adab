// What the generated message types stand on. python/pkdb/protocol declares them.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <variant>
#include <vector>

#include "support/extent.hpp"
#include "support/json.hpp"

namespace pkdb::protocol {

// Bytes, which travel as hexadecimal text.
struct Bytes {
  std::string data;
};
void to_json(Json& json, const Bytes& value);
void from_json(const Json& json, Bytes& value);

bool has_constant(const Json& message, const char* key, const char* value);
// These throw Error if the message is not as declared.
size_t place_of(const Json& word, std::span<const char* const> words);
const Json& required_field(const Json& message, const char* key);
[[noreturn]] void refuse_message(const Json& message);

template <class T>
void read_field(const Json& message, const char* key, T& field) {
  field = required_field(message, key).get<T>();
}

template <class T>
void read_field(const Json& message, const char* key, std::optional<T>& field) {
  const auto found = message.find(key);
  field.reset();
  if (found != message.end() && !found->is_null()) field.emplace(found->get<T>());
}

// A reply is its request's `Reply`, or the reason for a failure, under the type "reply".
Json as_reply(Json answer);
Json as_failure(const std::string& why);
bool is_reply(const Json& message);
// Throws Error with the reason, if it is a failure.
const Json& answer_in(const Json& reply);

namespace basics {}

}  // namespace pkdb::protocol

namespace pkdb {

using namespace protocol;
using namespace protocol::basics;

// Calls the handler that takes what the variant holds. One that is missing is an error at compile time.
template <class Variant, class... Handler>
decltype(auto) match(Variant&& message, Handler... handlers) {
  struct Overloads : Handler... {
    using Handler::operator()...;
  };
  return std::visit(Overloads{handlers...}, std::forward<Variant>(message));
}

template <class... Message, class Variant>
bool is_any_of(const Variant& message) {
  return (std::holds_alternative<Message>(message) || ...);
}

}  // namespace pkdb

// Not for a Json itself, whose conversions to an optional would become ambiguous.
template <class T>
requires(!std::is_same_v<T, pkdb::Json>) struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& into, const std::optional<T>& value) { into = value ? json(*value) : json(); }
  static void from_json(const json& from, std::optional<T>& value) {
    value = from.is_null() ? std::nullopt : std::optional<T>(from.get<T>());
  }
};

template <class... Message>
struct nlohmann::adl_serializer<std::variant<Message...>> {
  static void to_json(json& into, const std::variant<Message...>& value) {
    std::visit([&](const auto& each) { into = each; }, value);
  }
  static void from_json(const json& from, std::variant<Message...>& value) {
    const bool is_known = ((Message::matches(from) && (value = from.get<Message>(), true)) || ...);
    if (!is_known) pkdb::protocol::refuse_message(from);
  }
};
