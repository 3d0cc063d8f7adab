#include "engine/diagnosis/gpu_launch.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace pkdb {
namespace {

using Launches = std::vector<const RecordedLaunch*>;

// Keeps those with the highest score.
template <class Score>
void keep_best(Launches& launches, Score score) {
  size_t best = 0;
  for (const RecordedLaunch* launch : launches) best = std::max<size_t>(best, score(*launch));
  std::erase_if(launches,
                [&](const RecordedLaunch* launch) { return static_cast<size_t>(score(*launch)) < best; });
}

// How many of a launch's addresses and integers are among the parameters, in their order.
size_t arguments_found(const RecordedLaunch& launch, std::string_view parameters) {
  size_t found = 0;
  for (const launches::Variable& argument : launch.arguments) {
    const Json& value = argument.value;
    const bool is_array = values::Array::matches(value);
    std::optional<int64_t> number;
    if (is_array) number = static_cast<int64_t>(value.get<values::Array>().address);
    if (values::Constant::matches(value)) number = parse_integer(value.get<values::Constant>().text);
    if (!number) continue;
    const std::string_view bytes(reinterpret_cast<const char*>(&*number), is_array ? 8 : 4);
    // An integer may be a constant that is not passed, so it must not pass over what follows it.
    const size_t reach = std::min(parameters.size(), bytes.size() == 8 ? parameters.size() : size_t{8});
    for (size_t at = 0; at < reach; at += 4) {
      if (!parameters.substr(at).starts_with(bytes)) continue;
      parameters.remove_prefix(at + bytes.size());
      found += bytes.size();
      break;
    }
  }
  return found;
}

std::string read_parameters(TargetLink& link, const GpuFunction& function, const GpuKernel& kernel,
                            uint64_t thread) {
  const int architecture = function.cubin ? function.cubin->architecture() : 90;
  const uint64_t start = architecture >= 100 ? 0x380 : architecture >= 90 ? 0x210 : 0x160;
  std::string bytes;
  for (const uint64_t word :
       link.request(native::InspectThread{.focus = kernel.thread_at(thread), .parameters = start}).parameters)
    bytes += bytes_of(word);
  return bytes;
}

Launches launches_of(const GpuClues& clues, const GpuFunction& function, const debuginfo::Stack& stack) {
  Launches launches;
  for (const RecordedLaunch& launch : clues.launches) {
    const bool has_code =
        std::count(function.libraries.begin(), function.libraries.end(), launch.library) != 0;
    const bool is_named = launch.kernel == function.symbol ||
                          std::any_of(stack.begin(), stack.end(), [&](const debuginfo::Frame& frame) {
                            return launch.kernel == frame.function && launch.file == frame.file;
                          });
    if (launch.device == Device::kCuda && (function.libraries.empty() ? is_named : has_code))
      launches.push_back(&launch);
  }
  // One library may hold several kernels.
  keep_best(launches, [&](const RecordedLaunch& launch) {
    return std::any_of(stack.begin(), stack.end(),
                       [&](const auto& frame) { return launch.kernel == frame.function; });
  });
  return launches;
}

// What runs is a replay, so the host's frames are the replay's.
RecordedLaunch as_replayed(RecordedLaunch launch, const GpuClues& clues) {
  if (!launch.host.empty()) launch.detail += " at " + short_place(launch.host[0]);
  for (const RecordedLaunch& replay : clues.launches) {
    if (replay.kind != launches::LaunchKind::kReplay || replay.serial < launch.serial) continue;
    launch.host = replay.host;
    break;
  }
  return launch;
}

}  // namespace

RecordedLaunch find_gpu_launch(TargetLink& link, const GpuClues& clues, const GpuFunction& function,
                               const GpuKernel* kernel, uint64_t thread, const debuginfo::Stack& stack,
                               std::vector<std::string>& remarks) {
  Launches launches = launches_of(clues, function, stack);
  if (launches.empty()) {
    const bool is_python = std::string_view(stack.back().file).ends_with(".py");
    RecordedLaunch launch =
        unrecorded_gpu_launch(is_python ? stack.back().function : function.name, clues.python_stack);
    // A launch that blocks is where Python is.
    if (clues.has_agent && (!clues.launches_block || clues.python_stack.empty())) {
      remarks.push_back(fmt::format(
          "the launch of {} was not recorded{}", launch.kernel,
          clues.python_stack.empty() ? "" : ", so the host's frames show only where Python is now"));
    }
    return launch;
  }
  if (kernel != nullptr && launches.size() > 1) {
    keep_best(launches, [&](const RecordedLaunch& launch) {
      return std::ranges::equal(launch.policy.end, kernel->grid, std::cmp_equal<int64_t, uint64_t>);
    });
    const std::string parameters =
        launches.size() > 1 ? read_parameters(link, function, *kernel, thread) : "";
    keep_best(launches, [&](const RecordedLaunch& launch) { return arguments_found(launch, parameters); });
  }
  const RecordedLaunch& newest = *launches[0];
  if (newest.kind == launches::LaunchKind::kCaptured) return as_replayed(newest, clues);
  const auto other = std::find_if(launches.begin(), launches.end(), [&](const RecordedLaunch* launch) {
    return !launch->host.empty() && Json(launch->host) != Json(newest.host);
  });
  if (other != launches.end()) {
    remarks.push_back(
        fmt::format("this is the newest launch that fits; an earlier one, from {}, looks the same",
                    short_place((*other)->host[0])));
  }
  return newest;
}

}  // namespace pkdb
