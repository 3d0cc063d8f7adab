#include "python/native_calls.hpp"

#include <dlfcn.h>
#include <nanobind/nanobind.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <thread>
#include <utility>

#include "support/agent_signals.hpp"

namespace pkdb::python {
namespace nb = nanobind;
namespace {

// The items of the tuple that is a gate's `self`, which the collector can therefore see through.
enum GateItem : uint8_t { kGateState, kGateEntry, kGateRoute, kGateKernel, kGateWhere, kGateNames };

// In a bytearray.
struct GateState {
  uint64_t unrecorded;  // calls, in all. Python reads it.
  uint64_t uncounted;   // those that `Kernel.count` does not have yet
  uint64_t burst;       // in which it need not record
  PyCFunctionWithKeywords function;
  PyObject* self;
  bool may_wait;  // with a record. Not if other threads work for the call, since one of those may fault.
};

// The one that is running unrecorded. Only the holder of the GIL begins one.
struct UnrecordedCall {
  std::atomic<PyObject*> gate;
  std::atomic<uint64_t> number;
  std::atomic<uint64_t> thread;
  std::atomic<uint64_t> serial;  // in the ring, once it has been recorded after all
  PyObject* arguments;
};

constexpr auto kRelaxed = std::memory_order_relaxed;
constexpr uint64_t kBeingRecorded = UINT64_MAX;

UnrecordedCall unrecorded_call;
std::atomic<uint64_t> current_burst = 1;
// These are never freed.
PyObject* gate_recorder = nullptr;
PyObject* gate_session = nullptr;

GateState& state_of_gate(PyObject* gate) {
  return *reinterpret_cast<GateState*>(PyByteArray_AS_STRING(PyTuple_GET_ITEM(gate, kGateState)));
}

int64_t count_gate_calls(PyObject* gate, uint64_t more) {
  const nb::handle kernel = PyTuple_GET_ITEM(gate, kGateKernel);
  const int64_t count = nb::cast<int64_t>(kernel.attr("count")) +
                        static_cast<int64_t>(std::exchange(state_of_gate(gate).uncounted, 0) + more);
  kernel.attr("count") = count;
  return count;
}

uint64_t record_gate_call(PyObject* gate, PyObject* arguments, uint64_t uncounted) {
  const auto names = nb::borrow<nb::tuple>(PyTuple_GET_ITEM(gate, kGateNames));
  nb::dict named;
  for (size_t i = 0; i < names.size() && i < static_cast<size_t>(PyTuple_GET_SIZE(arguments)); ++i)
    named[names[i]] = nb::handle(PyTuple_GET_ITEM(arguments, i));
  static const nb::handle policy = nb::make_tuple("unknown", nb::tuple(), nb::tuple()).release();
  static const nb::handle nothing = nb::str("").release();
  static const nb::handle plain = nb::str("plain").release();
  static const nb::handle begin = nb::getattr(gate_recorder, "begin").release();
  return nb::cast<uint64_t>(begin(nb::handle(PyTuple_GET_ITEM(gate, kGateWhere)),
                                  count_gate_calls(gate, uncounted), policy, named, nothing, nothing, plain));
}

void end_gate_call(uint64_t serial) {
  const nb::error_scope raised;
  nb::handle(gate_recorder).attr("end")(serial);
}

// The thread that ends each burst, and finds a call that has outlasted one.
class CallWatch {
 public:
  void keep_going() {
    const std::lock_guard lock(mutex_);
    is_wanted_ = true;
    if (std::exchange(is_running_, true)) return;
    if (thread_.joinable()) thread_.join();
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    thread_ = std::thread([this] { watch(); });
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  void rest() {
    {
      const std::lock_guard lock(mutex_);
      is_running_ = false;
      ++current_burst;
    }
    told_to_rest_.notify_all();
    if (thread_.joinable()) thread_.join();
  }

 private:
  void watch() {
    using namespace std::chrono_literals;
    std::unique_lock lock(mutex_);
    uint64_t seen = 0;
    bool is_overdue = false;
    while (!told_to_rest_.wait_for(lock, is_overdue ? 2ms : 100ms, [this] { return !is_running_; })) {
      ++current_burst;
      const bool is_waiting = unrecorded_call.gate.load() != nullptr && unrecorded_call.serial.load() == 0;
      const uint64_t number = unrecorded_call.number.load();
      is_overdue = std::exchange(seen, number) == number && is_waiting;
      if (is_overdue)
        syscall(SYS_tgkill, getpid(), unrecorded_call.thread.load(), agent_signals::record_call());
      is_running_ = std::exchange(is_wanted_, false) || is_waiting;
    }
  }

  std::mutex mutex_;
  std::condition_variable told_to_rest_;
  std::thread thread_;
  bool is_running_ = false;
  bool is_wanted_ = false;
};

CallWatch& call_watch() {
  static auto* const watch = new CallWatch;  // It may be running at exit.
  return *watch;
}

// Compiled code, and the mathematics that it calls, hold no lock and leave no object half changed.
void record_if_between_calls(int /*signal*/, siginfo_t* /*unused*/, [[maybe_unused]] void* context) {
  void* code = nullptr;
  // NOLINTBEGIN(performance-no-int-to-ptr): registers
#if defined(__x86_64__)
  code = reinterpret_cast<void*>(static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP]);
#elif defined(__aarch64__)
  code = reinterpret_cast<void*>(static_cast<ucontext_t*>(context)->uc_mcontext.pc);
#endif
  // NOLINTEND(performance-no-int-to-ptr)
  const int saved = errno;
  Dl_info library{};
  const auto is_in = [&](const char* name) { return std::strstr(library.dli_fname, name) != nullptr; };
  if (code != nullptr &&
      (dladdr(code, &library) == 0 || is_in("/libm.so") || is_in("blas") || is_in("/libmkl")))
    record_native_call();
  errno = saved;
}

PyObject* call_recorded(PyObject* gate, PyObject* arguments, PyObject* keywords, bool is_traced) {
  GateState& state = state_of_gate(gate);
  const nb::handle session = gate_session;
  const nb::handle kernel = PyTuple_GET_ITEM(gate, kGateKernel);
  if (is_traced || !kernel.attr("idle_at").equal(session.attr("epoch")) ||
      nb::cast<bool>(session.attr("live").attr("engaged"))) {
    count_gate_calls(gate, 0);
    return PyObject_CallOneArg(PyTuple_GET_ITEM(gate, kGateRoute), arguments);
  }
  const uint64_t burst = current_burst.load();
  const uint64_t serial = record_gate_call(gate, arguments, 1);
  PyObject* const result = state.function(state.self, arguments, keywords);
  end_gate_call(serial);
  if (state.may_wait && fault_handlers_stay_on && burst == current_burst.load()) {
    call_watch().keep_going();
    state.burst = burst;
  }
  return result;
}

PyObject* pass_gate(PyObject* gate, PyObject* arguments, PyObject* keywords) {
  GateState& state = state_of_gate(gate);
  const PyThreadState* const python = PyThreadState_Get();
  UnrecordedCall& call = unrecorded_call;
  try {
    if (state.burst != current_burst.load(kRelaxed) || !fault_handlers_stay_on ||
        python->c_tracefunc != nullptr || call.gate.load(kRelaxed) != nullptr) {
      return call_recorded(gate, arguments, keywords, python->c_tracefunc != nullptr);
    }
    ++state.unrecorded;
    ++state.uncounted;
    call.arguments = arguments;
    call.thread.store(python->native_thread_id, kRelaxed);
    call.number.store(call.number.load(kRelaxed) + 1, kRelaxed);
    call.gate.store(gate, std::memory_order_release);
    PyObject* const result = state.function(state.self, arguments, keywords);
    call.gate.store(nullptr, kRelaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (call.serial.load(kRelaxed) == 0) return result;
    if (const uint64_t serial = call.serial.exchange(0); serial != kBeingRecorded) end_gate_call(serial);
    return result;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

nb::object make_gate(nb::handle entry, nb::handle route, nb::handle kernel, nb::handle where,
                     const nb::tuple& names, bool may_wait) {
  if (!PyCFunction_Check(entry.ptr()) || PyCFunction_GET_FLAGS(entry.ptr()) != (METH_VARARGS | METH_KEYWORDS))
    throw nb::attribute_error("a compiled function is not called as pkdb expects");
  const GateState state{.function = reinterpret_cast<PyCFunctionWithKeywords>(
                            reinterpret_cast<void*>(PyCFunction_GET_FUNCTION(entry.ptr()))),
                        .self = PyCFunction_GET_SELF(entry.ptr()),
                        .may_wait = may_wait};
  static PyMethodDef definition{"gate", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(pass_gate)),
                                METH_VARARGS | METH_KEYWORDS, nullptr};
  const nb::tuple items =
      nb::make_tuple(nb::bytearray(&state, sizeof state), entry, route, kernel, where, names);
  return nb::steal(PyCFunction_New(&definition, items.ptr()));
}

}  // namespace

void record_native_call() {
  UnrecordedCall& call = unrecorded_call;
  PyObject* const gate = call.gate.load();
  uint64_t none = 0;
  if (gate == nullptr || call.thread.load() != static_cast<uint64_t>(gettid()) ||
      !call.serial.compare_exchange_strong(none, kBeingRecorded)) {
    return;
  }
  const nb::gil_scoped_acquire gil;
  const nb::error_scope raised;
  const bool was_collecting = PyGC_Disable() != 0;
  try {
    call.serial = record_gate_call(gate, call.arguments, 0);
    --state_of_gate(gate).unrecorded;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the call goes on with no record
  }
  if (was_collecting) PyGC_Enable();
}

void bind_native_calls(nb::module_& module) {
  module.def("prepare_gates", [](nb::object recorder, nb::object session) {
    gate_recorder = recorder.release().ptr();
    gate_session = session.release().ptr();
    struct sigaction action = {};
    action.sa_sigaction = record_if_between_calls;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    sigaction(agent_signals::record_call(), &action, nullptr);
  });
  module.def("make_gate", make_gate);
  module.def("unrecorded_calls",
             [](nb::handle gate) { return state_of_gate(PyCFunction_GET_SELF(gate.ptr())).unrecorded; });
  module.def("end_burst", [] { ++current_burst; });
  module.def("rest_gates", [] { call_watch().rest(); });
}

}  // namespace pkdb::python
