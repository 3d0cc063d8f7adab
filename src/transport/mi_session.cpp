#include "transport/mi_session.hpp"

#include <algorithm>
#include <cstdlib>

#include "support/link.hpp"

namespace pkdb {
namespace {

using namespace std::chrono_literals;

// Long enough for cuda-gdb to load every symbol of PyTorch.
constexpr auto kCommandPatience = 120s;
constexpr size_t kRemembered = 32768;

class ProcessChannel : public MiChannel {
 public:
  ProcessChannel(const std::string& program, const std::vector<std::string>& commands, Repair repair)
      : program_(program), repair_(repair) {
    std::vector<std::string> arguments = {program, "--interpreter=mi2", "-nx", "-q"};
    // A debugger that fails an assertion would leave its own core dump, of 100 MB, in the user's folder.
    arguments.insert(arguments.end(), {"-iex", "maint set internal-error corefile no"});
    for (const std::string& command : commands) arguments.insert(arguments.end(), {"-ex", command});
    auto [ours, theirs] = socket_pair();
    socket_ = std::move(ours);
    process_ = Process(Spawn{.arguments = std::move(arguments),
                             .environment = {"DEBUGINFOD_URLS=", "LC_ALL=C"},
                             .input = theirs.get(),
                             .output = theirs.get(),
                             .errors = theirs.get(),
                             .blocked = {SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2},  // the job's
                             .dies_with_us = true});
    if (const char* const path = std::getenv("PKDB_MI_LOG")) log_.open(path, std::ios::app);
  }

  ~ProcessChannel() override {
    // At the end of its input a debugger exits in good order, and removes its temporary files.
    socket_.close();
    process_.wait(after(2000ms));
  }

  void write_line(const std::string& line) override {
    if (log_.is_open()) log_ << "> " << line << std::endl;
    write_all(socket_.get(), line + "\n");
  }

  std::optional<std::string> read_line(Clock::time_point deadline) override {
    std::optional<std::string> line = lines_.next();
    while (!line && wait_readable({fd()}, deadline)) {
      if (!lines_.fill(fd())) throw DebuggerLost(describe_end());
      line = lines_.next();
    }
    if (repair_ != nullptr && line && line->starts_with('=')) std::exchange(repair_, nullptr)(process_.pid());
    if (line && log_.is_open()) log_ << "< " << *line << std::endl;
    if (line && !line->empty() && parse_mi_line(line->substr(0, 24)).kind == MiRecord::Kind::kOther &&
        !line->starts_with("(gdb)") && !line->starts_with("(cuda-gdb)")) {
      last_stray_line_ = *line;
    }
    return line;
  }

  int fd() const override { return socket_.get(); }
  void kill() override { process_.end(); }

 private:
  std::string describe_end() {
    const std::optional<ExitStatus> status = process_.wait(after(500ms));
    if (status && status->signal != 0)
      return fmt::format("{} was killed by {}", program_, signal_name(status->signal));
    return fmt::format("{} ended unexpectedly{}{}", program_, last_stray_line_.empty() ? "" : ": ",
                       last_stray_line_);
  }

  std::string program_;
  Repair repair_;
  Process process_;
  Fd socket_;
  LineBuffer lines_{kMaxMessageBytes};
  std::ofstream log_;
  std::string last_stray_line_;
};

}  // namespace

std::unique_ptr<MiChannel> start_mi_debugger(const std::string& program,
                                             const std::vector<std::string>& commands, Repair repair) {
  return std::make_unique<ProcessChannel>(program, commands, repair);
}

std::string MiSession::console(const std::string& command) {
  return "-interpreter-exec console " + mi_quote(command);
}

std::optional<MiRecord> MiSession::next_record(Clock::time_point deadline) {
  while (true) {
    if (const auto line = channel_->read_line(std::min(deadline, Clock::now() + 100ms))) {
      MiRecord record = parse_mi_line(*line);
      if (record.kind == MiRecord::Kind::kExec && record.name == "stopped") stops_.push_back(record.fields);
      // What a start command reports comes out in the first result after it.
      if (record.name == "stopped" || record.fields.contains("exception_name")) said_ += *line + "\n";
      if (record.kind == MiRecord::Kind::kConsole) said_ += record.text;
      if (said_.size() > 2 * kRemembered) said_.erase(0, said_.size() - kRemembered);
      return record;
    }
    if (Clock::now() >= deadline) return std::nullopt;
    if (abandoned_ && abandoned_()) throw DebuggerLost("the program has ended");
  }
}

MiReply MiSession::attempt(const std::string& command) {
  if (command.find_first_of("\r\n") != std::string::npos) fail("an MI command must be one line");
  channel_->write_line(fmt::format("{}{}", ++last_token_, command));
  const Clock::time_point deadline = Clock::now() + kCommandPatience;
  MiReply reply;
  while (std::optional<MiRecord> record = next_record(deadline)) {
    if (record->kind == MiRecord::Kind::kConsole) reply.console += record->text;
    if (record->kind == MiRecord::Kind::kLog) reply.log += record->text;
    if (record->kind == MiRecord::Kind::kResult && record->token == last_token_) {
      reply.fields = std::move(record->fields);
      reply.raw = std::move(record->text);
      reply.failed = record->name == "error";
      return reply;
    }
  }
  throw DebuggerLost(
      fmt::format("the native debugger did not answer in {} seconds", kCommandPatience.count()));
}

MiReply MiSession::run(const std::string& command) {
  MiReply reply = attempt(command);
  if (reply.failed) throw Error(reply.fields.value("msg", "the native debugger refused " + command));
  return reply;
}

MiReply MiSession::list_frames(const std::string& arguments) {
  const std::string limit = attempt("-gdb-show backtrace limit").fields.value("value", "unlimited");
  attempt("-gdb-set backtrace limit unlimited");
  MiReply reply = attempt("-stack-list-frames " + arguments);
  attempt("-gdb-set backtrace limit " + limit);
  return reply;
}

std::optional<Json> MiSession::next_stop(Clock::time_point deadline) {
  while (stops_.empty()) {
    if (!next_record(deadline)) return std::nullopt;
  }
  Json stop = std::move(stops_.front());
  stops_.pop_front();
  return stop;
}

}  // namespace pkdb
