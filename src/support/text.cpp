#include "support/text.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "support/error.hpp"
#include "support/fd.hpp"

namespace pkdb {
namespace {

constexpr std::string_view kSpaces = " \t\r\n\f\v";

// A table, since no branch can be predicted on the digits of real data.
constexpr std::array<int, 256> kHexValues = [] {
  std::array<int, 256> values{};
  values.fill(-1);
  for (int value = 0; value < 16; ++value)
    values["0123456789abcdef"[value]] = values["0123456789ABCDEF"[value]] = value;
  return values;
}();

int hex_digit(char digit) {
  const int value = kHexValues[static_cast<uint8_t>(digit)];
  if (value < 0) fail("'{}' is not a hexadecimal digit", digit);
  return value;
}

std::string real_as_python(auto value) {
  if (std::isnan(value)) return "nan";
  const std::string text = fmt::format("{}", value);
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

}  // namespace

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(kSpaces);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpaces) - first + 1);
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    parts.emplace_back(text.substr(0, end));
  }
  return parts;
}

std::vector<std::string> split_words(std::string_view text) {
  std::vector<std::string> words;
  for (text = trim(text); !text.empty(); text = trim(text.substr(words.back().size()))) {
    words.emplace_back(text.substr(0, text.find_first_of(kSpaces)));
  }
  return words;
}

std::vector<std::string> split_quoted(const std::string& text) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = '\0';
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (quote == '\0' && (letter == ' ' || letter == '\t')) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    const bool escapes = letter == '\\' && i + 1 < text.size() &&
                         (quote == '\0' || (quote == '"' && (text[i + 1] == '"' || text[i + 1] == '\\')));
    if (escapes) {
      words.back() += text[++i];
    } else if (letter == quote || (quote == '\0' && (letter == '"' || letter == '\''))) {
      quote = quote == '\0' ? letter : '\0';
    } else {
      words.back() += letter;
    }
  }
  if (quote != '\0') fail("Cannot run {}: No closing quotation", text);
  return words;
}

std::pair<std::string, std::string> split_first_word(std::string_view text) {
  text = trim(text);
  const std::string_view word = text.substr(0, text.find_first_of(kSpaces));
  return {std::string(word), std::string(trim(text.substr(word.size())))};
}

std::optional<int64_t> parse_integer(std::string_view text) {
  const char* const end = text.data() + text.size();
  if (text.starts_with("0x")) {
    uint64_t value = 0;
    const auto [stop, error] = std::from_chars(text.data() + 2, end, value, 16);
    return error == std::errc() && stop == end ? std::optional(static_cast<int64_t>(value)) : std::nullopt;
  }
  int64_t value = 0;
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

std::optional<double> parse_amount(const std::string& text) {
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  return !text.empty() && *end == '\0' && std::isfinite(value) && value >= 0 ? std::optional(value)
                                                                             : std::nullopt;
}

std::string python_float(float value) {
  return real_as_python(value);
}

std::string python_float(double value) {
  return real_as_python(value);
}

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex(2 * bytes.size(), '\0');
  char* out = hex.data();
  for (const char byte : bytes) {
    *out++ = kDigits[static_cast<uint8_t>(byte) >> 4];
    *out++ = kDigits[static_cast<uint8_t>(byte) & 15];
  }
  return hex;
}

std::string from_hex(std::string_view hex) {
  if (hex.size() % 2 != 0) fail("hexadecimal bytes end in half a byte");
  std::string bytes(hex.size() / 2, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = static_cast<char>(hex_digit(hex[2 * i]) << 4 | hex_digit(hex[2 * i + 1]));
  }
  return bytes;
}

std::string base_name(std::string_view path) {
  return std::string(path.substr(path.rfind('/') + 1));
}

std::string counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string number_ranges(const std::vector<uint64_t>& sorted) {
  std::string text;
  for (size_t first = 0, last = 0; first < sorted.size(); first = ++last) {
    while (last + 1 < sorted.size() && sorted[last + 1] == sorted[last] + 1) ++last;
    text += fmt::format("{}{}", first == 0 ? "" : ",", sorted[first]);
    if (last > first) text += fmt::format("-{}", sorted[last]);
  }
  return text;
}

std::string as_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string table;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) line += fmt::format("{:<{}}  ", row[i], widths[i]);
    table += fmt::format("{}\n", trim(line));
  }
  return table;
}

std::optional<std::string> read_file(const std::string& path) {
  constexpr size_t kLargestText = size_t{256} << 20;
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status = {};
  if (!file || fstat(file.get(), &status) != 0 || static_cast<size_t>(status.st_size) > kLargestText)
    return std::nullopt;
  std::string contents;
  std::array<char, 65536> chunk;
  while (true) {
    const ssize_t count = read(file.get(), chunk.data(), chunk.size());
    if (count == 0) return contents;
    if ((count < 0 && errno != EINTR) || contents.size() > kLargestText) return std::nullopt;
    if (count > 0) contents.append(chunk.data(), static_cast<size_t>(count));
  }
}

}  // namespace pkdb
