#include "engine/diagnosis/gpu_code.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "debuginfo/images.hpp"
#include "debuginfo/sources.hpp"
#include "debuginfo/triton_cache.hpp"
#include "support/error.hpp"

namespace pkdb {
namespace {

using debuginfo::Cubin;

// A busy kernel with no readable module has thousands of addresses, and each costs two commands.
constexpr size_t kMostLookUps = 256;

std::optional<Cubin> cubin_with(const std::string& library, const std::string& symbol) {
  try {
    if (library.ends_with(".cubin")) return Cubin::load(library);
    for (std::string& bytes : debuginfo::cubins_in_file(library, symbol).cubins) {
      if (Cubin cubin(std::move(bytes), library); cubin.find(symbol) != nullptr) return cubin;
    }
  } catch (const Error&) {
    return std::nullopt;  // A cache may have been cleared since the launch.
  }
  return std::nullopt;
}

// Triton drops the callers from the position of a device assert. The rest of that helper still has them.
void restore_callers(debuginfo::Stack& stack, const GpuFunction& function) {
  const debuginfo::Frame kernel = function.cubin->stack_at(function.symbol, 0).back();
  const debuginfo::Frame last = stack.back();
  if (!function.is_kernel() || !debuginfo::is_python_file(kernel.file) || last.line == 0) return;
  if (last.function == kernel.function && last.file == kernel.file) return;
  std::vector<debuginfo::Stack> callers;
  for (const debuginfo::Range& range : function.cubin->ranges(function.symbol)) {
    const auto at = std::find_if(range.stack.begin(), range.stack.end(), [&](const debuginfo::Frame& each) {
      return each.function == last.function && each.file == last.file;
    });
    if (at == range.stack.end() || at + 1 == range.stack.end()) continue;
    const debuginfo::Stack outer(at + 1, range.stack.end());
    if (std::count(callers.begin(), callers.end(), outer) == 0) callers.push_back(outer);
  }
  // With several calls of the helper, only the kernel's name is certain.
  if (callers.size() != 1) callers = {{{kernel.function}}};
  stack.insert(stack.end(), callers[0].begin(), callers[0].end());
}

}  // namespace

uint64_t GpuFunction::size() const {
  return cubin ? cubin->find(symbol)->size : 0;
}

bool GpuFunction::is_kernel() const {
  return !cubin || cubin->find(symbol)->kernel;
}

const native::Code& GpuCode::locate(uint64_t address) {
  const auto [entry, fresh] = located_.try_emplace(address);
  if (fresh && located_.size() <= kMostLookUps) entry->second = link_.request(native::LocateCode{address});
  return entry->second;
}

const GpuFunction* GpuCode::function_at(uint64_t address) {
  for (const GpuFunction& each : functions_) {
    if (address - each.start < each.size()) return &each;
  }
  const native::Code& place = locate(address);
  if (!place.start) return nullptr;
  for (const GpuFunction& each : functions_) {
    if (each.start == *place.start) return &each;
  }
  GpuFunction& function = functions_.emplace_back();
  function.symbol = place.symbol.empty() ? place.name : place.symbol;
  function.name = debuginfo::function_name(function.symbol);
  function.start = *place.start;
  find_cubin(function, place);
  return &function;
}

// The ring's own file is better than the loaded copy: its PTX is beside it, and the launch knows its source.
void GpuCode::find_launched_copy(GpuFunction& function) {
  const std::string code(function.cubin ? function.cubin->code(function.symbol) : "");
  std::set<std::string> tried;
  for (const RecordedLaunch& launch : clues_.launches) {
    const std::string& library = launch.library;
    const bool may_hold = library.ends_with(".cubin") ? launch.kernel == function.symbol : !library.empty();
    if (launch.device != Device::kCuda || !may_hold || !tried.insert(library).second) continue;
    std::optional<Cubin> cubin = cubin_with(library, function.symbol);
    if (!cubin || cubin->find(function.symbol) == nullptr) continue;
    if (!code.empty() && !cubin->has_code(function.symbol, code)) continue;
    function.libraries.push_back(library);
    if (function.libraries.size() > 1) continue;
    cubin->set_kernel_file(function.symbol, launch.file);
    function.cubin = std::move(cubin);
    if (code.empty()) break;  // With nothing to compare, the newest of that name is the best guess.
  }
}

void GpuCode::find_cubin(GpuFunction& function, const native::Code& place) {
  std::string damage = "cuda-gdb keeps no copy of its module";
  try {
    if (auto bytes = debuginfo::read_regular_file(place.module))
      function.cubin.emplace(std::move(*bytes), "its module");
  } catch (const Error& error) {
    damage = error.what();
  }
  const debuginfo::Function* const loaded = function.cubin ? function.cubin->find(function.symbol) : nullptr;
  if (loaded == nullptr) function.cubin.reset();
  if (loaded != nullptr && loaded->load_address != 0) function.start = loaded->load_address;
  find_launched_copy(function);
  if (!function.cubin) {
    remarks_.push_back(fmt::format("the inlined calls of {} cannot be shown: {}", function.name, damage));
    return;
  }
  // A script that was started by a relative path has that in its line table.
  for (const std::filesystem::path file : function.cubin->source_files()) {
    std::error_code gone;
    const auto there = std::filesystem::canonical(fmt::format("/proc/{}/cwd", clues_.process) / file, gone);
    if (file.is_relative() && !gone) function.cubin->add_source_folder(there.parent_path());
  }
  std::vector<std::string> folders = debuginfo::triton_caches(clues_.process);
  if (!clues_.folder.empty()) {
    function.cubin->add_source_folder(clues_.folder);
    folders.push_back(clues_.folder);
  }
  function.cubin->add_source_folder(".");
  for (const std::string& file : function.cubin->source_files()) {
    std::error_code ignored;
    if (file.ends_with(".py") && !debuginfo::is_framework_file(file) &&
        !std::filesystem::exists(file, ignored))
      remarks_.push_back(file +
                         " is missing, so helpers may lack their names; put a copy in the current folder");
  }
  try {
    if (const auto missing = debuginfo::find_ptx(*function.cubin, folders)) remarks_.push_back(*missing);
  } catch (const Error& error) {
    remarks_.emplace_back(error.what());
  }
  if (!function.cubin->has_lines())
    remarks_.push_back(function.name + " has no line information; CUDA C++ gets it from nvcc's -lineinfo");
}

debuginfo::Stack GpuCode::stack_at(uint64_t address) {
  const GpuFunction* const function = function_at(address);
  if (function == nullptr) return {{"<unknown function>"}};
  if (address - function->start >= function->size()) {
    const native::Code& place = locate(address);
    return {{function->name, place.file, static_cast<uint32_t>(place.line)}};
  }
  debuginfo::Stack stack = function->cubin->stack_at(function->symbol, address - function->start);
  if (!has_callers(address) && debuginfo::is_python_file(stack.back().file))
    restore_callers(stack, *function);
  // Round a PyKokkos kernel's Python lines lie those of Kokkos and of generated code.
  const auto is_python = [](const debuginfo::Frame& frame) { return debuginfo::is_python_file(frame.file); };
  const auto is_glue = [&](const debuginfo::Frame& frame) {
    return !frame.file.empty() && !is_python(frame);
  };
  if (std::any_of(stack.begin(), stack.end(), is_python)) std::erase_if(stack, is_glue);
  return debuginfo::user_frames(stack);
}

std::optional<debuginfo::Wait> GpuCode::wait_at(uint64_t address) {
  const GpuFunction* const function = function_at(address);
  if (function == nullptr || !function->cubin) return std::nullopt;
  return debuginfo::wait_at(function->cubin->code(function->symbol), address - function->start,
                            function->cubin->architecture());
}

bool GpuCode::is_trap_at(uint64_t address) {
  const GpuFunction* const function = function_at(address);
  return function != nullptr && function->cubin &&
         debuginfo::is_trap_at(function->cubin->code(function->symbol), address - function->start,
                               function->cubin->architecture());
}

bool GpuCode::has_callers(uint64_t address) {
  const GpuFunction* const function = function_at(address);
  if (function == nullptr || !function->is_kernel()) return true;
  if (!function->cubin) return false;
  // ptxas puts a kernel's own copies of such functions inside it, as $KERNEL$FUNCTION.
  const std::vector<debuginfo::Function>& all = function->cubin->functions();
  return std::any_of(all.begin(), all.end(), [&](const debuginfo::Function& each) {
    return each.symbol.starts_with("$" + function->symbol + "$");
  });
}

}  // namespace pkdb
