// GDB/MI output, one line at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "support/json.hpp"

namespace pkdb {

inline constexpr int kMaxMiDepth = 64;

struct MiRecord {
  enum class Kind { kResult, kExec, kNotify, kConsole, kLog, kOther };

  Kind kind = Kind::kOther;
  std::optional<int64_t> token;
  std::string name;  // "done", "stopped", "thread-created"
  // Tuples are objects and lists are arrays; a list's item names are dropped.
  Json fields = Json::object();
  std::string text;        // a stream's text; for any other record, the line after its token
  bool malformed = false;  // `fields` holds what came before the damage
};

// Never throws: debuggers print stray and malformed lines, and a damaged result must still end its command.
MiRecord parse_mi_line(std::string_view line);

// `text` as one MI argument, whatever it holds.
std::string mi_quote(std::string_view text);

}  // namespace pkdb
