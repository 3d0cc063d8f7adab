#include "supervisor/descendants.hpp"

#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <filesystem>

#include "support/process.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

// No framework is loaded, and runs a kernel, in so short a time.
constexpr auto kBetweenLooks = std::chrono::milliseconds(10);
// A new process may yet show by its environment, after an exec, that it is a child.
constexpr uint64_t kLooksAtAStranger = 64;
constexpr std::string_view kIsReached = "/pkdb/children/mark.py";
constexpr std::string_view kIsPkdbs = "PKDB_CHILD_EXEMPT=";
constexpr std::string_view kFrameworks[] = {"/pkdb/_core.", "/libpykokkos", "/libtriton", "/_cutlass_ir",
                                            "/numba/",      "/warp/bin/",   "/cupy/",     "/libtorch_python"};

std::string of_process(pid_t pid, std::string_view file) {
  return read_file(fmt::format("/proc/{}/{}", pid, file)).value_or("");
}

bool holds(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// A linker maps libraries too, but not to run them.
bool has_framework(const std::string& maps) {
  return std::ranges::any_of(split(maps, '\n'), [](const std::string& line) {
    return holds(line, "xp ") &&
           std::ranges::any_of(kFrameworks, [&](auto name) { return holds(line, name); });
  });
}

bool is_of_another_user(pid_t pid) {
  struct stat folder {};
  return stat(fmt::format("/proc/{}", pid).c_str(), &folder) == 0 && folder.st_uid != geteuid();
}

// Abstract sockets belong to a network namespace.
bool is_cut_off(pid_t pid) {
  std::error_code unknown;
  const std::filesystem::path theirs =
      std::filesystem::read_symlink(fmt::format("/proc/{}/ns/net", pid), unknown);
  return !unknown && theirs != std::filesystem::read_symlink("/proc/self/ns/net", unknown);
}

enum class Reach { kAccounted, kHarmless, kLost };

Reach reach_of(pid_t pid, bool is_foreign, bool is_python) {
  const std::string maps = of_process(pid, "maps");
  if ((holds(maps, kIsReached) && !is_foreign) || holds(of_process(pid, "environ"), kIsPkdbs))
    return Reach::kAccounted;
  return (maps.empty() ? is_foreign && is_python : has_framework(maps)) ? Reach::kLost : Reach::kHarmless;
}

}  // namespace

std::optional<std::string> Descendants::look() {
  next_look_ = Clock::now() + kBetweenLooks;
  list_processes();
  for (auto& [pid, known] : processes_) {
    if (!known.is_ours && ++known.looks <= kLooksAtAStranger && std::has_single_bit(known.looks))
      known.is_ours = is_ours(pid);
    if (!known.is_ours || pid == program_) continue;

    // Mappings are slow to read. An exec changes the command or the stack, and a library changes the size.
    const std::string status = of_process(pid, "stat");
    const std::vector<std::string> fields = split_words(status.substr(status.rfind(')') + 1));
    constexpr size_t kSize = 20;
    constexpr size_t kStack = 25;
    if (fields.size() <= kStack) continue;
    const bool is_foreign = is_of_another_user(pid) || is_cut_off(pid);
    const std::vector<std::string> command = split(of_process(pid, "cmdline"), '\0');
    const std::string text = fmt::format("{}", fmt::join(command, " "));
    const std::string state =
        fmt::format("{} {} {} {}", is_foreign, fields[kStack], known.is_accounted ? "" : fields[kSize], text);
    if (std::exchange(known.state, state) == state) continue;

    const bool is_python = !command.empty() && base_name(command[0]).starts_with("python");
    const Reach reach = reach_of(pid, is_foreign, is_python);
    known.is_accounted = reach == Reach::kAccounted;
    // Twice, as an exec or an exit cuts a reading short.
    if (reach == Reach::kLost && reach_of(pid, is_foreign, is_python) == reach)
      return std::string(trim(text));
  }
  return std::nullopt;
}

std::optional<std::string> Descendants::one_with_framework() const {
  for (const auto& [pid, known] : processes_) {
    if (!known.is_ours || pid == program_ || holds(of_process(pid, "environ"), kIsPkdbs)) continue;
    const std::string command = fmt::format("{}", fmt::join(split(of_process(pid, "cmdline"), '\0'), " "));
    if (has_framework(of_process(pid, "maps"))) return std::string(trim(command));
  }
  return std::nullopt;
}

void Descendants::list_processes() {
  // A pid is given out a moment before its process shows. Some sandboxes always say 0.
  const std::string load = read_file("/proc/loadavg").value_or("");
  const std::string newest = load.substr(load.rfind(' ') + 1);
  const bool is_changing = std::exchange(newest_pid_, newest) != newest || newest.starts_with("0");
  if (!std::exchange(was_changing_, is_changing) && !is_changing) return;
  std::map<pid_t, Known> listed;
  std::error_code error;
  for (std::filesystem::directory_iterator each("/proc", error), end; each != end; each.increment(error)) {
    const auto pid = static_cast<pid_t>(parse_integer(each->path().filename().string()).value_or(0));
    if (pid != 0) listed[pid] = std::move(processes_[pid]);
  }
  processes_ = std::move(listed);
}

bool Descendants::is_ours(pid_t pid) const {
  const auto parent = static_cast<pid_t>(parse_integer(process_status(pid, "PPid").value_or("")).value_or(0));
  const auto known = processes_.find(parent);
  return parent == program_ || (known != processes_.end() && known->second.is_ours) ||
         holds(of_process(pid, "environ"), door_);
}

}  // namespace pkdb
