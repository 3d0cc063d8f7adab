#include "dap/framing.hpp"

#include <algorithm>
#include <cctype>

#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb::dap {
namespace {

constexpr std::string_view kLengthField = "content-length:";
constexpr std::string_view kHeaderEnd = "\r\n\r\n";

size_t find_length_field(std::string_view text) {
  const auto same = [](char a, char b) { return std::tolower(static_cast<unsigned char>(a)) == b; };
  const auto* const found =
      std::search(text.begin(), text.end(), kLengthField.begin(), kLengthField.end(), same);
  return found == text.end() ? std::string_view::npos : static_cast<size_t>(found - text.begin());
}

}  // namespace

void FrameReader::refuse(size_t dropped, const std::string& why) {
  bytes_.erase(0, dropped);
  lost_ = true;
  throw Error(why);
}

bool FrameReader::find_next_header() {
  const size_t start = find_length_field(bytes_);
  lost_ = start == std::string::npos;
  // The field's name may have arrived in part.
  bytes_.erase(0, lost_ ? bytes_.size() - std::min(bytes_.size(), kLengthField.size() - 1) : start);
  return !lost_;
}

std::optional<std::string> FrameReader::next() {
  if (lost_ && !find_next_header()) return std::nullopt;
  const size_t end = std::string_view(bytes_).substr(0, kLongestHeader).find(kHeaderEnd);
  if (end == std::string::npos) {
    if (bytes_.size() >= kLongestHeader)
      refuse(1, fmt::format("a header is longer than {} bytes", kLongestHeader));
    return std::nullopt;
  }
  const std::string_view header = std::string_view(bytes_).substr(0, end);
  const size_t body = end + kHeaderEnd.size();
  const size_t field = find_length_field(header);
  if (field == std::string::npos) refuse(body, "a header has no Content-Length");
  // Such as the rest of a body whose length was given too short.
  if (field != 0 && header[field - 1] != '\n') refuse(field, "there is text between two messages");
  const std::string_view rest = header.substr(field + kLengthField.size());
  const std::string_view digits = trim(rest.substr(0, rest.find('\r')));
  if (digits.empty() || digits.find_first_not_of("0123456789") != std::string::npos)
    refuse(body, "a Content-Length is not a number");
  const auto length = static_cast<size_t>(parse_integer(digits).value_or(INT64_MAX));
  if (length > kLongestBody) refuse(body, fmt::format("a message is longer than {} bytes", kLongestBody));
  if (bytes_.size() - body < length) return std::nullopt;
  std::string message = bytes_.substr(body, length);
  bytes_.erase(0, body + length);
  return message;
}

std::string framed(std::string_view body) {
  return fmt::format("Content-Length: {}\r\n\r\n{}", body.size(), body);
}

}  // namespace pkdb::dap
