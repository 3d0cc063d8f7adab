#include "support/process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(std::vector<std::string> settings) {
  const size_t given = settings.size();
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view setting = *entry;
    const std::string_view name = setting.substr(0, setting.find('=') + 1);
    const auto overrides = [&](const std::string& other) { return other.starts_with(name); };
    if (std::none_of(settings.begin(), settings.begin() + static_cast<ptrdiff_t>(given), overrides)) {
      settings.emplace_back(setting);
    }
  }
  return settings;
}

// Between fork and exec: system calls only.
void prepare_child(const Spawn& spawn) {
  if (spawn.own_session) setsid();
  if (spawn.dies_with_us) prctl(PR_SET_PDEATHSIG, spawn.death_signal);
  if (spawn.input >= 0) dup2(spawn.input, STDIN_FILENO);
  if (spawn.output >= 0) dup2(spawn.output, STDOUT_FILENO);
  if (spawn.errors >= 0) dup2(spawn.errors, STDERR_FILENO);
  for (const int fd : spawn.inherit) fcntl(fd, F_SETFD, 0);
  std::signal(SIGPIPE, SIG_DFL);
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int number : spawn.blocked) sigaddset(&blocked, number);
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
}

}  // namespace

Process::Process(const Spawn& spawn) {
  const std::string& name = spawn.arguments.at(0);
  const std::optional<std::string> path = find_program(name);
  if (!path) fail("cannot run {}: no such program", name);
  const std::vector<std::string> environment = environment_with(spawn.environment);
  const std::vector<char*> argv = c_strings(spawn.arguments);
  const std::vector<char*> envp = c_strings(environment);
  auto [report, child_report] = socket_pair();

  const pid_t child = fork();
  if (child < 0) fail_errno("cannot run " + name);
  if (child == 0) {
    prepare_child(spawn);
    execve(path->c_str(), argv.data(), envp.data());
    const int reason = errno;
    _exit(write(child_report.get(), &reason, sizeof reason) > 0 ? 127 : 126);
  }
  pid_ = child;
  child_report.close();
  int reason = 0;
  while (read(report.get(), &reason, sizeof reason) < 0 && errno == EINTR) {
  }
  if (reason != 0) {
    end();
    fail("cannot run {}: {}", name, std::strerror(reason));
  }
}

Process& Process::operator=(Process&& other) noexcept {
  if (this != &other) {
    end();
    pid_ = std::exchange(other.pid_, 0);
    status_ = other.status_;
  }
  return *this;
}

void Process::signal(int number) const {
  if (pid_ != 0 && !status_) kill(pid_, number);
}

std::optional<ExitStatus> Process::wait(const Deadline& deadline) {
  while (pid_ != 0 && !status_) {
    int status = 0;
    const pid_t ended = waitpid(pid_, &status, deadline ? WNOHANG : 0);
    if (ended == pid_) {
      status_ = WIFSIGNALED(status) ? ExitStatus{0, WTERMSIG(status)} : ExitStatus{WEXITSTATUS(status), 0};
    } else if (ended < 0 && errno != EINTR) {
      status_ = ExitStatus{};  // Someone else reaped it.
    } else if (passed(deadline)) {
      break;
    } else if (ended == 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  return status_;
}

void Process::end() {
  signal(SIGKILL);
  wait(std::nullopt);
}

std::optional<std::string> find_program(const std::string& name) {
  const auto runnable = [](const std::string& path) {
    struct stat status {};
    return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && access(path.c_str(), X_OK) == 0;
  };
  if (name.find('/') != std::string::npos) return runnable(name) ? std::optional(name) : std::nullopt;
  const char* const search = std::getenv("PATH");
  for (const std::string& folder : split(search != nullptr ? search : "/usr/bin:/bin", ':')) {
    std::string path = (folder.empty() ? "." : folder) + "/" + name;
    if (runnable(path)) return path;
  }
  return std::nullopt;
}

std::optional<std::string> process_status(pid_t pid, const std::string& field) {
  for (const std::string& line : split(read_file(fmt::format("/proc/{}/status", pid)).value_or(""), '\n')) {
    if (line.starts_with(field + ":")) return std::string(trim(line.substr(field.size() + 1)));
  }
  return std::nullopt;
}

bool process_catches(pid_t pid, int number) {
  const std::optional<std::string> caught = process_status(pid, "SigCgt");
  return caught && (std::strtoull(caught->c_str(), nullptr, 16) >> (number - 1) & 1) != 0;
}

bool process_alive(pid_t pid) {
  const std::optional<std::string> state = process_status(pid, "State");
  return state && !state->starts_with("Z") && !state->starts_with("X");
}

bool process_dying(pid_t pid) {
  const std::optional<std::string> pending = process_status(pid, "ShdPnd");
  return !pending || (std::strtoull(pending->c_str(), nullptr, 16) >> (SIGKILL - 1) & 1) != 0 ||
         !process_status(pid, "VmSize");
}

std::string signal_name(int number) {
  const char* const name = sigabbrev_np(number);
  return name != nullptr ? std::string("SIG") + name : fmt::format("signal {}", number);
}

}  // namespace pkdb
