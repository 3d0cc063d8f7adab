// Keeps one agent up to date with the user's wishes.
//
// The agent reads its link only when it has asked something, so orders ride on whatever is sent to it next,
// and only the parts that have changed. The agent can also be called while the program runs.
// It ignores a call that comes as it leaves its prompt, so an unanswered one is repeated. Ever more seldom,
// because a call that waits behind a blocked thread is not lost.
#pragma once

#include "engine/shared_state.hpp"

namespace pkdb {

class OrderSender {
 public:
  OrderSender(SharedState& shared, TargetLink& link) : shared_(shared), link_(link) {}

  // `message` is a reply or a command.
  template <class Message>
  Message with_orders(Message message) {
    const auto [breakpoints, settings] = current();
    if (std::exchange(breakpoints_sent_, breakpoints) != Json(breakpoints)) message.breakpoints = breakpoints;
    if (std::exchange(settings_sent_, settings) != Json(settings)) message.settings = settings;
    if (!reloads_.empty()) message.reload = std::exchange(reloads_, {});
    return message;
  }
  bool has_news() const;
  // With no name, every kernel.
  void order_reload(const std::string& kernel) { reloads_.push_back(kernel); }

  bool sends_host_breakpoints() const { return !link_.is_child() || has_launched_; }
  void note_first_launch() { has_launched_ = true; }

  void call(bool is_repeat, bool is_observed);
  void stop_calling() { call_again_at_.reset(); }
  const Deadline& call_again_at() const { return call_again_at_; }

 private:
  std::pair<std::vector<orders::Breakpoint>, orders::Settings> current() const;

  SharedState& shared_;
  TargetLink& link_;
  Json breakpoints_sent_;
  Json settings_sent_;
  std::vector<std::string> reloads_;
  Deadline call_again_at_;
  std::chrono::milliseconds patience_{};
  bool has_launched_ = false;
};

}  // namespace pkdb
