#include "transport/mi_parser.hpp"

#include <fmt/format.h>

#include "support/text.hpp"

namespace pkdb {
namespace {

struct MalformedMi {};

class MiCursor {
 public:
  explicit MiCursor(std::string_view text) : rest_(text) {}

  bool at_end() const { return rest_.empty(); }

  std::string word() {
    const std::string_view word = rest_.substr(0, rest_.find_first_of(",={}[]\""));
    rest_.remove_prefix(word.size());
    return std::string(word);
  }

  std::string c_string() {
    expect('"');
    std::string text;
    while (!accept('"')) text += accept('\\') ? escaped() : take();
    return text;
  }

  void results_into(Json& fields) {
    while (!at_end()) {
      expect(',');
      result_into(fields, 0);
    }
  }

 private:
  bool at(std::string_view any_of) const { return !at_end() && any_of.find(rest_[0]) != std::string::npos; }

  char take() {
    if (at_end()) throw MalformedMi{};
    const char next = rest_[0];
    rest_.remove_prefix(1);
    return next;
  }

  bool accept(char wanted) { return at({&wanted, 1}) && take() == wanted; }

  void expect(char wanted) {
    if (!accept(wanted)) throw MalformedMi{};
  }

  char escaped() {
    if (at("01234567")) {
      int code = 0;
      for (int digits = 0; digits < 3 && at("01234567"); ++digits) code = code * 8 + (take() - '0');
      return static_cast<char>(code);
    }
    const char letter = take();
    const size_t index = std::string_view("abefnrtv").find(letter);
    return index == std::string::npos ? letter : "\a\b\033\f\n\r\t\v"[index];
  }

  // gdb prints some values without a name, such as the locations of a breakpoint.
  std::string optional_name() {
    if (at("\"{[")) return "";
    std::string name = word();
    expect('=');
    return name;
  }

  void result_into(Json& fields, int depth) {
    const std::string name = optional_name();
    Json parsed = value(depth);
    fields[name] = std::move(parsed);
  }

  Json value(int depth) {
    if (depth > kMaxMiDepth) throw MalformedMi{};
    if (at("\"")) return c_string();
    const bool is_tuple = accept('{');
    if (!is_tuple) expect('[');
    const char closer = is_tuple ? '}' : ']';
    Json items = is_tuple ? Json::object() : Json::array();
    if (accept(closer)) return items;
    do {
      if (is_tuple) {
        result_into(items, depth + 1);
      } else {
        optional_name();
        items.push_back(value(depth + 1));
      }
    } while (accept(','));
    expect(closer);
    return items;
  }

  std::string_view rest_;
};

MiRecord::Kind kind_of(char mark) {
  switch (mark) {
    case '^':
      return MiRecord::Kind::kResult;
    case '*':
      return MiRecord::Kind::kExec;
    case '=':
    case '+':
      return MiRecord::Kind::kNotify;
    case '~':
    case '@':
      return MiRecord::Kind::kConsole;
    case '&':
      return MiRecord::Kind::kLog;
    default:
      return MiRecord::Kind::kOther;
  }
}

}  // namespace

MiRecord parse_mi_line(std::string_view line) {
  if (line.ends_with('\r')) line.remove_suffix(1);
  MiRecord record;
  record.text = line;
  const size_t mark = line.find_first_not_of("0123456789");
  if (mark == std::string_view::npos) return record;
  record.kind = kind_of(line[mark]);
  if (record.kind == MiRecord::Kind::kOther) return record;
  record.token = parse_integer(line.substr(0, mark));
  record.text = line.substr(mark);

  MiCursor cursor(line.substr(mark + 1));
  try {
    if (record.kind == MiRecord::Kind::kConsole || record.kind == MiRecord::Kind::kLog) {
      record.text = cursor.c_string();
    } else {
      record.name = cursor.word();
      cursor.results_into(record.fields);
    }
  } catch (const MalformedMi&) {
    record.malformed = true;
  }
  return record;
}

std::string mi_quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (static_cast<unsigned char>(letter) < ' ') {
      quoted += fmt::format("\\{:03o}", static_cast<int>(letter));
      continue;
    }
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + '"';
}

}  // namespace pkdb
