// The two streams to the editor.
//
// The protocol is moved off descriptors 0, 1 and 2 before anything is started, so that nothing which the
// program, a compiler or a launcher reads or prints can touch it. They inherit no input, and two pipes whose
// contents become `output` events. A thread serves these and the editor's input, since the engine may be
// waiting for a program that is itself waiting to print.
#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <mutex>
#include <thread>

#include "dap/framing.hpp"
#include "dap/request.hpp"
#include "support/fd.hpp"

namespace pkdb::dap {

class Connection {
 public:
  Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // Readable when there may be a request.
  int fd() const { return wake_.second.get(); }
  // Until the next call, a `cancel` of the one returned acts as Ctrl-C. The end of input is a `disconnect`.
  std::optional<Request> next_request();

  // Whatever the program has printed so far goes first.
  void event(const std::string& name, Json body = Json::object());
  void respond(const Request& request, Json body);
  void refuse(const Request& request, const std::string& message);

 private:
  struct Stream {
    const char* category;
    Fd pipe;
    std::string unfinished;  // the start of a character
  };

  void serve();
  void read_requests();
  void accept(Request request);
  // The caller of these two holds the lock.
  void relay_output();
  void send(Json message);

  Fd input_;
  Fd output_;
  std::array<Stream, 2> streams_{{{"stdout"}, {"stderr"}}};
  std::pair<Fd, Fd> wake_;
  std::pair<Fd, Fd> finish_;
  FrameReader reader_;
  Deadline leave_by_;
  std::atomic<bool> is_disconnecting_ = false;

  std::mutex lock_;
  std::deque<Request> requests_;
  std::optional<int64_t> in_progress_;
  int64_t last_seq_ = 0;
  std::thread thread_;
};

}  // namespace pkdb::dap
