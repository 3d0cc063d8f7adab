// pkdb-supervisor ENGINE_FD [AGENT_FD RING_FD]. The engine starts it; supervisor.hpp says what for.
// pkdb-supervisor rank CONTACT_FILE. A launcher starts it; see starter.hpp.
// pkdb-supervisor witness. See support/job_signals.hpp.
#include <fcntl.h>
#include <sys/mman.h>

#include <csignal>

#include "ring/launch_ring.hpp"
#include "supervisor/starter.hpp"
#include "supervisor/supervisor.hpp"
#include "support/job_signals.hpp"
#include "support/text.hpp"

int main(int argc, char** argv) {
  using namespace pkdb;
  if (argc == 3 && std::string_view(argv[1]) == "rank") return keep_rank(argv[2]);
  if (argc == 2 && std::string_view(argv[1]) == "witness") return witness_signals();
  std::vector<Fd> fds;
  for (int i = 1; i < argc; ++i) {
    const int number = static_cast<int>(parse_integer(argv[i]).value_or(-1));
    if (fcntl(number, F_SETFD, FD_CLOEXEC) == 0) fds.emplace_back(number);
  }
  if (static_cast<int>(fds.size()) != argc - 1 || (argc != 2 && argc != 4)) {
    fmt::print(stderr, "pkdb-supervisor is started by pkdb, not by hand.\n");
    return 2;
  }
  // Signals meant for the whole job are the program's. This process ends after the engine, and cleans up.
  // Handlers, unlike SIG_IGN, are not inherited by the debugger.
  for (const int number : {SIGINT, SIGPIPE}) std::signal(number, [](int) {});
  for (const int number : kJobSignals) std::signal(number, [](int) {});

  Link agent;
  char* ring = nullptr;
  if (argc == 4) {
    agent = Link(std::move(fds[1]));
    void* const memory = mmap(nullptr, kRingFileBytes, PROT_READ | PROT_WRITE, MAP_SHARED, fds[2].get(), 0);
    if (memory != MAP_FAILED) ring = static_cast<char*>(memory);
  }
  Supervisor(Link(std::move(fds[0])), std::move(agent), ring).serve();
  return 0;
}
