#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace pkdb {

using Json = nlohmann::json;

// Deeper documents are refused, because copying and printing them recurses.
inline constexpr int kMaxJsonDepth = 512;

// Throws Error on malformed or too deeply nested text.
Json parse_json(std::string_view text);

// One line. Bytes that are not UTF-8 become U+FFFD.
std::string dump_json(const Json& value);

}  // namespace pkdb
