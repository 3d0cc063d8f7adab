#include "supervisor/heartbeat.hpp"

#include <sys/socket.h>

namespace pkdb {
namespace {

using namespace std::chrono_literals;

// The thread may be waiting, and not reading: then questions that do not fit are lost.
bool ask_thread(const Link& link, char question) {
  return link.open() && send(link.fd(), &question, 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

}  // namespace

void Heartbeat::connect_python(Link link) {
  python_ = std::move(link);
  has_started_ = true;
}

void Heartbeat::read() {
  if (owes_release_) owes_release_ = !ask_thread(python_, 'r');
  for (Link* const link : {&python_, &libraries_}) {
    try {
      while (const std::optional<Json> answer = link->open() ? link->poll() : std::nullopt) {
        match(
            answer->get<reporter::Answer>(), [&](const reporter::Beats& beats) { beats_ = beats.count; },
            [&](const reporter::Stack& stack) { stack_ = stack; }, [&](reporter::Held) { --holds_awaited_; },
            [&](reporter::Loaded) { --loads_awaited_; }, [&](reporter::Context) { has_context_ = true; },
            [&](reporter::Flushed) { has_flushed_ = true; },
            [&](const reporter::Allocated& each) {
              allocation_ = each.allocation;
              --allocations_awaited_;
            });
      }
    } catch (const std::exception&) {
      link->close();
    }
  }
}

void Heartbeat::wait_until(const std::function<bool()>& done, std::chrono::milliseconds most) {
  const Deadline deadline = after(most);
  for (read(); !done() && python_.open() && !passed(deadline); read()) wait_readable(fds(), deadline);
}

uint64_t Heartbeat::beats() {
  ask_thread(python_, 'b');
  return beats_;
}

std::vector<launches::HostFrame> Heartbeat::python_stack() {
  stack_.reset();
  if (holds_awaited_ == 0 && ask_thread(python_, 's')) wait_until([&] { return stack_.has_value(); }, 250ms);
  return stack_.value_or(reporter::Stack{}).frames;
}

Heartbeat::Hazard Heartbeat::hold(bool needs_context) {
  if (!has_started_) return Hazard::kNone;
  // If the GIL does not come, its owner is in native code, and will give it up as soon as it is back.
  if (!is_holding_ && ask_thread(python_, 'h')) ++holds_awaited_;
  is_holding_ = true;
  owes_release_ = false;
  wait_until([&] { return holds_awaited_ == 0; }, 100ms);
  if (loads_awaited_ == 0) {
    if (needs_context && !has_context_) ask_thread(libraries_, 'c');
    if (ask_thread(libraries_, 'l')) ++loads_awaited_;
  }
  wait_until([&] { return loads_awaited_ == 0; }, 200ms);
  if (!python_.open() || !libraries_.open()) return Hazard::kEnding;
  if (loads_awaited_ != 0) return Hazard::kLoading;
  return needs_context && !has_context_ ? Hazard::kNoContext : Hazard::kNone;
}

void Heartbeat::flush_files() {
  has_flushed_ = false;
  if (!python_stack().empty() && ask_thread(python_, 'w')) wait_until([&] { return has_flushed_; }, 10s);
}

bool Heartbeat::ask_for_copy() {
  return ask_thread(python_, 'f');
}

copies::Shared Heartbeat::share(uint64_t address) {
  read();
  if (allocations_awaited_ != 0 || !ask_thread(libraries_, 'a')) return {};
  write_all(libraries_.fd(), bytes_of(address));
  ++allocations_awaited_;
  wait_until([&] { return allocations_awaited_ == 0; }, 1s);
  return {allocations_awaited_ == 0 ? allocation_ : std::nullopt};
}

void Heartbeat::release() {
  if (std::exchange(is_holding_, false)) owes_release_ = !ask_thread(python_, 'r');
}

}  // namespace pkdb
