#include "transport/debugger.hpp"

#include <cctype>
#include <csignal>

#include "support/text.hpp"

namespace pkdb {
namespace {

using namespace std::chrono_literals;

constexpr auto kStopPatience = 60s;
constexpr int kDeepestStack = 64;
// It is ignored if it does get through. SIGCONT would discard pending SIGSTOPs, so that a debugger that was
// just then stopping the threads for a trap would wait for ever.
constexpr int kFreezingSignal = SIGWINCH;

std::string explain_refusal(pid_t pid, const std::string& message) {
  const std::string tracer = process_status(pid, "TracerPid").value_or("0");
  if (tracer != "0") {
    return fmt::format("process {} is already traced by process {}; run pkdb without that debugger", pid,
                       tracer);
  }
  if (message.find("not permitted") == std::string::npos && message.find("denied") == std::string::npos) {
    return "the native debugger could not attach: " + message;
  }
  const std::string scope(trim(read_file("/proc/sys/kernel/yama/ptrace_scope").value_or("0")));
  if (scope == "2" || scope == "3") {
    return fmt::format(
        "ptrace was refused: kernel.yama.ptrace_scope is {}; ask an administrator to set it to 1", scope);
  }
  return fmt::format("ptrace was refused; in a container, allow it with --cap-add=SYS_PTRACE{}",
                     scope == "1" ? "; a program that pkdb did not start must call pkdb.allow_attach()" : "");
}

// gdb takes a regular expression, and splits it at spaces.
std::string library_pattern(std::string name) {
  for (char& letter : name) {
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0 && letter != '/' && letter != '_') letter = '.';
  }
  return name;
}

}  // namespace

std::vector<std::string> Debugger::start_commands(const Backend& backend, pid_t pid) {
  std::vector<std::string> commands = {"set mi-async on",
                                       "set confirm off",
                                       "set auto-solib-add off",
                                       "set print thread-events off",
                                       "set debuginfod enabled off",
                                       "set sysroot /",
                                       "set auto-load python-scripts off",
                                       "set debug-file-directory /nonexistent"};
  for (std::string& command : backend.before_attach(pid)) commands.push_back(std::move(command));
  commands.push_back(fmt::format("attach {}", pid));
  return commands;
}

Debugger::Debugger(MiSession mi, std::unique_ptr<Backend> backend, pid_t pid)
    : mi_(std::move(mi)), backend_(std::move(backend)), pid_(pid) {
  // The first answer comes once the start commands are done, and brings their warnings.
  const std::string warnings(trim(mi_.run_console("handle all SIGINT nostop noprint pass").log));
  mi_.run_console("handle SIGWINCH stop print pass");
  // `all` takes in a GPU's exceptions, and to pass one of those on is to kill the program.
  std::string exceptions;
  for (const std::string& word : split_words(mi_.attempt(MiSession::console("info signals")).console)) {
    if (word.starts_with("CUDA_EXCEPTION")) exceptions += word + " ";
  }
  if (!exceptions.empty()) mi_.attempt(MiSession::console("handle " + exceptions + "stop print"));
  const std::string last_warning = warnings.substr(warnings.rfind('\n') + 1);
  if (!mi_.next_stop(Clock::now())) throw Error(explain_refusal(pid, last_warning));
  while (mi_.next_stop(Clock::now())) {  // A GPU's debugger runs the program a few times as it attaches.
  }
  try {
    backend_->check_attached(mi_, last_warning);
  } catch (const Error&) {
    detach();
    throw;
  }
}

Debugger::Debugger(MiSession mi, std::unique_ptr<Backend> backend, const std::string& core)
    : mi_(std::move(mi)), backend_(std::move(backend)) {
  mi_.attempt("-list-features");  // It must have spoken, to be repaired.
  mi_.run_console("target cudacore " + core);
}

std::optional<Halt> Debugger::await_stop(Clock::time_point deadline, bool freezing) {
  while (const std::optional<Json> stop = mi_.next_stop(deadline)) {
    if (stop->value("reason", "").starts_with("exited")) {
      state_ = State::kEnded;
      return std::nullopt;
    }
    state_ = State::kFrozen;
    const std::string signal = stop->value("signal-name", "");
    is_at_host_trap_ = signal == "SIGTRAP" && !stop->contains("CudaFocus") && !stop->contains("lane-id");
    if (signal == "SIGTRAP") return Halt::kTrap;
    if (signal.starts_with("CUDA_EXCEPTION")) return Halt::kGpuException;
    if (signal != signal_name(kFreezingSignal)) return Halt::kOther;
    // Ours is kept from the program, and the terminal's is not.
    if (std::exchange(has_signalled_, false)) mi_.attempt(MiSession::console("queue-signal 0"));
    if (freezing) return Halt::kAskedTo;
    resume();  // The terminal's or the shell's, or a freeze that a trap overtook.
  }
  return std::nullopt;
}

std::optional<Halt> Debugger::poll() {
  return await_stop(Clock::now(), false);
}

std::optional<Halt> Debugger::freeze() {
  if (const std::optional<Halt> stop = poll()) return stop;
  if (state_ == State::kFrozen) return Halt::kAskedTo;
  if (state_ == State::kEnded) return std::nullopt;
  has_signalled_ = true;
  kill(pid_, kFreezingSignal);
  const std::optional<Halt> stop = await_stop(Clock::now() + kStopPatience, true);
  if (state_ == State::kRunning) throw DebuggerLost("the program did not stop for the debugger");
  return stop;
}

void Debugger::resume() {
  if (state_ != State::kFrozen) return;
  // A GPU's debugger also makes traps for its own ends, and one of those must not kill the program.
  if (is_at_host_trap_ && (backend_->device() == Device::kCpu || process_catches(pid_, SIGTRAP))) {
    mi_.run_console("signal SIGTRAP&");
  } else {
    mi_.run("-exec-continue");
  }
  state_ = State::kRunning;
}

HostMemory& Debugger::host_memory() {
  return host_memory_ ? *host_memory_ : host_memory_.emplace(pid_);
}

std::string Debugger::read(Space space, uint64_t address, size_t size) {
  if (space == Space::kHost) return host_memory().read(address, size);
  return backend_->read(mi_, {address, space == Space::kShared}, size);
}

void Debugger::write(Space space, uint64_t address, std::string_view bytes) {
  if (space == Space::kHost) return host_memory().write(address, bytes);
  backend_->write(mi_, {address, space == Space::kShared}, bytes);
}

void Debugger::detach() {
  if (pid_ != 0 && freeze()) {
    mi_.attempt("-target-detach");
    // cuda-gdb answers early, and must not be ended until it has let go of the device.
    mi_.attempt("-list-thread-groups");
  }
  state_ = State::kEnded;
}

void Debugger::load_symbols(const std::string& name) {
  if (!name.empty() && loaded_.insert(name).second) {
    mi_.attempt(MiSession::console("sharedlibrary " + library_pattern(name)));
  }
}

std::vector<std::pair<std::string, int64_t>> Debugger::host_threads() {
  std::vector<std::pair<std::string, int64_t>> threads;
  for (const Json& thread : mi_.run("-thread-info").fields.value("threads", Json::array())) {
    // "Thread 0x7f... (LWP 12)", "LWP 12" or "process 12".
    const std::vector<std::string> words = split_words(thread.value("target-id", ""));
    for (size_t i = 0; i + 1 < words.size(); ++i) {
      if (!words[i].ends_with("LWP") && words[i] != "process") continue;
      if (const auto id = parse_integer(split(words[i + 1], ')')[0]))
        threads.emplace_back(thread.value("id", ""), *id);
    }
  }
  return threads;
}

void Debugger::select_host_thread(int64_t native_id) {
  for (const auto& [id, thread] : host_threads()) {
    if (thread == native_id) mi_.attempt("-thread-select " + id);
  }
}

std::vector<native::Stack> Debugger::host_stacks() {
  std::vector<native::Stack> stacks;
  for (const auto& [id, thread] : host_threads()) {
    const MiReply reply = mi_.list_frames(fmt::format("--thread {} 0 {}", id, kDeepestStack));
    stacks.push_back({thread});
    for (const Json& frame : reply.fields.value("stack", Json::array())) {
      stacks.back().frames.push_back(
          {frame.value("func", ""), frame.value("fullname", frame.value("file", "")),
           static_cast<int>(parse_integer(frame.value("line", "")).value_or(0)), frame.value("from", "")});
    }
  }
  return stacks;
}

}  // namespace pkdb
