// The supervisor's end of the reporter, which src/python/reporter.hpp describes.
#pragma once

#include <sys/types.h>

#include <list>
#include <map>

#include "supervisor/heartbeat.hpp"

namespace pkdb {

class ReporterSocket {
 public:
  // Starts to listen. Returns the abstract name to connect to, or nothing if there can be none.
  std::string open();
  // Lets every thread go, and hears no more.
  void close() { *this = {}; }
  std::vector<int> fds() const;
  // Never waits. The events for the engine since the last call. Only `program` is listened to.
  std::vector<reporter::Report> poll(pid_t program);

  // The reports of the threads that are held, oldest first.
  std::vector<reporter::CpuFault> held() const;
  void release();

  // What threads have answered to agent_signals::ask_if_in_driver.
  std::map<int64_t, bool>& threads_in_driver() { return threads_in_driver_; }

  Heartbeat& heartbeat() { return heartbeat_; }

  // Is given the link of a program that is ready to copy itself. Without it, the link is closed.
  std::function<void(Link)> on_copying;
  bool has_copied = false;

  // The services of the debug launches that have begun since the last call, with their orders' addresses.
  std::vector<std::pair<Fd, uint64_t>> take_launches() { return std::exchange(launches_, {}); }

 private:
  struct Caller {
    Link link;
    std::optional<reporter::Report> fault;  // It waits to be let go.
  };

  void accept_callers(pid_t program);

  Fd listener_;
  std::list<Caller> callers_;
  Heartbeat heartbeat_;
  std::vector<std::pair<Fd, uint64_t>> launches_;
  std::map<int64_t, bool> threads_in_driver_;
};

}  // namespace pkdb
