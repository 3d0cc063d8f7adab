// The parts of a target, each alone, against a supervisor whose replies are written beforehand.
#include "engine/target/target.hpp"

#include <gtest/gtest.h>

namespace pkdb {
namespace {

using Requests = std::vector<std::string>;

class RecordingConsole : public Console {
 public:
  void write(std::string_view text) override { said += text; }
  void notice(std::string_view text) override { line(text); }
  void progress(const std::optional<std::string>& /*text*/) override {}
  std::optional<std::string> read_line(const std::string& /*prompt*/) override { return std::nullopt; }

  std::string said;
};

class TargetPart : public testing::Test {
 protected:
  template <class... Reply>
  void will_reply(const Reply&... replies) {
    (supervisor_.send(as_reply(replies)), ...);
  }
  void will_refuse(const std::string& why) { supervisor_.send(as_failure(why)); }

  // The types of those that have been made since the last call.
  Requests requests() {
    Requests types;
    while (const std::optional<Json> request = supervisor_.poll()) types.push_back(request->at("type"));
    return types;
  }

  std::pair<Fd, Fd> sockets_ = socket_pair();
  Link supervisor_{std::move(sockets_.first)};
  TargetLink link_{Link(std::move(sockets_.second))};
  RecordingConsole console_;
  SharedState shared_{.console = console_, .evaluator = Evaluator({})};
  NativeDebugger debugger_{shared_, link_};
  DebugLaunches launches_{shared_, link_};
  KernelSearch search_{shared_, link_, debugger_};
  Interruption interruption_{link_, launches_, search_};
  const supervisor::Ring ring_{{{.kernel = "spin", .serial = 7, .running = true, .age = 100, .thread = 12}}};
};

TEST(HostStop, KeepsWhatTheHitsSayUntilTheStopComes) {
  Breakpoints table;
  const int id =
      table.add({.file = "/a.py", .line = 3, .temporary = true, .ignore = 1, .commands = {"p x"}}).id;
  HostStop host(table, 0);
  EXPECT_FALSE(host.count({.met = {id}, .passed = {{"1", 4}}}));
  EXPECT_EQ(table.find(id)->hits, 5);
  EXPECT_TRUE(host.count({.met = {id}}));
  EXPECT_EQ(table.find(id), nullptr);

  const StopNews news =
      host.begin({.reason = StopReason::kBreakpoint, .location = "here\n", .commands = {"up"}});
  EXPECT_EQ(news.banner, "Deleted breakpoint 1 at /a.py:3\n");
  EXPECT_EQ(news.commands, (std::vector<std::string>{"p x", "up"}));
  EXPECT_EQ(host.begin({.reason = StopReason::kStep}).banner, "");
}

TEST(HostStop, KnowsWhenTheLastStopHasBeenLeft) {
  Breakpoints table;
  HostStop host(table, 0);
  EXPECT_FALSE(host.is_under_way());
  host.begin({.reason = StopReason::kEntry});
  host.leave();
  EXPECT_TRUE(host.is_under_way());
  host.begin({.reason = StopReason::kEnd});
  EXPECT_TRUE(host.is_past_the_end());
  EXPECT_FALSE(host.has_left_the_last());
  host.leave();
  EXPECT_TRUE(host.has_left_the_last());
}

TEST_F(TargetPart, OrdersHoldOnlyWhatHasChanged) {
  OrderSender sender(shared_, link_);
  EXPECT_TRUE(sender.with_orders(orders::Orders{}).settings);
  EXPECT_FALSE(sender.has_news());
  shared_.breakpoints.add({.file = "/a.py", .line = 3});
  sender.order_reload("scale");
  const orders::Orders sent = sender.with_orders(orders::Orders{});
  EXPECT_TRUE(sent.breakpoints);
  EXPECT_FALSE(sent.settings);
  EXPECT_EQ(sent.reload, std::vector<std::string>{"scale"});
  EXPECT_FALSE(sender.has_news());
}

TEST_F(TargetPart, ADebuggerIsReleasedOnlyIfItHasAttached) {
  will_reply(supervisor::Attached{.stuck = true}, supervisor::Attached{}, Done{});
  EXPECT_FALSE(debugger_.attach(Device::kCuda, 10));
  debugger_.release();
  EXPECT_TRUE(debugger_.attach(Device::kCpu));
  debugger_.release();
  debugger_.release();
  EXPECT_EQ(requests(), (Requests{"attach", "attach", "detach"}));
}

TEST_F(TargetPart, ALaunchThatCannotBeFollowedIsRefusedOnceAndRuns) {
  const agent::DebugLaunch launch{.kernel = "deep",
                                  .policy = {.end = std::vector<int64_t>(probe::kMaxRank + 1)},
                                  .probes = probes::ThreadProbes{}};
  EXPECT_FALSE(launches_.begin(launch, false).orders);
  EXPECT_FALSE(launches_.begin(launch, false).orders);
  EXPECT_TRUE(launches_.empty());
  EXPECT_TRUE(console_.said.starts_with("*** Cannot stop in deep: a policy may have")) << console_.said;
  EXPECT_EQ(std::ranges::count(console_.said, '\n'), 1);
}

TEST_F(TargetPart, AKernelStopCallsOffTheHostStopThatCtrlCHadAskedFor) {
  interruption_.begin();
  EXPECT_TRUE(interruption_.answer_agent(false, true).stop);
  interruption_.note_kernel_stop(false);
  EXPECT_FALSE(interruption_.next_deadline());
  const agent::WhetherToStop answer = interruption_.answer_agent(false, true);
  EXPECT_FALSE(answer.stop);
  EXPECT_EQ(answer.action, orders::Action::kContinue);
}

TEST_F(TargetPart, AnObservedProgramStopsOnlyIfTheUserHasAsked) {
  EXPECT_FALSE(interruption_.answer_agent(true, true).stop);
  interruption_.begin();
  EXPECT_TRUE(interruption_.answer_agent(true, true).stop);
}

TEST_F(TargetPart, AFaultWithNoDebuggerNamesItsLaunchOnce) {
  FaultWatch faults(shared_, link_, debugger_);
  const supervisor::HeldFaults held{{{.thread = 12, .signal = SIGILL}}};
  will_reply(held, ring_);
  will_refuse("gdb was not found");
  faults.note_cpu_fault();
  const Diagnosis diagnosis = faults.diagnose(false).value_or(Diagnosis{});
  EXPECT_EQ(diagnosis.reason, "illegal instruction (SIGILL)");
  EXPECT_EQ(diagnosis.groups.at(0).launch.kernel, "spin");
  EXPECT_EQ(requests(), (Requests{"faults", "launches", "attach"}));

  will_reply(held, ring_, Done{}, Done{});
  faults.note_cpu_fault();
  EXPECT_FALSE(faults.diagnose(false));
  EXPECT_EQ(requests(), (Requests{"faults", "launches", "release_faults", "resume"}));
}

TEST_F(TargetPart, AHangWithNoDebuggerNamesItsLaunch) {
  HangWatch hangs(shared_, link_, debugger_, search_, launches_, interruption_);
  EXPECT_FALSE(hangs.look(true, false));
  EXPECT_EQ(requests(), Requests{});

  shared_.settings.hang_timeout = 1e-12;
  will_reply(ring_, supervisor::Activity{});
  will_refuse("ptrace was refused");
  will_reply(ring_);
  const Diagnosis diagnosis = hangs.look(true, false).value_or(Diagnosis{});
  EXPECT_EQ(diagnosis.groups.at(0).launch.kernel, "spin");
  EXPECT_TRUE(diagnosis.remarks.at(0).ends_with("ptrace was refused"));
}

TEST_F(TargetPart, AProgramThatHasFaultedIsRescuedBeforeItIsKilled) {
  Shutdown shutdown(link_, console_, Shutdown::Obstacle::kFault, 0);
  will_reply(ring_, Done{});
  EXPECT_FALSE(shutdown.is_over());
  EXPECT_EQ(requests(), (Requests{"launches", "rescue"}));
  shutdown.note_cleaned_up();
  EXPECT_TRUE(shutdown.is_over());
}

}  // namespace
}  // namespace pkdb
