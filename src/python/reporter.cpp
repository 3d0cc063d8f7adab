#include "python/reporter.hpp"

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <string>

#include "protocol/reporter.hpp"
#include "support/agent_signals.hpp"
#include "support/exit_status.hpp"
#include "support/link.hpp"

namespace pkdb::python {
namespace nb = nanobind;
namespace {

sockaddr_un supervisor_address;
socklen_t supervisor_address_size = 0;
pid_t debugged_process = 0;

void start_reporter(const std::string& address) {
  if (address.size() + 1 > sizeof supervisor_address.sun_path)
    throw nb::value_error("the address is too long");
  supervisor_address.sun_family = AF_UNIX;
  address.copy(supervisor_address.sun_path + 1, address.size());  // an abstract name starts with a zero
  supervisor_address_size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + address.size());
  debugged_process = getpid();
  renew_heartbeat();
}

}  // namespace

bool reporter_active() {
  return debugged_process != 0 && debugged_process == getpid();
}

int tell_supervisor(std::string_view line) {
  const int connection = reporter_active() ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1;
  if (connection < 0) return -1;
  const auto* const address = reinterpret_cast<const sockaddr*>(&supervisor_address);
  int result = 0;
  do {
    result = connect(connection, address, supervisor_address_size);
  } while (result != 0 && errno == EINTR);
  if (result == 0 && write_all(connection, line)) return connection;
  close(connection);
  return -1;
}

void report_to_supervisor(std::string_view line) {
  const int connection = tell_supervisor(line);
  if (connection >= 0) close(connection);
}

void wait_for_supervisor(int connection) {
  if (connection < 0) return;
  char ignored = 0;
  while (read(connection, &ignored, 1) < 0 && errno == EINTR) continue;
  close(connection);
}

void bind_reporter(nb::module_& module) {
  module.def("start_reporter", &start_reporter);
  module.def("stop_reporter", [] { debugged_process = 0; });
  module.def("prepare_rescue", [](nb::callable clean_up) { prepare_rescue(clean_up.release().ptr()); });
  module.def("report_unwinding", [] { report_to_supervisor(as_line(reporter::Unwinding{})); });
  module.def("report_cleaned_up", [] { report_to_supervisor(as_line(reporter::CleanedUp{})); });
  module.attr("TAKE_ORDERS_SIGNAL") = agent_signals::take_orders();
  module.attr("QUIT_SIGNAL") = agent_signals::quit();
  module.attr("QUIT_AT_FAULT_SIGNAL") = agent_signals::quit_at_fault();
  module.attr("EXIT_FAULT") = kExitFault;
  module.def("hook_cuda_driver", &hook_cuda_driver);
  module.def("stop_holding_cuda_faults", &stop_holding_cuda_faults);
  module.def(
      "when_cuda_starts", [](nb::handle join) { when_cuda_starts(join.is_none() ? nullptr : join.ptr()); },
      nb::arg().none());
  module.def("has_cuda_started", &has_cuda_started);
  module.def("ignore_terminal_interrupts", &ignore_terminal_interrupts);
}

}  // namespace pkdb::python
