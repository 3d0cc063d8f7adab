#include "python/sentinel.hpp"

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <string>

#include "support/fd.hpp"

namespace pkdb::python {
namespace nb = nanobind;
namespace {

sockaddr_un warden_address;
socklen_t warden_address_size = 0;
pid_t debugged_process = 0;

PyObject* describe_python_stack = nullptr;
std::atomic<bool> python_is_ending = false;
std::atomic<bool> beat_awaited = false;
std::atomic<uint64_t> beats = 0;

// Python runs this on its main thread, between two instructions: so not while that is inside the driver.
int beat(void* /*unused*/) {
  ++beats;
  beat_awaited = false;
  return 0;
}

std::string python_stack() {
  const PyGILState_STATE state = PyGILState_Ensure();
  PyObject* const result = PyObject_CallNoArgs(describe_python_stack);
  const char* const text = result != nullptr ? PyUnicode_AsUTF8(result) : nullptr;
  std::string frames = text != nullptr ? text : "[]";
  PyErr_Clear();
  Py_XDECREF(result);
  PyGILState_Release(state);
  return frames;
}

void* answer_pulse(void* descriptor) {
  const Fd connection(*static_cast<int*>(descriptor));
  char question = 0;
  while (connection) {
    const ssize_t count = read(connection.get(), &question, 1);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0 || python_is_ending) break;
    if (question == 's') {
      write_all(connection.get(), R"({"type":"stack","frames":)" + python_stack() + "}\n");
      continue;
    }
    if (!beat_awaited.exchange(true) && Py_AddPendingCall(beat, nullptr) != 0) beat_awaited = false;
    write_all(connection.get(), R"({"type":"beats","count":)" + std::to_string(beats) + "}\n");
  }
  return nullptr;
}

void start_sentinel(const std::string& address, nb::callable stack) {
  if (address.size() + 1 > sizeof warden_address.sun_path) throw nb::value_error("the address is too long");
  warden_address.sun_family = AF_UNIX;
  address.copy(warden_address.sun_path + 1, address.size());  // an abstract name starts with a zero
  warden_address_size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + address.size());
  describe_python_stack = stack.release().ptr();
  debugged_process = getpid();
}

}  // namespace

bool sentinel_active() {
  return debugged_process != 0 && debugged_process == getpid();
}

int tell_warden(std::string_view line) {
  const int connection = sentinel_active() ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1;
  if (connection < 0) return -1;
  const auto* const address = reinterpret_cast<const sockaddr*>(&warden_address);
  int result = 0;
  do {
    result = connect(connection, address, warden_address_size);
  } while (result != 0 && errno == EINTR);
  if (result == 0 && write_all(connection, line)) return connection;
  close(connection);
  return -1;
}

void wait_for_warden(int connection) {
  if (connection < 0) return;
  char ignored = 0;
  while (read(connection, &ignored, 1) < 0 && errno == EINTR) continue;
  close(connection);
}

void start_pulse_thread() {
  static std::atomic<bool> started = false;
  if (!sentinel_active() || started.exchange(true)) return;
  // Connected here, so that the warden has the pulse before it can hear of a fault.
  static int connection = tell_warden("{\"type\":\"pulse\"}\n");
  // The thread inherits this mask, so none of the program's signals goes to it.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  if (pthread_create(&thread, nullptr, answer_pulse, &connection) == 0) pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void bind_sentinel(nb::module_& module) {
  module.def("start_sentinel", &start_sentinel);
  module.def("hook_cuda_driver", &hook_cuda_driver);
  module.def("stop_holding_cuda_faults", &stop_holding_cuda_faults);
  module.def("end_pulse", [] { python_is_ending = true; });
}

}  // namespace pkdb::python
