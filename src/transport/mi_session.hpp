// A conversation with a native debugger in GDB/MI.
#pragma once

#include <deque>
#include <fstream>
#include <functional>
#include <memory>

#include "support/error.hpp"
#include "support/process.hpp"
#include "transport/mi_parser.hpp"

namespace pkdb {

// The debugger has died or no longer answers.
class DebuggerLost : public Error {
 public:
  using Error::Error;
};

// Lines to and from the debugger. Tests put a recording in its place.
class MiChannel {
 public:
  virtual ~MiChannel() = default;
  virtual void write_line(const std::string& line) = 0;
  // None at the deadline. Throws DebuggerLost at the end of the stream.
  virtual std::optional<std::string> read_line(Clock::time_point deadline) = 0;
  // Readable when there may be a line.
  virtual int fd() const = 0;
  // Ends the debugger before it can do anything more to the program.
  virtual void kill() {}
};

// Is given the debugger's process as soon as that speaks MI, and so is no longer a wrapper script.
using Repair = void (*)(pid_t);

// Starts `program` as an MI debugger that first runs `commands`. With $PKDB_MI_LOG, the conversation is
// appended to that file.
std::unique_ptr<MiChannel> start_mi_debugger(const std::string& program,
                                             const std::vector<std::string>& commands = {},
                                             Repair repair = nullptr);

struct MiReply {
  Json fields;
  std::string console;  // what the command printed
  std::string log;      // its warnings
  std::string raw;      // the result record as it came
  bool failed = false;
};

class MiSession {
 public:
  // `abandoned` is asked during long waits; if it says yes, the debugger counts as lost.
  explicit MiSession(std::unique_ptr<MiChannel> channel, std::function<bool()> abandoned = {})
      : channel_(std::move(channel)), abandoned_(std::move(abandoned)) {}

  int fd() const { return channel_->fd(); }
  void kill() { channel_->kill(); }

  // An error result is returned, not thrown.
  MiReply attempt(const std::string& command);
  // Throws Error with the debugger's message.
  MiReply run(const std::string& command);
  MiReply run_console(const std::string& command) { return run(console(command)); }
  // -stack-list-frames, with any limit on unwinding lifted meanwhile.
  MiReply list_frames(const std::string& arguments);
  static std::string console(const std::string& command);

  // The fields of the next `*stopped` record, if one comes by the deadline.
  std::optional<Json> next_stop(Clock::time_point deadline);

  // The latest of what it has printed, with every record that tells of a stop or an exception.
  const std::string& said() const { return said_; }

 private:
  std::optional<MiRecord> next_record(Clock::time_point deadline);

  std::unique_ptr<MiChannel> channel_;
  std::function<bool()> abandoned_;
  std::deque<Json> stops_;
  std::string said_;
  int64_t last_token_ = 0;
};

}  // namespace pkdb
