// Loads the observer of PyTorch's operations (src/operations), and is its host.
#include <dlfcn.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <atomic>

#include "python/call_sites.hpp"
#include "support/error.hpp"

namespace pkdb::python {
namespace {

namespace nb = nanobind;

// It is never destroyed, as PyTorch's threads may call it to the last.
class OperationObserver final : public operations::Host {
 public:
  OperationObserver(const std::string& library, nb::callable deliver) : deliver_(std::move(deliver)) {
    void* const loaded = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* const start = loaded != nullptr ? dlsym(loaded, operations::kStartObserver) : nullptr;
    if (start == nullptr) fail("{}", dlerror());
    // The list has the newest first, and the main thread outlasts this object's use.
    for (PyThreadState* each = PyInterpreterState_ThreadHead(PyInterpreterState_Get()); each != nullptr;
         each = PyThreadState_Next(each)) {
      main_thread_ = each;
    }
    observer = reinterpret_cast<operations::StartObserver>(start)(this);
  }

  Place place(bool in_backward) override {
    if (Py_IsInitialized() == 0 || (!in_backward && PyGILState_GetThisThreadState() == nullptr)) return {};
    const nb::gil_scoped_acquire gil;
    const nb::error_scope raised;
    return sites.current(in_backward, main_thread_);
  }

  // PyTorch would swallow the exception with which `quit` unwinds the program. So the main thread stops only
  // once the operation has returned. Another has no such means, but a dropped `Quit` ends the program all the
  // same.
  void alert(bool is_direct) override {
    if (Py_IsInitialized() == 0) return;
    if (is_direct && PyGILState_GetThisThreadState() != main_thread_) {
      const nb::gil_scoped_acquire gil;
      const nb::error_scope raised;
      if (run_delivery(this) != 0) PyErr_Clear();
    } else if (!is_pending_.exchange(true) && Py_AddPendingCall(run_delivery, this) != 0) {
      is_pending_ = false;
    }
  }

  void* release_gil() override { return PyGILState_Check() != 0 ? PyEval_SaveThread() : nullptr; }
  void restore_gil(void* released) override { PyEval_RestoreThread(static_cast<PyThreadState*>(released)); }

  operations::Observer* observer = nullptr;
  CallSites sites;

 private:
  static int run_delivery(void* self) {
    auto& host = *static_cast<OperationObserver*>(self);
    host.is_pending_ = false;
    return nb::steal(PyObject_CallNoArgs(host.deliver_.ptr())).is_valid() ? 0 : -1;
  }

  nb::callable deliver_;
  PyThreadState* main_thread_ = nullptr;
  std::atomic<bool> is_pending_ = false;
};

// Python's end of it, which may go when Python does.
struct ObserverHandle {
  OperationObserver* host;
  operations::Observer& observer() const { return *host->observer; }
};

nb::dict step_as_dict(const operations::Step& step) {
  nb::dict made;
  made["operation"] = step.operation;
  made["site"] = step.site;
  made["node"] = step.node;
  made["forward_site"] = step.forward_site;
  return made;
}

nb::object take_operation_finding(const ObserverHandle& self) {
  constexpr std::array kFates = {"read", "parameter", "kernel", "dropped", "left"};
  operations::Finding finding;
  if (!self.observer().take_finding(finding)) return nb::none();
  nb::dict made;
  made["producer"] = step_as_dict(finding.producer);
  made["is_nan"] = finding.is_nan;
  made["on_gpu"] = finding.on_gpu;
  made["was_in_input"] = finding.was_in_input;
  made["source"] = step_as_dict(finding.source);
  made["masked_at"] = finding.masked_at;
  made["revived_by"] = finding.revived_by;
  made["overwritten_at"] = finding.overwritten_at;
  made["fate"] = kFates.at(static_cast<size_t>(finding.fate));
  made["fate_site"] = finding.fate_site;
  return made;
}

}  // namespace

void bind_operations(nb::module_& module) {
  using Self = const ObserverHandle&;
  using Tensors = const std::vector<uintptr_t>&;
  const nb::call_guard<nb::gil_scoped_release> may_wait;
  nb::class_<ObserverHandle>(module, "OperationObserver")
      .def("__init__",
           [](ObserverHandle* self, const std::string& library, nb::callable deliver) {
             new (self) ObserverHandle{new OperationObserver(library, std::move(deliver))};
           })
      .def(
          "watch", [](Self self, bool nan, bool infinity) { self.observer().watch(nan, infinity); }, may_wait)
      .def(
          "settle", [](Self self, bool is_end) { self.observer().settle(is_end); }, may_wait)
      .def(
          "hand_over", [](Self self, uint64_t begin, uint64_t end) { self.observer().hand_over(begin, end); },
          may_wait)
      .def("set_resting", [](Self self, bool is_resting) { self.observer().set_resting(is_resting); })
      .def(
          "set_capturing", [](Self self, bool is_on) { self.observer().set_capturing(is_on); }, may_wait)
      .def("begin_graph",
           [](Self self, Tensors inputs) { self.observer().begin_graph(inputs.data(), inputs.size()); })
      .def(
          "end_graph",
          [](Self self, Tensors results, bool are_used) {
            self.observer().end_graph(results.data(), results.size(), are_used);
          },
          may_wait)
      .def("take_finding", take_operation_finding)
      .def("take_count", [](Self self) { return self.observer().take_count(); })
      .def("take_gap",
           [](Self self) {
             const char* const gap = self.observer().take_gap();
             return std::string(gap != nullptr ? gap : "");
           })
      .def("frames_of", [](Self self, operations::Site site) { return self.host->sites.frames_of(site); });
}

}  // namespace pkdb::python
