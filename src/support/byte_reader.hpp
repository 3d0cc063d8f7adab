// A bounds-checked cursor over little-endian bytes. Its errors say what was being read, and where.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

#include "support/error.hpp"

namespace pkdb {

class ByteReader {
 public:
  // `bytes` must outlive the reader. `what` names them in errors, as in "the line table".
  ByteReader(std::string_view bytes, std::string what) : bytes_(bytes), what_(std::move(what)) {}

  size_t position() const { return position_; }
  size_t remaining() const { return bytes_.size() - position_; }
  bool at_end() const { return remaining() == 0; }

  [[noreturn]] void reject(std::string_view reason) const {
    fail("{} is damaged at byte {}: {}", what_, position_, reason);
  }

  void seek(uint64_t position) {
    if (position > bytes_.size()) reject(fmt::format("offset {} is past its end", position));
    position_ = position;
  }

  std::string_view take(uint64_t count) {
    if (count > remaining()) reject(fmt::format("{} bytes wanted, {} left", count, remaining()));
    position_ += count;
    return bytes_.substr(position_ - count, count);
  }

  template <class T>
  T read() {
    static_assert(std::is_trivially_copyable_v<T>);
    T value;
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }

 private:
  std::string_view bytes_;
  std::string what_;
  size_t position_ = 0;
};

}  // namespace pkdb
