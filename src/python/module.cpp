// pkdb._core: each part of the core adds its own bindings. python/pkdb/_core.pyi declares them.
#include <nanobind/nanobind.h>

#include "support/error.hpp"

namespace pkdb::python {
void bind_allocations(nanobind::module_& module);
void bind_command_line(nanobind::module_& module);
void bind_debuginfo(nanobind::module_& module);
void bind_float_columns(nanobind::module_& module);
void bind_frame_locals(nanobind::module_& module);
void bind_kernels(nanobind::module_& module);
void bind_launch_recorder(nanobind::module_& module);
void bind_layout(nanobind::module_& module);
void bind_lowered_probes(nanobind::module_& module);
void bind_native_calls(nanobind::module_& module);
void bind_operations(nanobind::module_& module);
void bind_outermost(nanobind::module_& module);
void bind_parking(nanobind::module_& module);
void bind_program_copy(nanobind::module_& module);
void bind_heartbeat(nanobind::module_& module);
void bind_reporter(nanobind::module_& module);
void bind_written_memory(nanobind::module_& module);
}  // namespace pkdb::python

NB_MODULE(_core, module) {
  const nanobind::exception<pkdb::Error> error(module, "Error");
  pkdb::python::bind_allocations(module);
  pkdb::python::bind_command_line(module);
  pkdb::python::bind_debuginfo(module);
  pkdb::python::bind_float_columns(module);
  pkdb::python::bind_frame_locals(module);
  pkdb::python::bind_kernels(module);
  pkdb::python::bind_launch_recorder(module);
  pkdb::python::bind_layout(module);
  pkdb::python::bind_lowered_probes(module);
  pkdb::python::bind_native_calls(module);
  pkdb::python::bind_operations(module);
  pkdb::python::bind_outermost(module);
  pkdb::python::bind_parking(module);
  pkdb::python::bind_program_copy(module);
  pkdb::python::bind_heartbeat(module);
  pkdb::python::bind_reporter(module);
  pkdb::python::bind_written_memory(module);
}
