#include "engine/target/inventory.hpp"

#include <algorithm>
#include <filesystem>

#include "engine/kernel_stop.hpp"

namespace pkdb {

void Inventory::add(const agent::Inventory& news) {
  search_path_ = news.path;
  files_.insert(files_.end(), news.files.begin(), news.files.end());
  for (const agent::DefinedKernel& kernel : news.kernels) kernels_[kernel.id] = kernel;
  serial_ = news.serial;
}

Inventory::Census Inventory::count_launches(TargetLink& link) const {
  constexpr uint64_t kLaunchesMeanwhile = 64;  // Other threads go on launching.
  Census census;
  for (const auto& entry : kernels_) census.kernels.push_back(entry.second);
  std::vector<launches::RecordedLaunch> later = link.recent_launches(1);
  if (later.empty() || later[0].serial <= serial_) return census;
  later = link.recent_launches(later[0].serial - serial_ + kLaunchesMeanwhile);
  std::erase_if(later, [this](const launches::RecordedLaunch& launch) { return launch.serial <= serial_; });
  uint64_t found = 0;
  for (const launches::RecordedLaunch& launch : later) {
    const auto kernel = std::ranges::find_if(census.kernels, [&](const agent::DefinedKernel& each) {
      return each.file == launch.file &&
             std::ranges::count(each.recorded_as, std::tuple(launch.kernel, launch.line)) != 0;
    });
    if (kernel == census.kernels.end()) continue;
    ++kernel->launches;
    ++found;
  }
  census.is_exact = !later.empty() && found == later[0].serial - serial_;
  return census;
}

std::vector<agent::DefinedKernel> Inventory::kernels_named(const std::string& name) const {
  std::vector<agent::DefinedKernel> named;
  for (const auto& entry : kernels_) {
    if (entry.second.line > 0 && ("." + entry.second.name).ends_with("." + name))
      named.push_back(entry.second);
  }
  const auto is_installed = [](const agent::DefinedKernel& each) { return is_library_file(each.file); };
  if (!std::ranges::all_of(named, is_installed)) std::erase_if(named, is_installed);
  return named;
}

std::string Inventory::place_of(const agent::DefinedKernel& kernel) const {
  const std::string& file = kernel.file;
  size_t slash = file.rfind('/');
  const auto is_rival = [&](const std::string& other) {
    if (is_library_file(other) && !is_library_file(file)) return false;
    std::error_code ignored;
    return other != file && other.ends_with(std::string_view(file).substr(slash)) &&
           !std::filesystem::equivalent(other, file, ignored);
  };
  while (slash != std::string::npos && slash > 0 && std::ranges::any_of(files_, is_rival))
    slash = file.rfind('/', slash - 1);
  return fmt::format("{}:{}", slash == 0 ? file : file.substr(slash + 1), kernel.line);
}

}  // namespace pkdb
