// A tile's bytes, and then its digits, are single strings of 100 kB. nlohmann/json takes a string a character
// at a time, which was most of the time to print one. So long strings of ASCII go round it.
#include "support/json.hpp"

#include <algorithm>
#include <cstring>
#include <deque>
#include <optional>

#include "support/error.hpp"

namespace pkdb {
namespace {

constexpr size_t kLongJsonString = 1024;

// How many characters at the start are ASCII that a JSON string holds as it is.
size_t plain_json_length(std::string_view text) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  const auto is_special = [](unsigned char each) {
    return each < ' ' || each >= 0x80 || each == '"' || each == '\\';
  };
  size_t length = 0;
  // Eight at a time: each of those gives its byte a high bit in one of these terms, and no other starts a
  // borrow.
  for (uint64_t word = 0; length + sizeof word <= text.size(); length += sizeof word) {
    std::memcpy(&word, text.data() + length, sizeof word);
    const uint64_t marks =
        word | (word - kOnes * ' ') | ((word ^ kOnes * '"') - kOnes) | ((word ^ kOnes * '\\') - kOnes);
    if ((marks & kOnes * 0x80) != 0) break;
  }
  while (length < text.size() && !is_special(text[length])) ++length;
  return length;
}

// Of a string's contents. None unless they are lines of plain ASCII.
std::optional<std::string> unescaped_lines(std::string_view text) {
  std::string lines;
  lines.reserve(text.size());
  while (true) {
    const size_t length = plain_json_length(text);
    lines += text.substr(0, length);
    if (length == text.size()) return lines;
    if (!text.substr(length).starts_with("\\n")) return std::nullopt;
    lines += '\n';
    text.remove_prefix(length + 2);
  }
}

// The quotation mark that ends the string whose contents begin at `start`.
size_t end_of_json_string(std::string_view text, size_t start) {
  size_t end = text.find('"', start);
  while (end != std::string_view::npos && (end - text.find_last_not_of('\\', end - 1)) % 2 == 0)
    end = text.find('"', end + 1);
  return end;
}

struct LiftedString {
  size_t number = 0;  // among all the document's strings, keys included
  std::string value;
};

// The document with its long values left empty.
std::string lift_long_strings(std::string_view text, std::deque<LiftedString>& lifted) {
  std::string rest;
  size_t copied = 0;
  for (size_t number = 0, open = text.find('"'); open != std::string_view::npos; ++number) {
    const size_t close = end_of_json_string(text, open + 1);
    if (close == std::string_view::npos) break;
    if (close - open > kLongJsonString) {
      const size_t next = text.find_first_not_of(" \t\r\n", close + 1);
      const bool is_key = next != std::string_view::npos && text[next] == ':';
      if (auto value = is_key ? std::nullopt : unescaped_lines(text.substr(open + 1, close - open - 1))) {
        lifted.push_back({number, std::move(*value)});
        rest += text.substr(copied, open + 1 - copied);
        copied = close;
      }
    }
    open = text.find('"', close + 1);
  }
  return rest.append(text.substr(copied));
}

std::string dump_by_library(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

bool has_long_string(const Json& value) {
  if (value.is_string()) return value.get_ref<const std::string&>().size() >= kLongJsonString;
  return value.is_structured() && std::any_of(value.begin(), value.end(), has_long_string);
}

void dump_long_string(std::string_view text, std::string& out) {
  out.reserve(out.size() + text.size() + text.size() / 16);
  out += '"';
  while (true) {
    const size_t length = plain_json_length(text);
    out += text.substr(0, length);
    text.remove_prefix(length);
    if (!text.starts_with('\n')) break;
    out += "\\n";
    text.remove_prefix(1);
  }
  out.append(dump_by_library(text), 1);  // whatever is left, and the closing mark
}

void dump_into(const Json& value, std::string& out) {
  if (!has_long_string(value)) {
    out += dump_by_library(value);
  } else if (value.is_string()) {
    dump_long_string(value.get_ref<const std::string&>(), out);
  } else {
    out += value.is_object() ? '{' : '[';
    for (auto each = value.begin(); each != value.end(); ++each) {
      if (value.is_object()) out += dump_by_library(each.key()) + ':';
      dump_into(*each, out);
      out += ',';
    }
    out.back() = value.is_object() ? '}' : ']';
  }
}

}  // namespace

Json parse_json(std::string_view text) {
  std::deque<LiftedString> lifted;
  std::string shortened;
  if (text.size() > kLongJsonString) text = shortened = lift_long_strings(text, lifted);
  size_t strings = 0;
  const auto attend = [&](int depth, Json::parse_event_t event, Json& parsed) {
    if (depth > kMaxJsonDepth) fail("a message is nested more than {} deep", kMaxJsonDepth);
    const bool is_token = event == Json::parse_event_t::key || event == Json::parse_event_t::value;
    if (!lifted.empty() && is_token && parsed.is_string() && strings++ == lifted.front().number) {
      parsed = std::move(lifted.front().value);
      lifted.pop_front();
    }
    return true;
  };
  try {
    return Json::parse(text, attend);
  } catch (const Json::exception& error) {
    fail("malformed JSON: {}", error.what());
  }
}

std::string dump_json(const Json& value) {
  std::string text;
  dump_into(value, text);
  return text;
}

}  // namespace pkdb
