#include "parking/service.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "support/blocked_signals.hpp"
#include "support/error.hpp"

namespace pkdb::parking {

void let_go_for_good(Memory& memory, OrdersRange orders) {
  try {
    memory.write(orders.space, orders.address, std::string(orders.bytes, '\0'));
  } catch (const Error&) {
    // It goes on all the same, from one stop to the next.
  }
  memory.let_go();
}

Service::Service(Fd supervisor, probe::Mailbox& mailbox, OrdersRange orders, Gpu* gpu)
    : supervisor_(std::move(supervisor)),
      ending_(eventfd(0, EFD_CLOEXEC)),
      orders_(orders),
      memory_(mailbox, gpu) {
  if (!ending_) fail_errno("cannot attend to the launch");
  const BlockedSignals blocked;
  thread_ = std::thread(&Service::serve, this);
}

Service::~Service() {
  eventfd_write(ending_.get(), 1);
  shutdown(supervisor_.get(), SHUT_RDWR);  // A child that was forked meanwhile has the socket too.
  thread_.join();
}

bool Service::wait() {
  using namespace std::chrono_literals;
  // A step is over in microseconds. The longer a kernel has run, the less a short delay matters.
  const std::chrono::nanoseconds delay =
      std::clamp<Clock::duration>((Clock::now() - running_since_) / 16, 20us, 2ms);
  const timespec timeout{0, delay.count()};
  std::array<pollfd, 2> fds{
      {{has_lost_supervisor_ ? -1 : supervisor_.get(), POLLIN, 0}, {ending_.get(), POLLIN, 0}}};
  ppoll(fds.data(), fds.size(), has_announced_ ? nullptr : &timeout, nullptr);
  has_ended_ = (fds[1].revents & POLLIN) != 0;
  return fds[0].revents != 0;
}

bool Service::send(Answer::Kind kind, std::string_view bytes) {
  const Answer answer{kind, bytes.size()};
  return write_all(supervisor_.get(), std::string(bytes_of(answer)).append(bytes));
}

bool Service::answer_request() {
  Request request{};
  if (!read_all(supervisor_.get(), &request, sizeof request)) return false;
  if (request.kind == Request::kGoOn) {
    if (std::exchange(has_announced_, false)) memory_.let_go();
    running_since_ = Clock::now();
    return true;
  }
  std::string given(request.kind == Request::kWrite ? request.bytes : 0, '\0');
  if (!read_all(supervisor_.get(), given.data(), given.size())) return false;
  try {
    if (request.kind == Request::kRead)
      return send(Answer::kDone, memory_.read(request.space, request.address, request.bytes));
    memory_.write(request.space, request.address, given);
    return send(Answer::kDone);
  } catch (const std::exception& error) {
    return send(Answer::kFailed, error.what());
  }
}

void Service::serve() {
  for (bool is_heard = static_cast<bool>(supervisor_); is_heard && !has_ended_;) {
    if (!has_announced_ && memory_.is_parked()) {
      has_announced_ = true;
      is_heard = send(Answer::kParked);
    }
    if (wait() && !has_ended_) is_heard = answer_request();
  }
  run_alone();
}

void Service::run_alone() {
  has_lost_supervisor_ = true;
  has_announced_ = false;
  for (; !has_ended_; wait()) {
    if (!memory_.is_parked()) continue;
    let_go_for_good(memory_, orders_);
    running_since_ = Clock::now();
  }
}

}  // namespace pkdb::parking
