// A native debugger, attached to the program.
//
// It is there for what a kernel cannot do for itself: hangs, faults, `attach`, `core` and `send`. It loads no
// symbols until someone asks for a native stack, sets no breakpoints, and hands every signal to the program.
// To freeze a running program it is sent a signal that does no harm if the debugger dies or detaches before
// it arrives, and that no terminal sends for Ctrl-C.
#pragma once

#include <set>

#include "protocol/native.hpp"
#include "transport/backend.hpp"
#include "transport/host_memory.hpp"
#include "transport/transport.hpp"

namespace pkdb {

class Debugger : public Transport {
 public:
  // What the debugger is to run as it starts. It attaches there, and not through MI, because cuda-gdb 13.0
  // may crash after -target-attach. A setting that an older debugger lacks is passed over.
  static std::vector<std::string> start_commands(const Backend& backend, pid_t pid);
  // `mi` was started with those. Leaves the program frozen. Throws Error with the cause and the cure if the
  // debugger could not attach.
  Debugger(MiSession mi, std::unique_ptr<Backend> backend, pid_t pid);
  // Opens a GPU core dump, which stays frozen. Throws Error if cuda-gdb cannot.
  Debugger(MiSession mi, std::unique_ptr<Backend> backend, const std::string& core);

  int fd() const override { return mi_.fd(); }
  Backend& backend() { return *backend_; }
  MiSession& mi() { return mi_; }
  bool frozen() const { return state_ == State::kFrozen; }
  bool program_ended() const { return state_ == State::kEnded; }

  std::optional<Halt> poll() override;
  // kAskedTo, unless something else has stopped the program first. None if it has ended.
  std::optional<Halt> freeze();
  // A SIGTRAP at which it stands is the program's to handle.
  void resume() override;
  std::string read(Space space, uint64_t address, size_t size) override;
  void write(Space space, uint64_t address, std::string_view bytes) override;
  void detach();
  // A raw command has resumed the program.
  void note_running() { state_ = State::kRunning; }

  // Loads the symbols of the libraries whose path holds `name`.
  void load_symbols(const std::string& name);
  // Selects the host thread with this kernel id, if there is one.
  void select_host_thread(int64_t native_id);
  std::vector<native::Stack> host_stacks();

 private:
  enum class State { kRunning, kFrozen, kEnded };

  std::optional<Halt> await_stop(Clock::time_point deadline, bool freezing);
  HostMemory& host_memory();
  // Pairs of gdb's id and the kernel's.
  std::vector<std::pair<std::string, int64_t>> host_threads();

  MiSession mi_;
  std::unique_ptr<Backend> backend_;
  pid_t pid_ = 0;  // 0: a core
  State state_ = State::kFrozen;
  bool has_signalled_ = false;  // to freeze it, and that signal has yet to arrive
  bool is_at_host_trap_ = false;
  std::set<std::string> loaded_;
  std::optional<HostMemory> host_memory_;
};

}  // namespace pkdb
