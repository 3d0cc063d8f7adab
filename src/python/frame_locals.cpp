// Copies a frame's variables, and leaves the frame as it was, even if another thread is running it.
//
// Before Python 3.13, reading `f_locals` leaves a dict in a function's frame, which keeps alive whatever the
// program goes on to delete. It is refilled on every use, so it may be emptied, unless `locals()` or pdb
// holds it too. But a traced frame takes its variables back from a dict that has been read, so that is done
// first. No other thread may run between these steps, which is why they are not in Python.
#include <nanobind/nanobind.h>
// After Python.h.
#include <frameobject.h>

#include <array>

namespace pkdb::python {
namespace {

nanobind::dict read_locals(nanobind::handle frame) {
  if (!PyFrame_Check(frame.ptr())) throw nanobind::type_error("read_locals takes a frame");
  nanobind::dict copy;
#if PY_VERSION_HEX < 0x030D0000
  const nanobind::object code = frame.attr("f_code");
  const bool is_function = (nanobind::cast<int>(code.attr("co_flags")) & CO_OPTIMIZED) != 0;
  const std::array<nanobind::object, 3> names = {code.attr("co_varnames"), code.attr("co_cellvars"),
                                                 code.attr("co_freevars")};
#endif
  const nanobind::object found = frame.attr("f_locals");
  if (PyDict_Update(copy.ptr(), found.ptr()) != 0) throw nanobind::python_error();
#if PY_VERSION_HEX < 0x030D0000
  if (!is_function || !PyDict_CheckExact(found.ptr()) || Py_REFCNT(found.ptr()) != 2) return copy;
  PyFrame_LocalsToFast(reinterpret_cast<PyFrameObject*>(frame.ptr()), 0);
  for (const nanobind::object& group : names) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(group.ptr()); ++i) {
      PyObject* const name = PyTuple_GetItem(group.ptr(), i);
      if (PyDict_Contains(found.ptr(), name) == 1) PyDict_DelItem(found.ptr(), name);
    }
  }
#endif
  return copy;
}

}  // namespace

void bind_frame_locals(nanobind::module_& module) {
  module.def("read_locals", read_locals);
}

}  // namespace pkdb::python
