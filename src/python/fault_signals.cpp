// Catches a CPU kernel's fatal signals with no debugger attached.
//
// The handlers exist only while a kernel runs. They go on top of whatever the program has installed by then,
// and come off afterwards, so a fault anywhere else meets exactly what it would in a plain run. A handler
// holds its thread until the user has seen the fault, and then does what would have been done without it.
#include <dlfcn.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <cstdint>
#include <string>

#include "python/sentinel.hpp"

namespace pkdb::python {
namespace {

struct Guarded {
  int number;
  struct sigaction programs = {};
  // The program put a handler on top of ours in mid-kernel, and may pass signals down to it for ever after.
  bool buried = false;
};

std::array<Guarded, 5> guarded_signals = {{{SIGSEGV}, {SIGBUS}, {SIGFPE}, {SIGILL}, {SIGABRT}}};
volatile sig_atomic_t running_kernels = 0;

class FaultReport {
 public:
  FaultReport& add(std::string_view text, int64_t number) {
    end_ += text.copy(end_, text.size());
    end_ = std::to_chars(end_, bytes_.end(), number).ptr;
    return *this;
  }
  std::string_view finish() {
    *end_++ = '}';
    *end_++ = '\n';
    return {bytes_.data(), static_cast<size_t>(end_ - bytes_.data())};
  }

 private:
  std::array<char, 256> bytes_{};
  char* end_ = bytes_.data();
};

int64_t stack_pointer([[maybe_unused]] const void* context) {
#if defined(__x86_64__)
  return static_cast<const ucontext_t*>(context)->uc_mcontext.gregs[REG_RSP];
#elif defined(__aarch64__)
  return static_cast<int64_t>(static_cast<const ucontext_t*>(context)->uc_mcontext.sp);
#else
  return 0;
#endif
}

void pass_signal_on(const struct sigaction& action, int number, siginfo_t* info, void* context) {
  const bool from_hardware = info->si_code > 0;
  if (action.sa_handler == SIG_IGN && !from_hardware) return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    std::signal(number, SIG_DFL);
    if (!from_hardware) raise(number);  // else the instruction faults again
    return;
  }
  if ((action.sa_flags & SA_RESETHAND) != 0) std::signal(number, SIG_DFL);
  sigset_t mask = static_cast<ucontext_t*>(context)->uc_sigmask;
  sigorset(&mask, &mask, &action.sa_mask);
  if ((action.sa_flags & SA_NODEFER) == 0) sigaddset(&mask, number);
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  if ((action.sa_flags & SA_SIGINFO) != 0) return action.sa_sigaction(number, info, context);
  action.sa_handler(number);
}

void on_fatal_signal(int number, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  // `kill -ABRT` from outside is not the kernel's doing.
  if (running_kernels > 0 && (info->si_code > 0 || info->si_pid == getpid())) {
    FaultReport report;
    report.add(R"({"type":"fault","device":"cpu","thread":)", gettid())
        .add(R"(,"signal":)", number)
        .add(R"(,"code":)", info->si_code)
        .add(R"(,"address":)", info->si_code > 0 ? reinterpret_cast<intptr_t>(info->si_addr) : 0)
        .add(R"(,"stack_pointer":)", stack_pointer(context));
    wait_for_warden(tell_warden(report.finish()));
  }
  errno = saved_errno;
  for (const Guarded& each : guarded_signals) {
    if (each.number == number) pass_signal_on(each.programs, number, info, context);
  }
}

// Where the handler runs when the thread's own stack is full.
class SpareStack {
 public:
  SpareStack() {
    stack_t current{};
    if (sigaltstack(nullptr, &current) != 0 || (current.ss_flags & SS_DISABLE) == 0) return;
    memory_ = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    const stack_t ours{memory_, 0, kBytes};
    if (memory_ != MAP_FAILED) sigaltstack(&ours, nullptr);
  }
  SpareStack(const SpareStack&) = delete;
  SpareStack& operator=(const SpareStack&) = delete;
  ~SpareStack() {
    stack_t current{};
    if (memory_ == MAP_FAILED || sigaltstack(nullptr, &current) != 0 || current.ss_sp != memory_) return;
    const stack_t none{nullptr, SS_DISABLE, 0};
    if (sigaltstack(&none, nullptr) == 0) munmap(memory_, kBytes);
  }

 private:
  static constexpr size_t kBytes = size_t{256} << 10;
  void* memory_ = MAP_FAILED;
};

void give_spare_stack(void* /*unused*/) {
  static thread_local const SpareStack stack;
}

// OpenMP keeps a pool of threads for each thread that launches, so one parallel region reaches them all.
void give_pool_spare_stacks(std::string_view library) {
  static thread_local bool given = false;
  if (given) return;
  // A kernel's library is loaded at its first launch, and OpenMP perhaps with it. Neither is ever unloaded.
  const std::string path(library);
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (handle == nullptr) handle = dlopen("libgomp.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (handle == nullptr) handle = dlopen(path.c_str(), RTLD_NOW);
  using Parallel = void (*)(void (*)(void*), void*, unsigned, unsigned);
  const auto parallel =
      reinterpret_cast<Parallel>(handle != nullptr ? dlsym(handle, "GOMP_parallel") : nullptr);
  given = parallel != nullptr;
  if (given) parallel(give_spare_stack, nullptr, 0, 0);
}

}  // namespace

void guard_kernel(bool openmp, std::string_view library) {
  running_kernels = running_kernels + 1;
  if (!sentinel_active()) return;
  give_spare_stack(nullptr);
  if (openmp) give_pool_spare_stacks(library);
  if (running_kernels > 1) return;
  struct sigaction ours = {};
  ours.sa_sigaction = on_fatal_signal;
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (Guarded& each : guarded_signals) {
    if (!each.buried) sigaction(each.number, &ours, &each.programs);
  }
}

void unguard_kernel() {
  running_kernels = running_kernels - 1;
  if (running_kernels > 0 || !sentinel_active()) return;
  for (Guarded& each : guarded_signals) {
    struct sigaction found = {};
    if (each.buried || sigaction(each.number, &each.programs, &found) != 0) continue;
    if (found.sa_sigaction == on_fatal_signal) continue;
    each.buried = found.sa_handler != SIG_DFL && found.sa_handler != SIG_IGN;
    sigaction(each.number, &found, nullptr);
  }
}

}  // namespace pkdb::python
