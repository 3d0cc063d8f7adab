// Plays a native debugger's part from a log in $PKDB_MI_LOG's form: "> command" and "< answer" lines.
#pragma once

#include <deque>

#include "support/text.hpp"
#include "transport/mi_session.hpp"

namespace pkdb {

class ReplayChannel : public MiChannel {
 public:
  explicit ReplayChannel(const std::string& log) {
    for (std::string& line : split(log, '\n')) {
      if (line.starts_with("> ") || line.starts_with("< ")) log_.push_back(std::move(line));
    }
  }

  // The commands must come in the log's order, but some may be left out.
  void write_line(const std::string& line) override {
    const auto [token, command] = split_token(line);
    while (!log_.empty() &&
           (log_.front()[0] != '>' || split_token(log_.front().substr(2)).second != command)) {
      log_.pop_front();
    }
    if (log_.empty()) fail("the log has no answer to {}", command);
    log_.pop_front();
    token_ = token;
    running_ = false;
  }

  // What follows "running" takes time, so only a reader that waits gets it.
  std::optional<std::string> read_line(Clock::time_point deadline) override {
    if (log_.empty() || log_.front()[0] == '>' || (running_ && deadline <= Clock::now())) return std::nullopt;
    const auto [token, text] = split_token(log_.front().substr(2));
    log_.pop_front();
    running_ = text == "^running";
    return token.empty() ? text : token_ + text;
  }

  int fd() const override { return -1; }

 private:
  static std::pair<std::string, std::string> split_token(const std::string& line) {
    const size_t end = std::min(line.find_first_not_of("0123456789"), line.size());
    return {line.substr(0, end), line.substr(end)};
  }

  std::deque<std::string> log_;
  std::string token_;
  bool running_ = false;
};

}  // namespace pkdb
