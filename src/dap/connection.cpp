#include "dap/connection.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include "engine/interrupts.hpp"

namespace pkdb::dap {
namespace {

constexpr size_t kChunkBytes = 65536;  // all that a pipe holds
// Once the editor has left, a request that never ends is not waited for. The supervisors clean up.
constexpr auto kTimeToLeave = std::chrono::seconds(20);

// How much of the text comes before a UTF-8 character that has not all arrived.
size_t whole_characters(std::string_view text) {
  for (size_t back = 1; back <= 3 && back <= text.size(); ++back) {
    const auto byte = static_cast<unsigned char>(text[text.size() - back]);
    const size_t length = byte >= 0xF0 ? 4 : byte >= 0xE0 ? 3 : byte >= 0xC0 ? 2 : 1;
    if ((byte & 0xC0) != 0x80) return text.size() - (length > back ? back : 0);
  }
  return text.size();
}

Json response_to(const Request& request, bool success) {
  return {
      {"type", "response"}, {"request_seq", request.seq}, {"command", request.command}, {"success", success}};
}

}  // namespace

Connection::Connection()
    : input_(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)),
      output_(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)),
      wake_(socket_pair()),
      finish_(socket_pair()) {
  dup2(Fd(open("/dev/null", O_RDONLY)).get(), STDIN_FILENO);
  int number = STDOUT_FILENO;
  for (Stream& stream : streams_) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("pipe");
    stream.pipe = Fd(ends[0]);
    dup2(Fd(ends[1]).get(), number++);
  }
  interrupts::install();
  thread_ = std::thread(&Connection::serve, this);
}

Connection::~Connection() {
  finish_.first.close();
  thread_.join();
}

void Connection::serve() {
  while (!wait_readable({finish_.second.get()}, Clock::now())) {
    wait_readable({input_.get(), streams_[0].pipe.get(), streams_[1].pipe.get(), finish_.second.get()},
                  leave_by_);
    if (is_disconnecting_) leave_by_.reset();  // The program's clean-up has limits of its own.
    if (passed(leave_by_)) _exit(1);
    if (wait_readable({input_.get()}, Clock::now())) read_requests();
    const std::lock_guard guard(lock_);
    relay_output();
  }
}

void Connection::read_requests() {
  std::string chunk(kChunkBytes, '\0');
  const ssize_t count = read(input_.get(), chunk.data(), chunk.size());
  if (count < 0 && (errno == EINTR || errno == EAGAIN)) return;
  if (count <= 0) {
    input_.close();
    return accept({.seq = -1, .command = "disconnect"});
  }
  reader_.feed({chunk.data(), static_cast<size_t>(count)});
  while (true) {
    try {
      const std::optional<std::string> body = reader_.next();
      if (!body) return;
      accept(parse_request(*body));
    } catch (const Error& error) {
      accept({.problem = error.what()});
    }
  }
}

void Connection::accept(Request request) {
  const std::lock_guard guard(lock_);
  if (request.command == "disconnect" && request.problem.empty()) leave_by_ = after(kTimeToLeave);
  if (request.command == "cancel" && request.arguments.has("requestId")) {
    const Json& cancelled = request.arguments.json()["requestId"];
    if (in_progress_ && cancelled == *in_progress_) std::raise(SIGINT);
    for (Request& waiting : requests_) {
      if (cancelled == waiting.seq) waiting.problem = "cancelled";
    }
  }
  requests_.push_back(std::move(request));
  ::send(wake_.first.get(), "!", 1, MSG_DONTWAIT);
}

std::optional<Request> Connection::next_request() {
  const std::lock_guard guard(lock_);
  // A cancel that came too late for its request must not pause the program.
  if (std::exchange(in_progress_, std::nullopt)) interrupts::take();
  if (requests_.empty()) {
    for (char mark = 0; recv(fd(), &mark, 1, MSG_DONTWAIT) == 1;) {
    }
    return std::nullopt;
  }
  Request request = std::move(requests_.front());
  requests_.pop_front();
  in_progress_ = request.seq;
  if (request.command == "disconnect" && request.problem.empty()) is_disconnecting_ = true;
  return request;
}

void Connection::relay_output() {
  for (Stream& stream : streams_) {
    if (!wait_readable({stream.pipe.get()}, Clock::now())) continue;
    std::string chunk(kChunkBytes, '\0');
    const ssize_t count = read(stream.pipe.get(), chunk.data(), chunk.size());
    std::string text = stream.unfinished.append(chunk, 0, std::max<ssize_t>(count, 0));
    stream.unfinished.erase(0, whole_characters(text));
    text.resize(text.size() - stream.unfinished.size());
    if (!text.empty())
      send({{"type", "event"},
            {"event", "output"},
            {"body", {{"category", stream.category}, {"output", text}}}});
  }
}

void Connection::send(Json message) {
  message["seq"] = ++last_seq_;
  write_all(output_.get(), framed(dump_json(message)));
}

void Connection::event(const std::string& name, Json body) {
  const std::lock_guard guard(lock_);
  relay_output();
  send({{"type", "event"}, {"event", name}, {"body", std::move(body)}});
}

void Connection::respond(const Request& request, Json body) {
  Json response = response_to(request, true);
  if (!body.is_null()) response["body"] = std::move(body);
  const std::lock_guard guard(lock_);
  relay_output();
  if (request.seq >= 0) send(std::move(response));
}

void Connection::refuse(const Request& request, const std::string& message) {
  Json response = response_to(request, false);
  response["message"] = message;
  response["body"]["error"] = {{"id", 1},
                               {"format", "{_text}"},
                               {"variables", {{"_text", message}}},
                               {"showUser", request.command == "launch" || request.command == "attach"}};
  const std::lock_guard guard(lock_);
  send(std::move(response));
}

}  // namespace pkdb::dap
