// What python/pkdb/agent/allocations.py needs: the marks of unwritten elements, and a way to hear of what a
// compiled function returns.
//
// The function must stay the object that it is, since Numba, TorchScript and torch.compile know `empty` by
// its identity and its hash. So only its vectorcall slot (PEP 590) is changed.
#include <nanobind/nanobind.h>

#include <unordered_map>

#include "probe/unwritten.hpp"

namespace pkdb::python {
namespace nb = nanobind;
namespace {

struct WatchedFunction {
  vectorcallfunc plain;  // null if it takes a tuple and a dict
  PyObject* listener;
  PyMethodDef definition;
};

// The functions and their listeners are kept for good.
std::unordered_map<PyObject*, WatchedFunction>& watched_functions() {
  static auto* const all = new std::unordered_map<PyObject*, WatchedFunction>();
  return *all;
}

nb::object call_with_tuple(PyObject* function, PyObject* const* given, Py_ssize_t count, PyObject* names) {
  nb::list positional;
  nb::dict keywords;
  for (Py_ssize_t each = 0; each < count; ++each) positional.append(nb::handle(given[each]));
  for (Py_ssize_t each = 0; names != nullptr && each < PyTuple_GET_SIZE(names); ++each)
    keywords[nb::handle(PyTuple_GET_ITEM(names, each))] = nb::handle(given[count + each]);
  return nb::steal(Py_TYPE(function)->tp_call(function, nb::tuple(positional).ptr(),
                                              names == nullptr ? nullptr : keywords.ptr()));
}

PyObject* call_and_tell(PyObject* function, PyObject* const* given, size_t count, PyObject* names) noexcept {
  try {
    const WatchedFunction& watched = watched_functions().at(function);
    nb::object result = watched.plain != nullptr
                            ? nb::steal(watched.plain(function, given, count, names))
                            : call_with_tuple(function, given, PyVectorcall_NARGS(count), names);
    if (result.is_valid())
      nb::handle(watched.listener)(result, names != nullptr ? nb::borrow(names) : nb::tuple());
    return result.release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

void after_native_calls(nb::handle function, nb::handle listener) {
  PyTypeObject* const type = Py_TYPE(function.ptr());
  if (PyType_HasFeature(type, Py_TPFLAGS_HAVE_VECTORCALL) == 0 || PyFunction_Check(function.ptr()))
    throw nb::attribute_error("it is not a compiled function");
  auto* const slot =
      reinterpret_cast<vectorcallfunc*>(reinterpret_cast<char*>(function.ptr()) + type->tp_vectorcall_offset);
  const auto [entry, is_new] = watched_functions().try_emplace(function.ptr(), WatchedFunction{*slot});
  entry->second.listener = listener.inc_ref().ptr();
  if (!is_new) return;
  function.inc_ref();
  *slot = call_and_tell;
  if (!PyCFunction_CheckExact(function.ptr())) return;
  // The interpreter skips the slot of a built-in whose flags are exactly those that it has a fast path for.
  PyMethodDef*& definition = reinterpret_cast<PyCFunctionObject*>(function.ptr())->m_ml;
  entry->second.definition = *definition;
  entry->second.definition.ml_flags |= METH_COEXIST;
  definition = &entry->second.definition;
}

}  // namespace

void bind_allocations(nb::module_& module) {
  module.def("after_native_calls", after_native_calls);
  nb::dict marks;
  marks[nb::int_(1)] = probe::kUnwritten<1>;
  marks[nb::int_(2)] = probe::kUnwritten<2>;
  marks[nb::int_(4)] = probe::kUnwritten<4>;
  marks[nb::int_(8)] = probe::kUnwritten<8>;
  module.attr("UNWRITTEN") = marks;
}

}  // namespace pkdb::python
