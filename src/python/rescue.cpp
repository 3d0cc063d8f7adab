// Saves the work of a program that is to end, and cannot unwind: it is in a kernel that hangs or has faulted,
// or in a call that never returns.
//
// The stuck thread gets a signal, gives up the GIL if it has it, and never runs again. The clean-up runs on a
// new thread, because the stuck one's stack may be full. Afterwards nothing runs until pkdb kills the
// process, so that a rank's peers lose no connection while they clean up.
#include <Python.h>
#include <pthread.h>
#include <unistd.h>

#include "protocol/reporter.hpp"
#include "python/reporter.hpp"
#include "support/agent_signals.hpp"
#include "support/link.hpp"

namespace pkdb::python {
namespace {

PyObject* rescuing_function = nullptr;

void* rescue_on_this_thread(void* /*unused*/) {
  PyGILState_Ensure();
  if (PyObject_CallNoArgs(rescuing_function) == nullptr) PyErr_WriteUnraisable(rescuing_function);
  report_to_supervisor(as_line(reporter::CleanedUp{}));
  while (true) pause();
}

void begin_rescue(int /*signal*/) {
  if (!reporter_active() || Py_IsInitialized() == 0) return;
  if (PyGILState_Check() != 0) PyEval_SaveThread();
  pthread_t thread{};
  pthread_create(&thread, nullptr, rescue_on_this_thread, nullptr);
  while (true) pause();
}

}  // namespace

void prepare_rescue(void* clean_up) {
  rescuing_function = static_cast<PyObject*>(clean_up);
  std::signal(agent_signals::rescue(), begin_rescue);
}

}  // namespace pkdb::python
