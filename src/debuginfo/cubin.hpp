// A compiled GPU module, and the source call stack at each of its instructions. This is the header to start
// from; triton_cache.hpp finds the PTX, images.hpp the cubins inside other files, mbarrier.hpp reads a wait.
//
// A kernel is named by its symbol or by function_name() of it. An offset counts bytes from that symbol.
#pragma once

#include <memory>
#include <optional>

#include "debuginfo/frame.hpp"

namespace pkdb::debuginfo {

struct Function {
  std::string symbol;
  bool kernel = false;
  uint64_t size = 0;
  uint64_t load_address = 0;  // in an image from a core dump; else 0
};

struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;
  Stack stack;
};

class Cubin {
 public:
  // `what` names it in errors. Throws Error if it is truncated, damaged or not a cubin.
  Cubin(std::string bytes, const std::string& what);
  // Also takes the PTX file beside it, if that matches, as it does in Triton's cache.
  static Cubin load(const std::string& path);
  Cubin(Cubin&&) noexcept;
  Cubin& operator=(Cubin&&) noexcept;
  ~Cubin();

  // Takes inline chains from the PTX that the cubin was assembled from. Throws Error, and changes nothing,
  // if `text` is damaged or is some other PTX.
  void use_ptx(std::string text, const std::string& what);
  // Whether stacks may lack frames, or have wrong lines, until use_ptx(). False for CUDA C++.
  bool wants_ptx() const;

  // Where to look for sources that are not at their recorded paths: beside a core, say.
  void add_source_folder(const std::string& folder);
  // The file that `kernel` is defined in, from its launch. Triton's cache may have recorded a copy of it.
  void set_kernel_file(std::string_view kernel, const std::string& path);
  // The source files that the line table names, where they are now.
  std::vector<std::string> source_files() const;

  std::string_view bytes() const;
  int architecture() const;  // 90 for sm_90
  bool has_lines() const;
  // Kernels, and device functions that have code of their own.
  const std::vector<Function>& functions() const;
  const Function* find(std::string_view kernel) const;
  // Whether `code`, read from a GPU, is `kernel`'s machine code or the start of it. Instructions that the
  // loader fills in are not compared.
  bool has_code(std::string_view kernel, std::string_view code) const;

  // These throw Error for an unknown kernel or an offset outside it.
  std::string_view code(std::string_view kernel) const;
  // Never empty: with no line information, one frame with only a name.
  Stack stack_at(std::string_view kernel, uint64_t offset) const;
  // Neighbouring instructions with equal stacks make one range.
  std::vector<Range> ranges(std::string_view kernel) const;
  // As in "bar.sync 0;". It comes from the cubin's own copy, so it needs no use_ptx().
  std::optional<std::string> ptx_instruction_at(std::string_view kernel, uint64_t offset) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pkdb::debuginfo
