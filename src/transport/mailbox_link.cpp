#include "transport/mailbox_link.hpp"

#include "support/error.hpp"
#include "support/link.hpp"

namespace pkdb {

using parking::Answer;
using parking::Request;

MailboxLink::MailboxLink(Fd socket, uint64_t orders, Attend attend)
    : socket_(std::move(socket)), orders_(orders), attend_(std::move(attend)) {
  write_all(socket_.get(), "!");  // The service may begin.
}

void MailboxLink::send(const Request& request, std::string_view bytes) {
  if (!write_all(socket_.get(), std::string(bytes_of(request)).append(bytes))) socket_.close();
}

std::optional<std::string> MailboxLink::receive() {
  Answer answer{};
  std::string bytes;
  if (read_all(socket_.get(), &answer, sizeof answer) && answer.bytes <= kMaxMessageBytes) {
    bytes.resize(answer.bytes);
    if (read_all(socket_.get(), bytes.data(), bytes.size())) {
      if (answer.kind == Answer::kParked) is_parked_ = has_news_ = true;
      if (answer.kind == Answer::kParked || --unanswered_ != 0) return std::nullopt;
      if (answer.kind == Answer::kFailed) throw Error(bytes);
      return bytes;
    }
  }
  socket_.close();
  is_parked_ = has_news_ = false;
  return std::nullopt;
}

std::string MailboxLink::await_answer() {
  for (++unanswered_; open();) {
    if (!wait_readable({fd()}, after(std::chrono::milliseconds(100)))) {
      attend_();
    } else if (std::optional<std::string> bytes = receive()) {
      return std::move(*bytes);
    }
  }
  fail("the launch has ended");
}

std::optional<Halt> MailboxLink::poll() {
  try {
    while (open() && wait_readable({fd()}, Clock::now())) receive();
  } catch (const Error&) {
    // The answer to a request that has been given up.
  }
  return std::exchange(has_news_, false) ? std::optional(Halt::kParked) : std::nullopt;
}

void MailboxLink::resume() {
  if (std::exchange(is_parked_, false)) send({.kind = Request::kGoOn});
}

std::string MailboxLink::read(Space space, uint64_t address, size_t size) {
  send({Request::kRead, space, address, size});
  return await_answer();
}

void MailboxLink::write(Space space, uint64_t address, std::string_view bytes) {
  send({Request::kWrite, space, address, bytes.size()}, bytes);
  await_answer();
}

void MailboxLink::write_ahead(Space space, uint64_t address, std::string_view bytes) {
  send({Request::kWrite, space, address, bytes.size()}, bytes);
  ++unanswered_;
}

}  // namespace pkdb
