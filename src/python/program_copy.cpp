// Makes a copy of the stopped program, in which expressions find the host's objects.
//
// The program must not notice. So it runs no Python and no fork handler, and gets no SIGCHLD: it only makes a
// bare clone of itself, with the GIL held. That clone forks in the ordinary way, which tells CUDA's driver
// and other libraries that they are in a child, and ends. python/pkdb/agent/program_copy.py goes on from
// there.
//
// The thread that has made the launch does this from a signal's handler, because it may hold the GIL, and
// because the copy then has that thread's own state. Once CUDA has started, the heartbeat can do it too.
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <linux/futex.h>
#include <nanobind/nanobind.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <span>
#include <thread>

#include "python/reporter.hpp"
#include "support/agent_signals.hpp"
#include "support/fd.hpp"

namespace pkdb::python {
namespace {

struct CodeRange {
  uintptr_t first = 0;
  uintptr_t end = 0;

  bool holds(const void* code) const { return reinterpret_cast<uintptr_t>(code) - first < end - first; }
};

constexpr std::string_view kDone = "{\"type\":\"copied\"}\n";

PyObject* serve_copy = nullptr;
PyObject* python_fork_hooks = nullptr;
CodeRange interpreter_code;
CodeRange libc_code;

CodeRange code_around(const void* function) {
  std::pair<const void*, CodeRange> search{function, {}};
  const auto look = [](dl_phdr_info* object, size_t /*size*/, void* data) {
    auto& [wanted, range] = *static_cast<decltype(search)*>(data);
    for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      range = {object->dlpi_addr + segment.p_vaddr, object->dlpi_addr + segment.p_vaddr + segment.p_memsz};
      if (segment.p_type == PT_LOAD && range.holds(wanted)) return 1;
    }
    return 0;
  };
  dl_iterate_phdr(look, &search);
  return search.second;
}

// Whether the signal has come in the interpreter's own code, whose state may then be half changed.
[[gnu::noinline]] bool has_broken_into_python() {
  std::array<void*, 16> frames{};
  auto* const end = frames.begin() + ::backtrace(frames.data(), frames.size());
  const auto is_libc = [](const void* code) { return libc_code.holds(code); };
  // The handler returns into libc.
  auto* const broken = std::find_if_not(std::find_if(frames.begin(), end, is_libc), end, is_libc);
  return broken != end && interpreter_code.holds(*broken);
}

// The clone has one thread. So what it waits for, such as OpenBLAS's threads in that library's fork handler,
// is gone. Zero is what the system writes for a thread that has ended, and what a free lock holds.
void end_futile_wait(int /*signal*/, siginfo_t* /*unused*/, [[maybe_unused]] void* context) {
  // NOLINTBEGIN(performance-no-int-to-ptr): registers
#if defined(__x86_64__)
  constexpr uint16_t kSystemCall = 0x050f;
  const auto& registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const auto operation = registers[REG_RSI] & FUTEX_CMD_MASK;
  const bool waits =
      registers[REG_RAX] == SYS_futex && (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET);
  if (waits && std::memcmp(reinterpret_cast<void*>(registers[REG_RIP]), &kSystemCall, 2) == 0)
    *reinterpret_cast<int*>(registers[REG_RDI]) = 0;
#endif
  // NOLINTEND(performance-no-int-to-ptr)
}

bool fork_without_waiting() {
  struct sigaction action = {};
  action.sa_sigaction = end_futile_wait;
  action.sa_flags = SA_SIGINFO | SA_RESTART;  // so the registers are those of the call
  sigaction(SIGALRM, &action, nullptr);
  sigset_t others;
  sigfillset(&others);
  sigdelset(&others, SIGALRM);
  sigprocmask(SIG_SETMASK, &others, nullptr);
  const itimerval often = {{0, 500}, {0, 500}};
  setitimer(ITIMER_REAL, &often, nullptr);
  return fork() == 0;
}

[[noreturn]] void become_copy(int connection) {
  setsid();
  if (!fork_without_waiting()) _exit(0);
  // Until the GIL has been made anew, only C may run. That also drops the other threads' states.
  PyGC_Disable();
  PyObject* const tops = PyObject_CallNoArgs(PySys_GetObject("_current_frames"));
  PyList_SetSlice(python_fork_hooks, 0, PY_SSIZE_T_MAX, nullptr);
  PyObject_CallMethod(PyImport_AddModule("_imp"), "acquire_lock", nullptr);  // as before any fork
  PyOS_AfterFork_Child();
  PyThreadState_EnterTracing(PyThreadState_Get());
  PyErr_Clear();
  PyObject_CallFunction(serve_copy, "iO", connection, tops);
  _exit(0);
}

// A spin lock that another thread held at that moment can keep the clone from ending.
void reap_clone(pid_t clone) {
  const Deadline deadline = after(std::chrono::seconds(10));
  while (waitpid(clone, nullptr, WNOHANG | __WCLONE) == 0) {
    if (passed(deadline)) kill(clone, SIGKILL);
    usleep(200);
  }
}

void copy_from_handler(int /*signal*/) {
  const int saved = errno;
  stack_t stack{};
  if (!reporter_active() || Py_IsInitialized() == 0 || has_broken_into_python()) {
    report_to_supervisor(kDone);  // It asks again.
  } else if (sigaltstack(nullptr, &stack) == 0 && (stack.ss_flags & SS_ONSTACK) != 0) {
    // It is held at a fault, on a stack too small for Python.
    PyThreadState* const state = PyGILState_Check() != 0 ? PyEval_SaveThread() : nullptr;
    std::thread(copy_program).join();
    if (state != nullptr) PyEval_RestoreThread(state);
  } else {
    copy_program();
  }
  errno = saved;
}

}  // namespace

void copy_program() {
  const PyGILState_STATE gil = PyGILState_Ensure();
  // The GIL may have come too late. The supervisor then hangs up.
  const Fd connection(tell_supervisor("{\"type\":\"copying\"}\n"));
  char consent = 0;
  const bool is_wanted = connection && wait_readable({connection.get()}, after(std::chrono::seconds(1))) &&
                         read_all(connection.get(), &consent, 1);
  const auto clone = is_wanted ? static_cast<pid_t>(syscall(SYS_clone, 0, nullptr, nullptr, nullptr, 0)) : -1;
  if (clone == 0) become_copy(connection.get());
  PyGILState_Release(gil);
  if (clone > 0) reap_clone(clone);
  report_to_supervisor(kDone);
}

void bind_program_copy(nanobind::module_& module) {
  module.def("prepare_copies", [](nanobind::callable serve, nanobind::list fork_hooks) {
    serve_copy = serve.release().ptr();
    python_fork_hooks = fork_hooks.release().ptr();
    // Not by a function's address, which may be that of a stub in the executable.
    interpreter_code = code_around(reinterpret_cast<const void*>(PyList_Type.tp_repr));
    libc_code = code_around(dlsym(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), "nanosleep"));
    has_broken_into_python();  // The first backtrace loads a library, which a signal handler must not.
    std::signal(agent_signals::copy_program(), copy_from_handler);
  });
}

}  // namespace pkdb::python
