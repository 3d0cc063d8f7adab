// Every reader of src/debuginfo. An input is a cubin, core or fat binary; or PTX; or Python.
// PKDB_FUZZ_CUBIN may name the cubin that the PTX samples belong to.
#include <cstdlib>

#include "debuginfo/cubin.hpp"
#include "debuginfo/exact_lines.hpp"
#include "debuginfo/images.hpp"
#include "debuginfo/inline_records.hpp"
#include "debuginfo/mbarrier.hpp"
#include "debuginfo/python_source.hpp"
#include "debuginfo/waits.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace {

using namespace pkdb::debuginfo;

void ask_everything(Cubin& cubin) {
  cubin.source_files();
  for (const Function& function : cubin.functions()) {
    cubin.set_kernel_file(function.symbol, "/nowhere/kernel.py");
    cubin.has_code(function.symbol, cubin.bytes());
    for (const Range& range : cubin.ranges(function.symbol)) {
      cubin.ptx_instruction_at(function.symbol, range.begin);
      describe(user_frames(range.stack).at(0));
      wait_at(cubin.code(function.symbol), range.begin, cubin.architecture());
    }
  }
}

void read_binary(std::string_view input) {
  for (std::string& image : embedded_cubins(input, "the input").cubins) {
    Cubin cubin(std::move(image), "the input");
    ask_everything(cubin);
    const std::vector<std::string> files = cubin.source_files();
    if (!files.empty() && files[0].ends_with(".py")) with_exact_lines(cubin.bytes(), ".version 8.0\n");
  }
}

void read_ptx(std::string_view input) {
  const std::string rewritten = with_inline_records(input);
  const char* path = std::getenv("PKDB_FUZZ_CUBIN");
  if (path == nullptr) return;
  static const std::string bytes = pkdb::read_file(path).value();
  with_exact_lines(bytes, rewritten);
  Cubin cubin(bytes, path);
  cubin.use_ptx(std::string(input), "the input");
  for (const Range& range : cubin.ranges(cubin.functions().at(0).symbol)) barrier_name(range.stack);
}

void read_python(std::string_view input) {
  const PythonSource source(input);
  for (uint32_t line = 0; line < 60; ++line) {
    if (const PythonFunction* function = source.function_at(line)) source.body_of(*function);
    if (const PythonStatement* statement = source.statement_at(line)) bracketed_items(statement->text);
  }
}

}  // namespace

bool fuzz_debuginfo(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  try {
    if (input.starts_with("\"")) {
      read_python(input);
    } else if (input.starts_with("//")) {
      read_ptx(input);
    } else {
      read_binary(input);
    }
  } catch (const pkdb::Error&) {
    return false;
  }
  return true;
}
