// The engine's console, as the editor's debug console and progress bar.
#pragma once

#include "dap/connection.hpp"
#include "engine/console.hpp"

namespace pkdb::dap {

class EditorConsole : public Console {
 public:
  explicit EditorConsole(Connection& connection) : connection_(connection) {}

  void write(std::string_view text) override {
    if (answer) {
      *answer += text;
    } else if (!text.empty()) {
      connection_.event("output", {{"category", "console"}, {"output", text}});
    }
  }

  void notice(std::string_view text) override {
    connection_.event("output", {{"category", "console"}, {"output", std::string(text) + "\n"}});
  }

  void progress(const std::optional<std::string>& text) override {
    if (!shows_progress) return text ? notice(*text) : void();
    const auto id = [&] { return std::to_string(progress_count_); };
    if (std::exchange(in_progress_, text.has_value()))
      connection_.event("progressEnd", {{"progressId", id()}});
    ++progress_count_;
    if (text) connection_.event("progressStart", {{"progressId", id()}, {"title", *text}});
  }

  // The editor is never asked for a line: there are only those of an `evaluate`, which are queued.
  std::optional<std::string> read_line(const std::string& /*prompt*/) override { return std::nullopt; }

  std::optional<std::string> answer;  // while set, it collects what is written
  bool shows_progress = false;

 private:
  Connection& connection_;
  int progress_count_ = 0;
  bool in_progress_ = false;
};

}  // namespace pkdb::dap
