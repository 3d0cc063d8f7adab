// Cuts the Debug Adapter Protocol's byte stream into messages, whatever pieces it arrives in.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace pkdb::dap {

inline constexpr size_t kLongestHeader = 4096;
inline constexpr size_t kLongestBody = size_t{16} << 20;

class FrameReader {
 public:
  void feed(std::string_view bytes) { bytes_.append(bytes); }
  // The next message's body, if it has all arrived. A bad header throws Error, once; its length cannot be
  // trusted, so reading goes on from the next "Content-Length:".
  std::optional<std::string> next();

 private:
  bool find_next_header();
  [[noreturn]] void refuse(size_t dropped, const std::string& why);

  std::string bytes_;
  bool lost_ = false;
};

std::string framed(std::string_view body);

}  // namespace pkdb::dap
