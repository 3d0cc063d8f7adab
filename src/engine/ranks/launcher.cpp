#include "engine/ranks/launcher.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "engine/interrupts.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

using namespace std::chrono_literals;

bool is_torchrun(const std::string& word) {
  return base_name(word) == "torchrun" || word == "torch.distributed.run";
}

}  // namespace

std::vector<JoinedRank> Launcher::start(const Installation& installation, const Program& program,
                                        Reception& reception) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("pipe");
  errors_ = Fd(ends[0]);
  Fd their_errors(ends[1]);
  const Fd nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  Spawn spawn{.arguments = program.launcher,
              .input = nothing.get(),
              .errors = their_errors.get(),
              .own_session = true,
              .dies_with_us = true,
              .death_signal = SIGTERM};
  if (std::any_of(spawn.arguments.begin(), spawn.arguments.end(), is_torchrun)) {
    // It would put `python -u` before the command.
    spawn.arguments.emplace_back("--no_python");
    spawn.environment.emplace_back("PYTHONUNBUFFERED=1");
  }
  spawn.arguments.insert(spawn.arguments.end(), {installation.package_folder + "/pkdb-supervisor", "rank",
                                                 reception.contact_file()});
  process_ = Process(spawn);
  their_errors.close();
  relay_ = std::thread(&Launcher::relay_errors, this);

  while (!reception.complete()) {
    reception.admit(after(50ms));
    if (interrupts::take() != interrupts::Source::kNone) {
      mute();
      fail("interrupted while {}", reception.describe_progress());
    }
    if (const std::optional<ExitStatus> status = process_.wait(Clock::now())) {
      fail("{} ended with status {} while {}", program.launcher[0], status->for_shell(),
           reception.describe_progress());
    }
  }
  return reception.take_ranks();
}

Launcher::~Launcher() {
  if (process_.pid() != 0 && !process_.wait(after(3s))) {
    process_.signal(SIGTERM);
    process_.wait(after(5s));
  }
  process_.end();
  finished_ = true;
  if (relay_.joinable()) relay_.join();
}

void Launcher::relay_errors() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  std::array<char, 4096> chunk{};
  // A process that a rank has left behind may hold the pipe open, and even go on writing.
  for (int chunks_left = 64; chunks_left > 0; chunks_left -= finished_ ? 1 : 0) {
    const bool is_last = finished_;
    if (!wait_readable({errors_.get()}, after(is_last ? 0ms : 100ms))) {
      if (is_last) return;
      continue;
    }
    const ssize_t count = read(errors_.get(), chunk.data(), chunk.size());
    if (count <= 0) return;
    if (!muted_) write_all(STDERR_FILENO, {chunk.data(), static_cast<size_t>(count)});
  }
}

}  // namespace pkdb
