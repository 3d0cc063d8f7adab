#include "python/call_sites.hpp"
// After Python.h.
#include <frameobject.h>

namespace pkdb::python {
namespace {

namespace nb = nanobind;

constexpr size_t kMostCallSites = size_t{1} << 22;

PyFrameObject* as_frame(nb::handle frame) {
  return reinterpret_cast<PyFrameObject*>(frame.ptr());
}

// The frame holds it.
PyCodeObject* code_in(nb::handle frame) {
  PyCodeObject* const code = PyFrame_GetCode(as_frame(frame));
  Py_DECREF(code);
  return code;
}

nb::object weakly(nb::handle target) {
  PyObject* const reference = PyWeakref_NewRef(target.ptr(), nullptr);
  if (reference == nullptr) PyErr_Clear();
  return reference != nullptr ? nb::steal(reference) : nb::none();
}

}  // namespace

size_t CallSites::Hash::operator()(const Key& key) const {
  const uint64_t objects = reinterpret_cast<uintptr_t>(key.code) ^ reinterpret_cast<uintptr_t>(key.module)
                                                                       << 7;
  return objects + (uint64_t{key.caller} << 20) * 0x9e3779b1 + static_cast<uint32_t>(key.instruction);
}

bool CallSites::gather(PyThreadState* thread, std::vector<nb::object>& frames) const {
  bool runs_backward = false;
  for (PyFrameObject* frame = PyThreadState_GetFrame(thread); frame != nullptr;
       frame = PyFrame_GetBack(frame)) {
    frames.push_back(nb::steal(reinterpret_cast<PyObject*>(frame)));
    runs_backward = runs_backward || code_in(frames.back())->co_name == backward_call_.ptr();
  }
  return runs_backward;
}

operations::Site CallSites::descend(operations::Site caller, nb::handle frame) {
  PyCodeObject* const code = code_in(frame);
  nb::object module;
  if (code->co_name == module_call_.ptr()) {
    // This frame never changes its variables, so `f_locals` keeps nothing longer than it does.
    module = nb::steal(PyMapping_GetItemString(nb::object(frame.attr("f_locals")).ptr(), "self"));
    if (!module) PyErr_Clear();
  }
  const Key key{caller, PyFrame_GetLasti(as_frame(frame)), code, module.ptr()};
  auto found = known_.find(key);
  if (found == known_.end()) {
    if (entries_.size() == kMostCallSites) return caller;
    const auto file = nb::borrow<nb::str>(code->co_filename);
    const bool is_printing =
        PyUnicode_Tailmatch(file.ptr(), nb::str("/torch/_tensor_str.py").ptr(), 0, PY_SSIZE_T_MAX, 1) == 1;
    found = known_.emplace(key, entries_.size()).first;
    entries_.push_back({.caller = caller,
                        .instruction = key.instruction,
                        .code = nb::borrow(reinterpret_cast<PyObject*>(code)),
                        .is_printing = is_printing || entries_[caller].is_printing});
  }
  const operations::Site site = found->second;
  // A module that is made for each call may take the address of the last.
  if (module && (entries_[site].module.is_none() || entries_[site].module().is_none())) {
    // Making these may start the collector, and so let another thread add entries.
    nb::object reference = weakly(module);
    nb::object kind = weakly(module.type());
    entries_[site].module = std::move(reference);
    entries_[site].module_class = std::move(kind);
  }
  return site;
}

operations::Host::Place CallSites::current(bool in_backward, PyThreadState* main_thread) {
  std::vector<nb::object> frames;
  frames.reserve(64);
  PyThreadState* const thread = PyThreadState_Get();
  if (!gather(thread, frames) && in_backward && thread != main_thread) {
    const size_t own = frames.size();
    if (!gather(main_thread, frames)) frames.resize(own);
  }
  operations::Site site = 0;
  for (size_t i = frames.size(); i-- > 0;) site = descend(site, frames[i]);
  return {site, entries_[site].is_printing};
}

nb::list CallSites::frames_of(operations::Site site) const {
  nb::list frames;
  while (site != 0) {
    const Entry entry = entries_.at(site);
    const int line = PyCode_Addr2Line(reinterpret_cast<PyCodeObject*>(entry.code.ptr()), entry.instruction);
    frames.append(nb::make_tuple(entry.code, line, entry.module, entry.module_class));
    site = entry.caller;
  }
  return frames;
}

}  // namespace pkdb::python
