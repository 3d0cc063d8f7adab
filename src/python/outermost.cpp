// Runs the program as the interpreter does: with no frame outside its own, and all the recursion limit to
// spend. Otherwise the agent's frames would show in warnings and printed stacks. Both fields are in CPython's
// public header, and are switched in the same way by greenlet.
#include <nanobind/nanobind.h>

#include <utility>

namespace pkdb::python {
namespace {

nanobind::object run_outermost(nanobind::handle code, const nanobind::dict& names) {
  if (!PyCode_Check(code.ptr())) throw nanobind::type_error("run_outermost takes a code object");
  PyThreadState* const thread = PyThreadState_Get();
#if PY_VERSION_HEX >= 0x030C0000
  int& calls_left = thread->py_recursion_remaining;
#else
  int& calls_left = thread->recursion_remaining;
#endif
#if PY_VERSION_HEX >= 0x030D0000
  auto*& innermost = thread->current_frame;
#else
  auto*& innermost = thread->cframe->current_frame;
#endif
  const int depth = Py_GetRecursionLimit() - calls_left;
  calls_left += depth;
#if PY_VERSION_HEX >= 0x030F0000
  auto* const caller = innermost;  // These end the chain in a frame of their own, and are untried.
#else
  auto* const caller = std::exchange(innermost, nullptr);
#endif
  PyObject* const result = PyEval_EvalCode(code.ptr(), names.ptr(), names.ptr());
  innermost = caller;
  calls_left -= depth;
  if (result == nullptr) throw nanobind::python_error();
  return nanobind::steal(result);
}

}  // namespace

void bind_outermost(nanobind::module_& module) {
  module.def("run_outermost", run_outermost);
}

}  // namespace pkdb::python
