// The supervisor's end of the heartbeat, which src/python/heartbeat.cpp describes.
#pragma once

#include <functional>
#include <vector>

#include "protocol/supervisor.hpp"
#include "support/link.hpp"

namespace pkdb {

class Heartbeat {
 public:
  using Hazard = supervisor::Hazard;

  void connect_python(Link link);
  void connect_libraries(Link link) { libraries_ = std::move(link); }
  std::vector<int> fds() const { return {python_.fd(), libraries_.fd()}; }
  // Takes the answers that have come. Never waits.
  void read();

  bool has_started() const { return has_started_; }
  // Grows for as long as the program's main thread is running Python.
  uint64_t beats();
  // Empty if Python does not answer soon.
  std::vector<launches::HostFrame> python_stack();

  // Keeps Python from running until `release`, whatever the hazard. Waits only briefly.
  Hazard hold(bool needs_context);
  void release();
  bool is_holding() const { return is_holding_; }
  bool has_gil() const { return is_holding_ && holds_awaited_ == 0; }

  // Has what the program has written saved, if Python can be had soon.
  void flush_files();
  // False if there is no thread to ask.
  bool ask_for_copy();
  // Nothing if the driver does not answer soon.
  copies::Shared share(uint64_t address);

 private:
  void wait_until(const std::function<bool()>& done, std::chrono::milliseconds most);

  Link python_;
  Link libraries_;
  uint64_t beats_ = 0;
  std::optional<reporter::Stack> stack_;
  std::optional<copies::Allocation> allocation_;
  int allocations_awaited_ = 0;
  int holds_awaited_ = 0;
  int loads_awaited_ = 0;
  bool has_flushed_ = false;
  bool has_started_ = false;
  bool has_context_ = false;
  bool is_holding_ = false;
  bool owes_release_ = false;
};

}  // namespace pkdb
