// The thread in the program's process that attends to one debug launch, from the moment that it is
// needed (lookout.hpp).
//
// It tells the supervisor when a kernel's thread has parked (src/probe/mailbox.hpp), serves the supervisor's
// reads and writes, and lets the thread go. It is native code because the launching thread may hold the GIL.
// It checks every address, so that no request can harm the program.
//
// If the supervisor goes, it clears the orders and lets go whoever parks. So a kernel
// never waits for a debugger that is no longer there.
#pragma once

#include <thread>

#include "parking/memory.hpp"

namespace pkdb::parking {

// The part of a control block that the engine writes.
struct OrdersRange {
  Space space;
  uint64_t address;
  uint64_t bytes;
};

// Clears the orders, and lets the parked thread go.
void let_go_for_good(Memory& memory, OrdersRange orders);

class Service {
 public:
  // `supervisor` may be closed. `gpu` is null for a launch on the CPU.
  Service(Fd supervisor, probe::Mailbox& mailbox, OrdersRange orders, Gpu* gpu);
  // The launch must have ended.
  ~Service();

 private:
  void serve();
  // False once the supervisor has gone.
  bool answer_request();
  bool send(Answer::Kind kind, std::string_view bytes = {});
  void run_alone();
  // Waits for the supervisor, or for the next look at the mailbox. Returns whether the supervisor has spoken.
  bool wait();

  Fd supervisor_;
  Fd ending_;  // an event, for the destructor
  OrdersRange orders_;
  Memory memory_;
  bool has_ended_ = false;
  bool has_lost_supervisor_ = false;
  bool has_announced_ = false;  // the thread that is parked
  Clock::time_point running_since_ = Clock::now();
  std::thread thread_;
};

}  // namespace pkdb::parking
