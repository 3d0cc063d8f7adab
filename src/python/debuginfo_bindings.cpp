// What Python needs of src/debuginfo.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "debuginfo/exact_lines.hpp"
#include "debuginfo/inline_records.hpp"

namespace pkdb::python {

void bind_debuginfo(nanobind::module_& module) {
  module.def("with_inline_records", &debuginfo::with_inline_records);
  module.def("with_exact_lines", [](const nanobind::bytes& cubin, std::string_view ptx) {
    const std::string mended = debuginfo::with_exact_lines({cubin.c_str(), cubin.size()}, ptx);
    return nanobind::bytes(mended.data(), mended.size());
  });
}

}  // namespace pkdb::python
