// Freezing a process under the real gdb.
#include "transport/debugger.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

namespace pkdb {
namespace {

struct SharedWithChild {
  std::atomic<bool> is_ready;
  std::atomic<bool> traps;
  std::atomic<int> resizes;
};

SharedWithChild* with_child = nullptr;

[[noreturn]] void be_debugged() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_PTRACER, getppid());
  std::signal(SIGWINCH, [](int) { ++with_child->resizes; });
  std::signal(SIGTRAP, [](int) {});
  for (int count = 0; count < 3; ++count) {
    std::thread([] {
      while (true) usleep(100);
    }).detach();
  }
  with_child->is_ready = true;
  for (useconds_t turn = 0;; ++turn) {
    usleep(turn * 37 % 500);
    if (with_child->traps) raise(SIGTRAP);
  }
}

class UnderGdb : public testing::Test {
 protected:
  void SetUp() override {
    void* const memory =
        mmap(nullptr, sizeof(SharedWithChild), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ASSERT_NE(memory, MAP_FAILED);
    with_child = new (memory) SharedWithChild{};
    child_ = fork();
    ASSERT_GE(child_, 0);
    if (child_ == 0) be_debugged();
    while (!with_child->is_ready) usleep(1000);
    DebuggerChoice choice = choose_debugger(Device::kCpu);
    MiSession mi(start_mi_debugger(choice.program, Debugger::start_commands(*choice.backend, child_)));
    debugger_ = std::make_unique<Debugger>(std::move(mi), std::move(choice.backend), child_);
  }

  void TearDown() override {
    if (child_ > 0) kill(child_, SIGKILL);
    debugger_.reset();
    if (child_ > 0) waitpid(child_, nullptr, 0);
  }

  pid_t child_ = 0;
  std::unique_ptr<Debugger> debugger_;
};

TEST_F(UnderGdb, AFreezeMayMeetATrap) {
  with_child->traps = true;
  for (useconds_t turn = 0; turn < 500; ++turn) {
    debugger_->resume();
    usleep(turn * 53 % 1000);
    ASSERT_TRUE(debugger_->freeze());
  }
}

TEST_F(UnderGdb, TheProgramHearsOfAResizeAndNotOfAFreeze) {
  for (int turn = 0; turn < 20; ++turn) {
    debugger_->resume();
    EXPECT_EQ(debugger_->freeze(), Halt::kAskedTo);
  }
  EXPECT_EQ(with_child->resizes, 0);

  debugger_->resume();
  kill(child_, SIGWINCH);
  for (const Deadline deadline = after(std::chrono::seconds(60)); with_child->resizes == 0; usleep(1000)) {
    ASSERT_FALSE(debugger_->poll());
    ASSERT_FALSE(passed(deadline));
  }
}

}  // namespace
}  // namespace pkdb
