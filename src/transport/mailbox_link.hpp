// The supervisor's end of one debug launch's service (src/parking/service.hpp).
#pragma once

#include <functional>

#include "support/fd.hpp"
#include "transport/transport.hpp"

namespace pkdb {

class MailboxLink : public Transport {
 public:
  // Called now and then while an answer is awaited. It throws Error if none can come.
  using Attend = std::function<void()>;

  // `orders` is the address of the launch's orders, by which the engine knows it.
  MailboxLink(Fd socket, uint64_t orders, Attend attend);

  uint64_t orders() const { return orders_; }
  // False once the launch has ended.
  bool open() const { return static_cast<bool>(socket_); }
  bool is_parked() const { return is_parked_; }

  int fd() const override { return socket_.get(); }
  std::optional<Halt> poll() override;
  void resume() override;
  std::string read(Space space, uint64_t address, size_t size) override;
  void write(Space space, uint64_t address, std::string_view bytes) override;
  // Does not wait. For all but the last of several writes to one block: what fails one fails the last.
  void write_ahead(Space space, uint64_t address, std::string_view bytes);

 private:
  void send(const parking::Request& request, std::string_view bytes = {});
  // The next answer's bytes; none if it was not the answer to a request.
  std::optional<std::string> receive();
  std::string await_answer();

  Fd socket_;
  uint64_t orders_;
  Attend attend_;
  bool is_parked_ = false;
  bool has_news_ = false;
  uint64_t unanswered_ = 0;  // requests, those that were given up among them
};

}  // namespace pkdb
