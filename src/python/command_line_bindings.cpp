#include <nanobind/nanobind.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "cli/command_line.hpp"

namespace pkdb::python {
namespace {

// pkdb.terminal.Terminal. The engine runs without the GIL, so that the terminal's threads can.
class PythonTerminal : public Terminal {
 public:
  explicit PythonTerminal(nanobind::handle terminal) : terminal_(terminal) {}

  std::optional<std::string> read_line(const std::string& prompt, const Completer& complete) override {
    const nanobind::gil_scoped_acquire gil;
    while (true) {
      try {
        return nanobind::cast<std::optional<std::string>>(terminal_.attr("read_line")(prompt, complete));
      } catch (nanobind::python_error& error) {
        if (error.matches(PyExc_KeyboardInterrupt)) continue;
        error.discard_as_unraisable(terminal_);  // A terminal that cannot be read has ended.
        return std::nullopt;
      }
    }
  }

  std::string highlight(const std::string& source_line) override {
    const nanobind::gil_scoped_acquire gil;
    return nanobind::cast<std::string>(terminal_.attr("highlight")(source_line));
  }

  void progress(const std::optional<std::string>& text) override {
    const nanobind::gil_scoped_acquire gil;
    terminal_.attr("progress")(text);
  }

 private:
  nanobind::handle terminal_;
};

int command_line_main(const std::vector<std::string>& arguments, const std::string& python,
                      const std::vector<std::string>& options, const std::string& package_folder,
                      nanobind::handle terminal,
                      const std::optional<std::tuple<int, int, bool, bool>>& guest) {
  PythonTerminal wrapped(terminal);
  Terminal* const chosen = terminal.is_none() ? nullptr : &wrapped;
  const nanobind::gil_scoped_release no_gil;
  const auto as_guest = [](auto... fields) { return std::optional(Program::Guest{fields...}); };
  return run_command_line(arguments, {python, package_folder, options}, chosen,
                          guest ? std::apply(as_guest, *guest) : std::nullopt);
}

}  // namespace

void bind_command_line(nanobind::module_& module) {
  module.def("main", command_line_main, nanobind::arg("arguments"), nanobind::arg("python"),
             nanobind::arg("options"), nanobind::arg("package_folder"), nanobind::arg("terminal").none(),
             nanobind::arg("guest") = nanobind::none());
}

}  // namespace pkdb::python
