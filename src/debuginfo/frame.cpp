#include "debuginfo/frame.hpp"

#include <cxxabi.h>
#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <memory>

#include "support/text.hpp"

namespace pkdb::debuginfo {
namespace {

// A folder called `triton` or `cuda` is common in users' projects, so each pattern names more than that.
constexpr const char* kFrameworkFiles[] = {
    "*-packages/triton/*",
    "*/triton/language/*",
    "*/triton/experimental/gluon/*",
    "*/torch/_inductor/runtime/*",
    "*/nvidia_cutlass_dsl/*",
    "*/targets/*-linux/include/*",
    "*-packages/nvidia/*/include/*",
    "/usr/local/cuda*/include/*",
    "/opt/cuda*/include/*",
    "/usr/include/*",
    "*/include/crt/*",
    "*/include/cccl/*",
    "*/include/cuda/*",
    "*/include/cooperative_groups*",
    "*/include/sm_[0-9]*",
    "*/include/cuda_[abfp]*",
    "*/include/device_*functions.h*",
};

std::string demangled(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  return text ? text.get() : symbol;
}

std::string without_parameters(const std::string& name) {
  int depth = 0;
  for (size_t i = name.rfind(')'); i < name.size(); --i) {
    depth += name[i] == ')' ? 1 : name[i] == '(' ? -1 : 0;
    if (depth == 0) return name.substr(0, i);
  }
  return name;
}

// Only a template's name has a return type, which ends at the last space outside brackets.
std::string without_return_type(const std::string& name) {
  if (!name.ends_with('>')) return name;
  const size_t end = std::min(name.find("operator"), name.size());
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i < end; ++i) {
    depth += name[i] == '<' || name[i] == '(' || name[i] == '{';
    depth -= name[i] == '>' || name[i] == ')' || name[i] == '}';
    if (depth == 0 && name[i] == ' ') start = i + 1;
  }
  return name.substr(start);
}

}  // namespace

std::string describe(const Frame& frame) {
  if (frame.file.empty()) return frame.function + " (no line information)";
  return fmt::format("{} at {}:{}", frame.function, base_name(frame.file), frame.line);
}

bool is_framework_file(std::string_view file) {
  const std::string path = std::filesystem::path(file).lexically_normal();
  return std::any_of(std::begin(kFrameworkFiles), std::end(kFrameworkFiles),
                     [&](const char* pattern) { return fnmatch(pattern, path.c_str(), 0) == 0; });
}

Stack user_frames(const Stack& stack) {
  Stack users = stack;
  std::erase_if(users, [](const Frame& frame) { return is_framework_file(frame.file); });
  return users.empty() ? stack : users;
}

std::string function_name(std::string_view symbol) {
  // ptxas calls a kernel's own copy of a function that was not inlined $KERNEL$FUNCTION.
  if (symbol.starts_with('$')) symbol.remove_prefix(symbol.rfind('$') + 1);
  // The linker numbers its copies, as FUNCTION$3.
  if (symbol.starts_with("_Z")) symbol = symbol.substr(0, symbol.find('$'));
  std::string name = without_return_type(without_parameters(demangled(std::string(symbol))));
  // nvcc puts what has internal linkage into a namespace named after the file.
  if (const size_t end = name.find("::"); name.starts_with("_INTERNAL_") && end != std::string::npos) {
    name.erase(0, end + 2);
  }
  return name;
}

}  // namespace pkdb::debuginfo
