#include "engine/diagnosis/gpu_watch.hpp"

#include <gtest/gtest.h>

#include <functional>

namespace pkdb {
namespace {

struct Watched {
  int looks = 0;
  std::optional<int> hang_at;  // in seconds
};

// Ten minutes of a program under a timeout of a minute. Both functions take the time in seconds.
Watched watch_program(const std::function<GpuWatch::Heartbeat(int)>& heartbeat,
                      const std::function<std::vector<std::string>(int)>& running) {
  constexpr double kTimeout = 60;
  GpuWatch watch;
  Watched result;
  for (int second = 0; second < 600 && !result.hang_at; ++second) {
    const Clock::time_point now = Clock::time_point(std::chrono::hours(1)) + std::chrono::seconds(second);
    if (!watch.should_look(heartbeat(second), kTimeout, now)) continue;
    ++result.looks;
    if (watch.saw(running(second), kTimeout, now)) result.hang_at = second;
  }
  return result;
}

std::vector<std::string> one_kernel(int /*second*/) {
  return {"0/7"};
}

std::vector<std::string> short_kernels(int second) {
  return {std::to_string(second / 50)};
}

GpuWatch::Heartbeat blocked(int /*second*/) {
  return {.serial = 1};
}

TEST(GpuWatch, AStuckKernelIsAHangAfterTheTimeoutAndAQuarter) {
  EXPECT_EQ(watch_program(blocked, one_kernel).hang_at, 75);
}

TEST(GpuWatch, AlsoWhenPythonPollsForIt) {
  const auto polling = [](int second) { return GpuWatch::Heartbeat{static_cast<uint64_t>(second), 1}; };
  EXPECT_EQ(watch_program(polling, one_kernel).hang_at, 75);
}

TEST(GpuWatch, AlsoWhenTheGpuClaimsToBeIdle) {
  const auto lying = [](int) { return GpuWatch::Heartbeat{.idle = true}; };
  EXPECT_EQ(watch_program(lying, one_kernel).hang_at, 120);
}

TEST(GpuWatch, AQueueOfShorterKernelsIsNone) {
  EXPECT_EQ(watch_program(blocked, short_kernels).hang_at, std::nullopt);
}

TEST(GpuWatch, AProgramThatGetsOnIsLeftAlone) {
  const auto launching = [](int second) { return GpuWatch::Heartbeat{0, static_cast<uint64_t>(second)}; };
  const auto training = [](int second) { return GpuWatch::Heartbeat{static_cast<uint64_t>(second), 0}; };
  EXPECT_EQ(watch_program(launching, short_kernels).looks, 0);
  EXPECT_EQ(watch_program(training, short_kernels).looks, 0);
}

TEST(GpuWatch, OneRecordedLaunchCostsTwoLooksAtMost) {
  const auto training = [](int second) { return GpuWatch::Heartbeat{static_cast<uint64_t>(second), 1}; };
  EXPECT_EQ(watch_program(training, short_kernels).looks, 2);
}

TEST(GpuWatch, ALongSleepWithAnIdleGpuCostsOneLook) {
  const auto sleeping = [](int) { return GpuWatch::Heartbeat{0, 1, true}; };
  EXPECT_EQ(watch_program(sleeping, [](int) { return std::vector<std::string>(); }).looks, 1);
}

}  // namespace
}  // namespace pkdb
