// The heartbeat: two threads that tell the supervisor what the program is doing, and can hold Python still.
//
// cuda-gdb lets the program run while it attaches and detaches. If the program is loading a library just
// then, the attach never ends; if it is starting CUDA or exiting, it may crash. So one thread takes the GIL,
// which keeps Python from beginning any of those, and the other says whether one is under way. They are two
// because either may wait for ever, and a library's initialiser may want the GIL.
#include <dlfcn.h>
#include <nanobind/nanobind.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <memory>
#include <optional>
#include <string>

#include "protocol/reporter.hpp"
#include "python/reporter.hpp"
#include "support/blocked_signals.hpp"
#include "support/link.hpp"

namespace pkdb::python {
namespace nb = nanobind;
namespace {

PyObject* describe_python_stack = nullptr;
PyObject* flush_program_files = nullptr;
std::atomic<bool> heartbeat_has_started = false;
std::atomic<bool> python_is_ending = false;
std::atomic<bool> beat_awaited = false;
std::atomic<uint64_t> beats = 0;

// Python runs this on its main thread, between two instructions: so not while that is inside the driver.
int beat(void* /*unused*/) {
  ++beats;
  beat_awaited = false;
  return 0;
}

std::vector<launches::HostFrame> python_stack() {
  const PyGILState_STATE state = PyGILState_Ensure();
  PyObject* const result = PyObject_CallNoArgs(describe_python_stack);
  const char* const text = result != nullptr ? PyUnicode_AsUTF8(result) : nullptr;
  const Json frames = Json::parse(text != nullptr ? text : "", nullptr, false);
  PyErr_Clear();
  Py_XDECREF(result);
  PyGILState_Release(state);
  return frames.is_array() ? frames.get<std::vector<launches::HostFrame>>()
                           : std::vector<launches::HostFrame>();
}

bool has_primary_context(void* driver) {
  const auto count_devices = reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDeviceGetCount"));
  const auto get_state =
      reinterpret_cast<int (*)(int, unsigned*, int*)>(dlsym(driver, "cuDevicePrimaryCtxGetState"));
  if (count_devices == nullptr || get_state == nullptr) return true;
  int devices = 0;
  if (count_devices(&devices) != 0) return false;
  for (int device = 0; device < devices; ++device) {
    unsigned flags = 0;
    int active = 0;
    if (get_state(device, &flags, &active) == 0 && active != 0) return true;
  }
  return false;
}

std::optional<copies::Allocation> allocation_at(void* driver, uint64_t address) {
  constexpr int kContext = 1;
  constexpr int kDeviceOrdinal = 9;
  const auto call = [driver]<class... Argument>(const char* name, Argument... arguments) {
    const auto function = reinterpret_cast<int (*)(Argument...)>(dlsym(driver, name));
    return function != nullptr && function(arguments...) == 0;
  };
  copies::Allocation found;
  found.handle.data.resize(64);
  std::array<char, 32> bus{};
  void* context = nullptr;
  int device = 0;
  const bool is_shared = call("cuPointerGetAttribute", &context, kContext, address) &&
                         call("cuCtxSetCurrent", context) &&
                         call("cuMemGetAddressRange_v2", &found.address, &found.size, address) &&
                         call("cuIpcGetMemHandle", found.handle.data.data(), found.address) &&
                         call("cuPointerGetAttribute", &device, kDeviceOrdinal, address) &&
                         call("cuDeviceGet", &device, device) &&
                         call("cuDeviceGetPCIBusId", bus.data(), static_cast<int>(bus.size()), device);
  found.bus = bus.data();
  return is_shared ? std::optional(found) : std::nullopt;
}

// None once the supervisor has gone, or Python is about to.
std::optional<char> next_question(const Fd& connection) {
  char question = 0;
  ssize_t count = 0;
  do {
    count = read(connection.get(), &question, 1);
  } while (count < 0 && errno == EINTR);
  return count > 0 && !python_is_ending ? std::optional(question) : std::nullopt;
}

void* answer_for_python(void* descriptor) {
  const Fd connection(*std::unique_ptr<int>(static_cast<int*>(descriptor)));
  std::optional<PyGILState_STATE> gil;
  while (const std::optional<char> question = next_question(connection)) {
    if (question == 's') {
      write_all(connection.get(), as_line(reporter::Stack{python_stack()}));
    } else if (question == 'h') {
      if (!gil) gil = PyGILState_Ensure();
      write_all(connection.get(), as_line(reporter::Held{}));
    } else if (question == 'w') {
      const PyGILState_STATE state = PyGILState_Ensure();
      Py_XDECREF(PyObject_CallNoArgs(flush_program_files));
      PyErr_Clear();
      PyGILState_Release(state);
      write_all(connection.get(), as_line(reporter::Flushed{}));
    } else if (question == 'f') {
      copy_program();
    } else if (question == 'r') {
      if (gil) PyGILState_Release(*gil);
      gil.reset();
    } else {
      if (!beat_awaited.exchange(true) && Py_AddPendingCall(beat, nullptr) != 0) beat_awaited = false;
      write_all(connection.get(), as_line(reporter::Beats{beats}));
    }
  }
  if (gil) PyGILState_Release(*gil);
  return nullptr;
}

void* answer_for_libraries(void* descriptor) {
  const Fd connection(*std::unique_ptr<int>(static_cast<int*>(descriptor)));
  while (const std::optional<char> question = next_question(connection)) {
    // This takes the loader's lock, and so waits for any library that is being loaded.
    void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (question == 'l') {
      write_all(connection.get(), as_line(reporter::Loaded{}));
    } else if (uint64_t address = 0; question == 'a') {
      if (read_all(connection.get(), &address, sizeof address))
        write_all(connection.get(), as_line(reporter::Allocated{allocation_at(driver, address)}));
    } else if (has_primary_context(driver)) {
      write_all(connection.get(), as_line(reporter::Context{}));
    }
  }
  return nullptr;
}

void start_deaf_thread(void* (*serve)(void*), int connection) {
  const BlockedSignals blocked;
  pthread_t thread{};
  if (pthread_create(&thread, nullptr, serve, new int(connection)) == 0) pthread_detach(thread);
}

}  // namespace

void start_heartbeat() {
  if (!reporter_active() || heartbeat_has_started.exchange(true)) return;
  // Connected here, so that the supervisor has the heartbeat before it can hear of a fault.
  start_deaf_thread(answer_for_libraries, tell_supervisor(as_line(reporter::LibrariesThread{})));
  start_deaf_thread(answer_for_python, tell_supervisor(as_line(reporter::PythonThread{})));
}

void renew_heartbeat() {
  heartbeat_has_started = false;
  // A notebook may have started the driver before there was a hook.
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  const bool can_be_asked = driver != nullptr && dlsym(driver, "cuDevicePrimaryCtxGetState") != nullptr;
  if (has_cuda_started() || (can_be_asked && has_primary_context(driver))) start_heartbeat();
}

void bind_heartbeat(nb::module_& module) {
  module.def("prepare_heartbeat", [](nb::callable stack, nb::callable flush_files) {
    describe_python_stack = stack.release().ptr();
    flush_program_files = flush_files.release().ptr();
  });
  module.def("end_heartbeat", [] { python_is_ending = true; });
}

}  // namespace pkdb::python
