// Python stacks, each with its running `nn.Module`s, kept as numbers. One is taken for each of PyTorch's
// operations, so that must be quick; and it keeps no frame, and so none of the program's objects, alive.
#pragma once

#include <nanobind/nanobind.h>

#include <unordered_map>
#include <vector>

#include "operations/interface.hpp"

namespace pkdb::python {

// The caller holds the GIL.
class CallSites {
 public:
  // A thread that a backward pass has borrowed from PyTorch continues the main thread's stack.
  operations::Host::Place current(bool in_backward, PyThreadState* main_thread);
  // Innermost first: the code, the line, and weak references to a module and its class, or None.
  nanobind::list frames_of(operations::Site site) const;

 private:
  struct Key {
    operations::Site caller = 0;
    int instruction = 0;
    const PyCodeObject* code = nullptr;
    const PyObject* module = nullptr;
    bool operator==(const Key&) const = default;
  };
  struct Hash {
    size_t operator()(const Key& key) const;
  };
  struct Entry {
    operations::Site caller = 0;
    int instruction = 0;
    nanobind::object code;
    nanobind::object module = nanobind::none();
    nanobind::object module_class = nanobind::none();
    bool is_printing = false;
  };

  // Returns whether one of them runs a backward pass.
  bool gather(PyThreadState* thread, std::vector<nanobind::object>& frames) const;
  operations::Site descend(operations::Site caller, nanobind::handle frame);

  nanobind::object module_call_ = nanobind::steal(PyUnicode_InternFromString("_wrapped_call_impl"));
  nanobind::object backward_call_ = nanobind::steal(PyUnicode_InternFromString("_engine_run_backward"));
  std::unordered_map<Key, operations::Site, Hash> known_;
  std::vector<Entry> entries_{1};
};

}  // namespace pkdb::python
