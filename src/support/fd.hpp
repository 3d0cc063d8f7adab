// File descriptors: ownership, waiting, and reading by lines.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace pkdb {

using Clock = std::chrono::steady_clock;
using Deadline = std::optional<Clock::time_point>;  // none: wait for ever

inline Deadline after(std::chrono::milliseconds delay) {
  return Clock::now() + delay;
}

inline bool passed(const Deadline& deadline) {
  return deadline && Clock::now() >= *deadline;
}

inline Deadline earlier(const Deadline& a, const Deadline& b) {
  return !a || (b && *b < *a) ? b : a;
}

class Fd {
 public:
  Fd() = default;
  explicit Fd(int number) : number_(number) {}
  Fd(Fd&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Fd& operator=(Fd&& other) noexcept;
  ~Fd() { close(); }

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  void close();

 private:
  int number_ = -1;
};

// Two connected stream sockets, closed on exec.
std::pair<Fd, Fd> socket_pair();

// False if the reader has gone. Never raises SIGPIPE on a socket.
bool write_all(int fd, std::string_view bytes);

// Whether a socket's other end has been closed.
bool has_hung_up(int fd);

// Waits for exactly that many bytes. False if the stream ends first.
bool read_all(int fd, void* into, size_t bytes);

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Waits until one of `fds` can be read, a signal arrives or the deadline passes. Negative ones are skipped.
// Returns whether one can be read.
bool wait_readable(const std::vector<int>& fds, const Deadline& deadline);

// Cuts a byte stream into lines, whatever pieces it arrives in.
class LineBuffer {
 public:
  explicit LineBuffer(size_t longest) : longest_(longest) {}

  void feed(std::string_view bytes) { bytes_.append(bytes); }
  // Feeds what `fd` has now, without waiting. False at the end of the stream.
  bool fill(int fd);
  // The next whole line, without its newline. Throws Error once a line is longer than allowed.
  std::optional<std::string> next();

 private:
  size_t longest_;
  size_t searched_ = 0;
  std::string bytes_;
};

}  // namespace pkdb
