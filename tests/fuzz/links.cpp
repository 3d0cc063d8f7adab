// The readers of what other processes send: MI lines, and the messages of a link, in pieces of any size.
#include <cstdint>
#include <string_view>

#include "support/error.hpp"
#include "support/fd.hpp"
#include "transport/mi_parser.hpp"

bool fuzz_links(const uint8_t* data, size_t size) {
  using namespace pkdb;
  LineBuffer lines(4096);
  bool sound = true;
  try {
    for (size_t i = 0; i < size; ++i) {
      lines.feed({reinterpret_cast<const char*>(data + i), 1});
      if (const std::optional<std::string> line = lines.next()) {
        const bool is_message = line->starts_with('{');
        if (is_message) dump_json(parse_json(*line));
        sound = sound && (is_message || !parse_mi_line(*line).malformed);
      }
    }
  } catch (const Error&) {
    sound = false;
  }
  return sound;
}
