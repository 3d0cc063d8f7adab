// Catches a CPU kernel's fatal signals with no debugger attached.
//
// A handler holds its thread until the user has seen the fault, and then does what would have been done
// without it. Outside a kernel it does only the latter. The handlers go on top of whatever the program has
// installed when a kernel starts, and come off afterwards. That takes ten system calls, so in a burst of
// launches they stay on.
//
// The program may therefore put a handler on top of ours, and pass signals down to ours for ever after. Ours
// then goes on top again as another layer: a function of its own, which has its own record of what lies below
// it.
#include <dlfcn.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <string>

#include "python/native_calls.hpp"
#include "python/reporter.hpp"

namespace pkdb::python {

bool fault_handlers_stay_on = false;

namespace {

using Action = struct sigaction;
using GuardClock = std::chrono::steady_clock;

constexpr size_t kLayers = 4;
// A burst is this many launches in a row, each within kBurstGap of the one before.
constexpr int kBurstLaunches = 16;
// In a burst, a handler that the program installs may also lie on top of ours for this long.
constexpr std::chrono::milliseconds kBurstGap(2);

struct Guarded {
  int number;
  std::array<Action, kLayers> below = {};
  size_t layer = 0;       // the one in use
  bool in_place = false;  // It was put on and not taken off, so the program may have found it.
};

std::array<Guarded, 5> guarded_signals = {{{SIGSEGV}, {SIGBUS}, {SIGFPE}, {SIGILL}, {SIGABRT}}};
volatile sig_atomic_t running_kernels = 0;
volatile sig_atomic_t highest_reporting_layer = 0;  // in this kernel

GuardClock::time_point last_guarded;
GuardClock::time_point last_put_on;
int burst_length = 0;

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

template <int kLayer>
void on_fatal_signal(int number, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  // `kill -ABRT` from outside is not the kernel's doing.
  const bool is_own = info->si_code > 0 || info->si_pid == getpid();
  if (is_own) record_native_call();
  if (is_own && running_kernels > 0 && kLayer >= highest_reporting_layer) {
    highest_reporting_layer = kLayer;
    FaultReport report;
    report.add(R"({"type":"fault","device":"cpu","thread":)", gettid())
        .add(R"(,"signal":)", number)
        .add(R"(,"code":)", info->si_code)
        .add(R"(,"address":)", info->si_code > 0 ? reinterpret_cast<intptr_t>(info->si_addr) : 0)
        .add(R"(,"stack_pointer":)", stack_pointer(context));
    wait_for_supervisor(tell_supervisor(report.finish()));
  }
  errno = saved_errno;
  for (const Guarded& each : guarded_signals) {
    if (each.number == number) pass_signal_on(each.below[kLayer], number, info, context);
  }
}

constexpr std::array<void (*)(int, siginfo_t*, void*), kLayers> kLayerHandlers = {
    on_fatal_signal<0>, on_fatal_signal<1>, on_fatal_signal<2>, on_fatal_signal<3>};

// kLayers if it is not ours.
size_t layer_of(const Action& action) {
  return static_cast<size_t>(std::ranges::find(kLayerHandlers, action.sa_sigaction) - kLayerHandlers.begin());
}

Action action_of(size_t layer) {
  Action ours = {};
  ours.sa_sigaction = kLayerHandlers[layer];
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
  return ours;
}

void put_handler_on(Guarded& each) {
  Action found = {};
  const Action ours = action_of(each.layer);
  if (sigaction(each.number, each.in_place ? nullptr : &ours, &found) != 0) return;
  const size_t found_layer = layer_of(found);
  if (found_layer < kLayers) {
    // The program may have taken its own handler off, and so put back a lower layer.
    if (!each.in_place) sigaction(each.number, &found, nullptr);
    each.layer = found_layer;
  } else if (!each.in_place) {
    each.below[each.layer] = found;
  } else if (each.layer + 1 < kLayers || found.sa_handler == SIG_DFL || found.sa_handler == SIG_IGN) {
    each.layer = std::min(each.layer + 1, kLayers - 1);
    each.below[each.layer] = found;
    const Action higher = action_of(each.layer);
    sigaction(each.number, &higher, nullptr);
  }
  each.in_place = true;
}

void take_handler_off(Guarded& each) {
  Action found = {};
  if (!each.in_place || sigaction(each.number, &each.below[each.layer], &found) != 0) return;
  each.in_place = layer_of(found) != each.layer;
  if (each.in_place) sigaction(each.number, &found, nullptr);
}

// A program that is started inherits an ignored signal, but not a handler.
bool hides_an_ignored_signal() {
  return std::ranges::any_of(
      guarded_signals, [](const Guarded& each) { return each.below[each.layer].sa_handler == SIG_IGN; });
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
  const GuardClock::time_point now = GuardClock::now();
  burst_length = now - last_guarded < kBurstGap ? std::min(burst_length + 1, kBurstLaunches) : 0;
  last_guarded = now;
  if (running_kernels == 1) highest_reporting_layer = 0;
  const bool are_on = fault_handlers_stay_on && now - last_put_on < kBurstGap;
  if (!are_on && !reporter_active()) return;
  give_spare_stack(nullptr);
  if (openmp) give_pool_spare_stacks(library);
  if (are_on || running_kernels > 1) return;
  std::ranges::for_each(guarded_signals, put_handler_on);
  last_put_on = now;
}

void unguard_kernel() {
  running_kernels = running_kernels - 1;
  if (running_kernels > 0) return;
  fault_handlers_stay_on = burst_length == kBurstLaunches && !hides_an_ignored_signal();
  if (!fault_handlers_stay_on) std::ranges::for_each(guarded_signals, take_handler_off);
}

}  // namespace pkdb::python
