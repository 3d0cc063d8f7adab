// The thread that starts a debug launch's service (service.hpp) once there is something to serve.
//
// Most debug launches never park, and are over long before a service could have connected. So one thread
// looks at the running launch's mailbox every millisecond, and a launch pays only for a lock. The thread has
// no descriptor that the program might close, and ends when launches have stopped coming.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>

#include "parking/service.hpp"

namespace pkdb::parking {

class Lookout {
 public:
  // `is_wanted`: the supervisor waits for the latest launch's service. `connect` makes a link to it for the
  // orders at an address, or throws Error.
  Lookout(std::function<bool()> is_wanted, std::function<Fd(uint64_t)> connect)
      : is_wanted_(std::move(is_wanted)), connect_(std::move(connect)) {}
  ~Lookout() { rest(); }

  // Launches may nest. `gpu` is null for one on the CPU.
  void begin(probe::Mailbox& mailbox, OrdersRange orders, std::unique_ptr<Gpu> gpu);
  // The innermost one has ended. Returns why its threads were let go unseen, if they were.
  std::string end();
  // Ends the thread now, unless a launch is running.
  void rest();

 private:
  struct Launch {
    probe::Mailbox& mailbox;
    OrdersRange orders;
    std::unique_ptr<Gpu> gpu;
    std::unique_ptr<Service> service;
    std::string failure;
  };

  void keep_watch();
  void attend(Launch& launch, bool is_wanted);

  std::function<bool()> is_wanted_;
  std::function<Fd(uint64_t)> connect_;
  std::mutex mutex_;
  std::condition_variable told_to_rest_;
  std::list<Launch> launches_;  // outer code first
  int looks_left_ = 0;          // before the thread ends
  std::thread thread_;
};

}  // namespace pkdb::parking
