#include "parking/lookout.hpp"

#include "support/blocked_signals.hpp"
#include "support/error.hpp"

namespace pkdb::parking {
namespace {

constexpr std::chrono::milliseconds kBetweenLooks(1);
constexpr int kIdleLooks = 500;

}  // namespace

void Lookout::begin(probe::Mailbox& mailbox, OrdersRange orders, std::unique_ptr<Gpu> gpu) {
  const std::lock_guard lock(mutex_);
  if (looks_left_ == 0) {
    if (thread_.joinable()) thread_.join();  // It has let go of the lock for the last time.
    const BlockedSignals blocked;
    thread_ = std::thread(&Lookout::keep_watch, this);
  }
  looks_left_ = kIdleLooks;
  if (!launches_.empty()) attend(launches_.back(), true);  // It is steered with the one that it makes.
  Memory(mailbox, nullptr).let_go();
  launches_.push_back({mailbox, orders, std::move(gpu)});
}

std::string Lookout::end() {
  const std::lock_guard lock(mutex_);
  std::string failure = std::move(launches_.back().failure);
  launches_.pop_back();
  return failure;
}

void Lookout::rest() {
  std::unique_lock lock(mutex_);
  if (!launches_.empty() || !thread_.joinable()) return;
  looks_left_ = 0;
  std::thread resting = std::move(thread_);
  lock.unlock();
  told_to_rest_.notify_one();
  resting.join();
}

void Lookout::attend(Launch& launch, bool is_wanted) {
  Memory memory(launch.mailbox, launch.gpu.get());
  if (launch.service || !(is_wanted || memory.is_parked())) return;
  try {
    if (launch.failure.empty()) {
      launch.service = std::make_unique<Service>(connect_(launch.orders.address), launch.mailbox,
                                                 launch.orders, launch.gpu.get());
      return;
    }
  } catch (const std::exception& error) {
    launch.failure = error.what();
  }
  if (memory.is_parked()) let_go_for_good(memory, launch.orders);
}

void Lookout::keep_watch() {
  std::unique_lock lock(mutex_);
  while (looks_left_ != 0) {
    launches_.empty() ? void(--looks_left_) : attend(launches_.back(), is_wanted_());
    if (looks_left_ != 0) told_to_rest_.wait_for(lock, kBetweenLooks);
  }
}

}  // namespace pkdb::parking
