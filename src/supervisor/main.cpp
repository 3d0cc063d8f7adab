// pkdb-supervisor ENGINE_FD [AGENT_FD RING_FD]. The engine starts it; supervisor.hpp says what for.
// pkdb-supervisor guest ENGINE_FD AGENT_FD. The same, for a process that has started the engine.
// pkdb-supervisor child AGENT_FD. Another supervisor starts it; see door.hpp.
// pkdb-supervisor rank CONTACT_FILE. A launcher starts it; see starter.hpp.
// pkdb-supervisor witness. See support/job_signals.hpp.
#include <fcntl.h>

#include <csignal>

#include "supervisor/starter.hpp"
#include "supervisor/supervisor.hpp"
#include "support/job_signals.hpp"
#include "support/text.hpp"

int main(int argc, char** argv) {
  using namespace pkdb;
  const std::string_view role = argc > 1 ? argv[1] : "";
  if (argc == 3 && role == "rank") return keep_rank(argv[2]);
  if (argc == 2 && role == "witness") return witness_signals();
  const int first = role == "guest" || role == "child" ? 2 : 1;
  std::vector<Fd> fds;
  for (int i = first; i < argc; ++i) {
    const int number = static_cast<int>(parse_integer(argv[i]).value_or(-1));
    if (fcntl(number, F_SETFD, FD_CLOEXEC) == 0) fds.emplace_back(number);
  }
  const bool fits = role == "guest" ? argc == 4 : role == "child" ? argc == 3 : argc == 2 || argc == 4;
  if (static_cast<int>(fds.size()) != argc - first || !fits) {
    fmt::print(stderr, "pkdb-supervisor is started by pkdb, not by hand.\n");
    return 2;
  }
  // Signals meant for the whole job are the program's. This process ends after the engine, and cleans up.
  // Handlers, unlike SIG_IGN, are not inherited by the debugger.
  for (const int number : {SIGINT, SIGPIPE}) std::signal(number, [](int) {});
  for (const int number : kJobSignals) std::signal(number, [](int) {});

  if (role == "child") return serve_child(std::move(fds[0]));
  if (role == "guest") return serve_guest(Link(std::move(fds[0])), Link(std::move(fds[1])));
  fds.resize(3);
  Supervisor(Link(std::move(fds[0])), Link(std::move(fds[1])), fds[2], false).serve();
  return 0;
}
