#include "supervisor/starter.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <map>

#include "protocol/ranks.hpp"
#include "ring/launch_ring.hpp"
#include "supervisor/python_dump.hpp"
#include "support/error.hpp"
#include "support/job_signals.hpp"
#include "support/launched_task.hpp"
#include "support/link.hpp"
#include "support/process.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

constexpr auto kEchoTime = std::chrono::seconds(2);

ranks::Join identity() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const LaunchedTask task = launched_task().value_or(LaunchedTask{});
  return {host.data(), task.rank, task.size, task.local_size};
}

template <class Message>
Message next_from_engine(Link& link) {
  const std::optional<Json> message = link.receive();
  if (!message) fail("pkdb has gone, or has refused this rank");
  return message->get<Message>();
}

class Starter {
 public:
  explicit Starter(const ranks::Contact& contact) {
    auto [engine, ticket] = join_engine(contact, identity());
    engine_ = std::move(engine);
    const Link supervisors = join_engine(contact, ranks::JoinAsSupervisor{ticket}).first;
    start(supervisors.fd(), next_from_engine<ranks::Start>(engine_).command);
    engine_.send(ranks::Started{program_.pid()});
  }

  ExitStatus serve() {
    const JobSignals signals(executable_);
    std::optional<ExitStatus> status;
    while (!status || (engine_.open() && !signals.were_told_to_end())) {
      // SIGCHLD cuts the wait short, unless it comes just before.
      wait_readable({engine_.fd(), observer_.fd(), JobSignals::fd()}, after(std::chrono::milliseconds(250)));
      pass_on_own_signals();
      relay();
      if (supervisor_.wait(Clock::now()).value_or(ExitStatus{}).signal != 0) program_.signal(SIGKILL);
      if (!status && (status = program_.wait(Clock::now())))
        engine_.send(ranks::Ended{status->code, status->signal});
    }
    supervisor_.wait(after(std::chrono::seconds(signals.were_told_to_end() ? 0 : 10)));
    supervisor_.end();
    return *status;
  }

 private:
  void start(int supervisors_link, std::vector<std::string> command) {
    auto [to_agent, agents] = socket_pair();
    auto [to_observer, observers] = socket_pair();
    auto [from_dumps, dumps] = socket_pair();
    const Fd ring = make_launch_ring();
    // The launcher waits for whoever holds its pipes, and signals the rank's whole process group.
    const Fd nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
    const auto number = [](const Fd& fd) { return std::to_string(fd.get()); };
    supervisor_ = Process(
        Spawn{.arguments = {executable_, std::to_string(supervisors_link), number(to_agent), number(ring)},
              .inherit = {supervisors_link, to_agent.get(), ring.get()},
              .input = nothing.get(),
              .output = nothing.get(),
              .own_session = true});
    command.insert(command.end(), {number(agents), number(ring), std::to_string(supervisor_.pid()),
                                   number(observers), number(dumps)});
    program_ = Process(Spawn{.arguments = std::move(command),
                             .inherit = {agents.get(), ring.get(), observers.get(), dumps.get()},
                             .dies_with_us = true});
    dumps_ = std::move(from_dumps);
    observer_ = Link(std::move(to_observer));
  }

  void pass_on_own_signals() {
    for (const JobSignal& signal : JobSignals::take()) {
      if (!signal.reached_group || getpgid(program_.pid()) != getpgrp()) program_.signal(signal.number);
      echo_until_[signal.number] = after(kEchoTime);
    }
  }

  // Slurm signals every process of a job, so pkdb may be passing on what this rank has just had.
  bool is_echo(int number) {
    const Deadline until = std::exchange(echo_until_[number], std::nullopt);
    return until && !passed(until);
  }

  void relay() {
    while (const std::optional<Json> message = engine_.poll()) {
      if (ranks::Signal::matches(*message)) {
        const int number = message->get<ranks::Signal>().number;
        if (!is_echo(number)) program_.signal(number);
      } else if (ranks::Dump::matches(*message)) {
        Json reply = as_reply(ranks::Dump::Reply{dump_python_stack(program_.pid(), dumps_)});
        reply.update(message->get<ranks::Numbered>());
        engine_.send(reply);
      } else {
        observer_.send(*message);
      }
    }
    try {
      while (const std::optional<Json> answer = observer_.poll()) engine_.send(*answer);
    } catch (const Error&) {
      observer_.close();  // The program has written to a descriptor that is not its own.
    }
  }

  std::filesystem::path executable_ = std::filesystem::read_symlink("/proc/self/exe");
  Link engine_;
  Link observer_;
  Fd dumps_;
  Process supervisor_;
  Process program_;
  std::map<int, Deadline> echo_until_;  // by signal
};

}  // namespace

std::pair<Link, uint64_t> join_engine(const ranks::Contact& contact, const ranks::Greeting& greeting) {
  Fd socket = connect_to({contact.path, contact.host, contact.port});
  write_all(socket.get(), contact.rank_secret);
  Link link(std::move(socket));
  link.send(greeting);
  const auto welcome = next_from_engine<ranks::Welcome>(link);
  if (welcome.secret != contact.engine_secret) fail("whatever answered is not this run's pkdb");
  return {std::move(link), welcome.ticket};
}

int keep_rank(const std::string& contact_file) {
  ExitStatus status;
  try {
    const std::optional<std::string> contact = read_file(contact_file);
    if (!contact) {
      fail("cannot read {}. For ranks on other nodes give pkdb --listen ADDRESS, and share the home folder",
           contact_file);
    }
    Starter starter(parse_json(*contact).get<ranks::Contact>());
    // The launcher's SIGINT reaches the program too, which is in the same process group.
    for (const int number : {SIGINT, SIGCHLD}) std::signal(number, [](int) {});
    status = starter.serve();
  } catch (const std::exception& error) {
    fmt::print(stderr, "pkdb: a rank cannot start: {}\n", error.what());
    return 1;
  }
  if (status.signal != 0) {
    const rlimit no_core{0, 0};  // It would replace the program's.
    setrlimit(RLIMIT_CORE, &no_core);
    std::signal(status.signal, SIG_DFL);
    std::raise(status.signal);
  }
  return status.for_shell();
}

}  // namespace pkdb
