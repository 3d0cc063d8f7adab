#include "support/message.hpp"

#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb::protocol {

void to_json(Json& json, const Bytes& value) {
  json = to_hex(value.data);
}

void from_json(const Json& json, Bytes& value) {
  value.data = from_hex(json.get_ref<const std::string&>());
}

bool has_constant(const Json& message, const char* key, const char* value) {
  const auto found = message.find(key);
  return found != message.end() && found->is_string() && found->get_ref<const std::string&>() == value;
}

size_t place_of(const Json& word, std::span<const char* const> words) {
  for (size_t place = 0; word.is_string() && place < words.size(); ++place) {
    if (word.get_ref<const std::string&>() == words[place]) return place;
  }
  refuse_message(word);
}

const Json& required_field(const Json& message, const char* key) {
  const auto found = message.find(key);
  if (found == message.end()) fail("a message lacks `{}`: {:.200}", key, dump_json(message));
  return *found;
}

void refuse_message(const Json& message) {
  fail("a message is not one that pkdb knows: {:.200}", dump_json(message));
}

Json as_reply(Json answer) {
  answer["type"] = "reply";
  return answer;
}

Json as_failure(const std::string& why) {
  return as_reply({{"error", why}});
}

bool is_reply(const Json& message) {
  return has_constant(message, "type", "reply");
}

const Json& answer_in(const Json& reply) {
  if (const auto why = reply.find("error"); why != reply.end()) throw Error(why->get<std::string>());
  return reply;
}

}  // namespace pkdb::protocol
