#include "cli/lines.hpp"

#include <unistd.h>

#include <filesystem>

#include "debuginfo/images.hpp"
#include "debuginfo/triton_cache.hpp"
#include "support/error.hpp"
#include "support/fd.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

constexpr std::string_view kLinesUsage = "usage: pkdb lines CUBIN [--ptx FILE] [--kernel NAME] [OFFSET]\n";
constexpr std::string_view kLinesHelp = R"(
Prints the call stack of each address range of a cubin, or of the instruction at OFFSET.

  CUBIN          a cubin; or a GPU core dump, program or library that holds some
  --ptx FILE     the PTX that Triton made it from (default: beside it, or in Triton's cache)
  --kernel NAME  only this kernel
  OFFSET         bytes from the kernel's start, in decimal or as 0x160
)";

struct LinesRequest {
  std::string file;
  std::optional<std::string> ptx;
  std::optional<std::string> kernel;
  std::optional<uint64_t> offset;
  bool help = false;
};

LinesRequest parse_lines_arguments(const std::vector<std::string>& arguments) {
  LinesRequest request;
  std::vector<std::string> plain;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& argument = arguments[i];
    const std::string flag = argument.substr(0, argument.find('='));
    if (flag == "--ptx" || flag == "--kernel") {
      if (flag == argument && ++i == arguments.size()) fail("{} needs a value", flag);
      (flag == "--ptx" ? request.ptx : request.kernel) =
          flag == argument ? arguments[i] : argument.substr(flag.size() + 1);
    } else if (argument == "-h" || argument == "--help") {
      request.help = true;
      return request;
    } else if (argument.starts_with('-')) {
      fail("unknown option {}", argument);
    } else {
      plain.push_back(argument);
    }
  }
  if (plain.empty()) fail("name a cubin");
  if (plain.size() > 2) fail("unexpected argument {}", plain[2]);
  request.file = plain[0];
  if (plain.size() == 2) {
    const auto offset = parse_integer(plain[1]);
    if (!offset || *offset < 0) fail("{} is not an offset; write it in decimal or as 0x160", plain[1]);
    request.offset = *offset;
  }
  return request;
}

void warn_of(const std::string& notice) {
  write_all(STDERR_FILENO, "pkdb: " + notice + "\n");
}

std::vector<debuginfo::Cubin> read_cubins(const LinesRequest& request) {
  debuginfo::Images images = debuginfo::cubins_in_file(request.file);
  if (images.compressed != 0) {
    warn_of(fmt::format("{} has {}; `cuobjdump -xelf all` unpacks such files", request.file,
                        counted(images.compressed, "compressed cubin")));
  }
  std::vector<debuginfo::Cubin> cubins;
  for (std::string& bytes : images.cubins) cubins.emplace_back(std::move(bytes), request.file);
  return cubins;
}

void complete_cubin(debuginfo::Cubin& cubin, const LinesRequest& request) {
  std::string folder = std::filesystem::path(request.file).parent_path();
  if (folder.empty()) folder = ".";
  cubin.add_source_folder(folder);
  cubin.add_source_folder(".");
  if (request.ptx) {
    auto text = read_file(*request.ptx);
    if (!text) fail("cannot read the PTX file {}; it must exist, and be at most 256 MiB", *request.ptx);
    cubin.use_ptx(std::move(*text), *request.ptx);
  }
  std::vector<std::string> folders = debuginfo::triton_caches();
  folders.insert(folders.begin(), folder);
  if (const auto missing = debuginfo::find_ptx(cubin, folders)) warn_of(*missing + ", or give --ptx FILE");
  if (!cubin.has_lines()) {
    warn_of(request.file +
            " has no line information; build it with nvcc -lineinfo, or without TRITON_DISABLE_LINE_INFO");
  }
  for (const std::string& file : cubin.source_files()) {
    if (file.ends_with(".py") && access(file.c_str(), R_OK) != 0) {
      warn_of(fmt::format("cannot read {}, which has its functions' names; put a copy in {}", file, folder));
    }
  }
}

std::string stack_lines(const debuginfo::Stack& stack, std::string_view indent) {
  std::string text;
  for (size_t i = 0; i < stack.size(); ++i) text += fmt::format("{}#{} {}\n", indent, i, describe(stack[i]));
  return text;
}

void print_lines(const LinesRequest& request) {
  std::vector<debuginfo::Cubin> cubins = read_cubins(request);
  std::vector<std::pair<debuginfo::Cubin*, std::string>> kernels;
  std::string names;
  for (debuginfo::Cubin& cubin : cubins) {
    for (const debuginfo::Function& function : cubin.functions()) {
      if (function.symbol.starts_with('$')) continue;  // part of the kernel that calls it
      const std::string name = debuginfo::function_name(function.symbol);
      names += fmt::format("\n  {} (sm_{})", name == function.symbol ? name : name + ": " + function.symbol,
                           cubin.architecture());
      const bool wanted = request.kernel ? *request.kernel == name || *request.kernel == function.symbol
                                         : function.kernel || !request.offset;
      if (wanted) kernels.emplace_back(&cubin, function.symbol);
    }
  }
  if (names.empty()) fail("{} holds no CUDA kernel that can be read", request.file);
  if (kernels.empty()) fail("{} has no such kernel. It has:{}", request.file, names);
  if (request.offset && kernels.size() > 1) {
    fail("{} has several kernels; say which with --kernel NAME:{}", request.file, names);
  }
  const debuginfo::Cubin* completed = nullptr;
  for (const auto& [cubin, kernel] : kernels) {
    if (std::exchange(completed, cubin) != cubin) complete_cubin(*cubin, request);
    std::string text;
    if (request.offset) {
      text = stack_lines(cubin->stack_at(kernel, *request.offset), "");
    } else {
      text = fmt::format("{} (sm_{}):\n", debuginfo::function_name(kernel), cubin->architecture());
      for (const debuginfo::Range& range : cubin->ranges(kernel)) {
        text += fmt::format("{:#06x}-{:#06x}\n{}", range.begin, range.end, stack_lines(range.stack, "  "));
      }
    }
    if (!write_all(STDOUT_FILENO, text)) return;
  }
}

}  // namespace

int run_lines(const std::vector<std::string>& arguments) {
  LinesRequest request;
  try {
    request = parse_lines_arguments(arguments);
  } catch (const Error& error) {
    write_all(STDERR_FILENO, fmt::format("pkdb: {}\n{}", error.what(), kLinesUsage));
    return 2;
  }
  if (request.help) {
    write_all(STDOUT_FILENO, fmt::format("{}{}", kLinesUsage, kLinesHelp));
    return 0;
  }
  try {
    print_lines(request);
  } catch (const Error& error) {
    warn_of(error.what());
    return 1;
  }
  return 0;
}

}  // namespace pkdb
