#include "debuginfo/triton_cache.hpp"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <set>

#include "debuginfo/sources.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb::debuginfo {
namespace {

using Environment = std::function<std::string(const std::string&)>;

constexpr size_t kLongestCachedName = 150;

std::vector<std::string> folders_in(const std::string& folder) {
  std::vector<std::string> found;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    if (entry->is_directory(ignored)) found.push_back(entry->path());
  }
  return found;
}

void add_caches(std::vector<std::string>& caches, const Environment& variable) {
  const auto value_or = [&](const std::string& name, const std::string& fallback) {
    const std::string value = variable(name);
    return value.empty() ? fallback : value;
  };
  const passwd* account = getpwuid(getuid());
  const std::string home = value_or("HOME", account != nullptr ? account->pw_dir : "");
  const std::string user = value_or("LOGNAME", value_or("USER", account != nullptr ? account->pw_name : ""));
  const std::string own = value_or("PKDB_CACHE_DIR", value_or("XDG_CACHE_HOME", home + "/.cache") + "/pkdb");
  std::vector<std::string> found{
      value_or("TRITON_CACHE_DIR", value_or("TRITON_HOME", home) + "/.triton/cache")};
  for (const char* const kept : {"/inline/triton", "/cute"}) {
    if (std::error_code ignored; std::filesystem::is_directory(own + kept, ignored))
      found.push_back(own + kept);
  }
  // Inductor keeps a Triton cache for each device.
  const std::string inductor =
      value_or("TORCHINDUCTOR_CACHE_DIR", value_or("TMPDIR", "/tmp") + "/torchinductor_" + user);
  for (const std::string& device : folders_in(inductor + "/triton")) found.push_back(device);
  for (const std::string& cache : found) {
    if (std::find(caches.begin(), caches.end(), cache) == caches.end()) caches.push_back(cache);
  }
}

// The files called NAME + `suffix` one level inside `caches`, and any with the suffix at the top; newest
// first.
std::vector<std::string> cached_files(const std::vector<std::string>& caches,
                                      const std::set<std::string>& names, const std::string& suffix) {
  std::vector<std::pair<std::filesystem::file_time_type, std::string>> found;
  const auto consider = [&](const std::filesystem::path& path) {
    std::error_code error;
    const auto time = std::filesystem::last_write_time(path, error);
    if (!error) found.emplace_back(time, path);
  };
  for (const std::string& cache : caches) {
    std::error_code error;
    for (std::filesystem::directory_iterator entry(cache, error), end; !error && entry != end;
         entry.increment(error)) {
      if (entry->path().extension() == suffix) consider(entry->path());
      for (const std::string& name : names)
        consider(entry->path() / (name.substr(0, kLongestCachedName) + suffix));
    }
  }
  std::sort(found.rbegin(), found.rend());
  std::vector<std::string> paths;
  paths.reserve(found.size());
  for (auto& entry : found) paths.push_back(std::move(entry.second));
  return paths;
}

std::string listed(const std::vector<std::string>& folders) {
  std::string text;
  for (const std::string& folder : folders) text += (text.empty() ? "" : ", ") + folder;
  return text;
}

bool same_stacks(const Cubin& one, const Cubin& other, std::string_view kernel) {
  const std::vector<Range> first = one.ranges(kernel);
  const std::vector<Range> second = other.ranges(kernel);
  return std::equal(first.begin(), first.end(), second.begin(), second.end(),
                    [](const Range& a, const Range& b) { return a.end == b.end && a.stack == b.stack; });
}

}  // namespace

std::vector<std::string> triton_caches(pid_t pid) {
  std::vector<std::string> caches;
  if (const auto block = pid != 0 ? read_file(fmt::format("/proc/{}/environ", pid)) : std::nullopt) {
    const std::vector<std::string> entries = split(*block, '\0');
    add_caches(caches, [&](const std::string& name) -> std::string {
      for (const std::string& entry : entries) {
        if (!entry.starts_with(name + "=")) continue;
        std::string value = entry.substr(name.size() + 1);
        const bool relative = name.ends_with("_DIR") && !value.empty() && value[0] != '/';
        return relative ? fmt::format("/proc/{}/cwd/{}", pid, value) : value;
      }
      return "";
    });
  }
  add_caches(caches, [](const std::string& name) -> std::string {
    const char* value = std::getenv(name.c_str());
    return value != nullptr ? value : "";
  });
  return caches;
}

std::optional<std::string> find_ptx(Cubin& cubin, const std::vector<std::string>& folders) {
  if (!cubin.wants_ptx()) return std::nullopt;
  // The files are named after the Python function, which a kernel's `repr` can make differ from its symbol.
  std::set<std::string> names;
  std::string kernel = "this cubin";
  for (const Function& function : cubin.functions()) {
    if (!function.kernel || function.size == 0) continue;
    kernel = function.symbol;
    names.insert({function.symbol, cubin.stack_at(function.symbol, 0).back().function});
  }
  std::vector<std::string> candidates = cached_files(folders, names, ".ptx");
  std::stable_partition(candidates.begin(), candidates.end(), [&](const std::string& path) {
    return read_regular_file(std::filesystem::path(path).replace_extension(".cubin")) == cubin.bytes();
  });
  std::string refusal;
  for (const std::string& path : candidates) {
    try {
      if (auto text = read_regular_file(path)) cubin.use_ptx(std::move(*text), path);
      if (!cubin.wants_ptx()) return std::nullopt;
    } catch (const Error& error) {
      if (refusal.empty()) refusal = fmt::format(" ({})", error.what());
    }
  }
  if (kernel.starts_with("kernel_cutlass_")) {
    return fmt::format(
        "no PTX for {} in pkdb's cache, so inlined calls may be missing or misplaced; run a CuTe DSL program "
        "under pkdb or `pkdb inline` to have them",
        cubin.stack_at(kernel, 0).back().function);
  }
  return fmt::format(
      "no PTX for {} in {}{}, so inlined calls may be missing or misplaced; set TRITON_CACHE_DIR to the "
      "cache "
      "that the program used",
      kernel, listed(folders), refusal);
}

CachedKernel find_kernel(std::string_view kernel, std::string_view code,
                         const std::vector<std::string>& folders, const std::string& source_file) {
  std::vector<Cubin> matches;
  const std::vector<std::string> candidates = cached_files(folders, {std::string(kernel)}, ".cubin");
  for (const std::string& path : candidates) {
    try {
      const auto bytes = read_regular_file(path);
      if (bytes && Cubin(*bytes, path).has_code(kernel, code)) matches.push_back(Cubin::load(path));
    } catch (const Error&) {
      // A damaged entry is some other run's business.
    }
  }
  if (matches.empty()) {
    return {std::nullopt,
            fmt::format(
                "no cubin with the code of {} in {}; if it is a Triton kernel, set TRITON_CACHE_DIR to the "
                "cache that the program used",
                kernel, listed(folders))};
  }
  const auto from_elsewhere = [&](const Cubin& cubin) {
    const std::vector<std::string> files = cubin.source_files();
    return std::none_of(files.begin(), files.end(), [&](const std::string& file) {
      return file == source_file || file.ends_with("/" + source_file);
    });
  };
  if (!std::all_of(matches.begin(), matches.end(), from_elsewhere)) std::erase_if(matches, from_elsewhere);

  std::string notice = find_ptx(matches[0], folders).value_or("");
  const auto differs = [&](const Cubin& other) { return !same_stacks(matches[0], other, kernel); };
  if (notice.empty() && std::any_of(matches.begin() + 1, matches.end(), differs)) {
    notice =
        fmt::format("{} in Triton's cache have the code of {} but different lines; these are the newest's",
                    counted(matches.size(), "kernel"), kernel);
  }
  return {std::move(matches[0]), notice};
}

}  // namespace pkdb::debuginfo
