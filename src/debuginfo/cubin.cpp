#include "debuginfo/cubin.hpp"

#include <elf.h>

#include <algorithm>
#include <filesystem>

#include "debuginfo/inline_records.hpp"
#include "debuginfo/line_table.hpp"
#include "debuginfo/ptx.hpp"
#include "debuginfo/sources.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb::debuginfo {
namespace {

constexpr const char* kOwnPtxSection = ".nv_debug_ptx_txt";

Elf checked_cubin(std::string_view bytes, const std::string& what) {
  if (!bytes.starts_with(ELFMAG)) fail("{} is not a cubin: it does not start as an ELF file does", what);
  Elf elf(bytes, what);
  if (elf.machine() != kCudaMachine || elf.type() == ET_CORE)
    fail("{} is an ELF file, but not a cubin", what);
  return elf;
}

}  // namespace

struct Cubin::State {
  State(std::string contents, const std::string& what)
      : bytes(std::move(contents)),
        elf(checked_cubin(bytes, what)),
        source_lines(elf, ".debug_line"),
        ptx_lines(elf, ".nv_debug_line_sass") {
    for (const ElfSymbol& symbol : elf.symbols()) {
      if (symbol.function && symbol.section != SHN_UNDEF) add_function(symbol);
    }
  }

  void add_function(const ElfSymbol& symbol) {
    const CodeAddress start = address_of(elf, symbol);
    const ElfSection& section = elf.sections()[start.section];
    if (start.offset > section.bytes.size() || symbol.size > section.bytes.size() - start.offset) {
      fail("{} is damaged: a function lies outside its section", elf.what());
    }
    const uint64_t load_address = section.address != 0 ? section.address + start.offset : 0;
    functions.push_back({std::string(symbol.name), symbol.kernel, symbol.size, load_address});
    starts.push_back(start);
    by_section.emplace(start.section, functions.size() - 1);
  }

  const Function* find(std::string_view name) const {
    const auto named = [&](const Function& each) { return each.symbol == name; };
    if (const auto exact = std::find_if(functions.begin(), functions.end(), named);
        exact != functions.end()) {
      return &*exact;
    }
    const Function* found = nullptr;
    for (const Function& function : functions) {
      if (function_name(function.symbol) != name) continue;
      if (found != nullptr) return nullptr;  // overloads
      found = &function;
    }
    return found;
  }

  const Function& require(std::string_view name) const {
    const Function* function = find(name);
    if (function == nullptr) fail("{} has no kernel called {}, or more than one", elf.what(), name);
    return *function;
  }

  CodeAddress start_of(const Function& function) const { return starts[&function - functions.data()]; }

  CodeAddress address(const Function& function, uint64_t offset) const {
    if (offset >= function.size) {
      fail("offset {:#x} is outside {}, whose code is {:#x} bytes long", offset,
           function_name(function.symbol), function.size);
    }
    return {start_of(function).section, start_of(function).offset + offset};
  }

  // A function that was not inlined lies within the kernel that calls it.
  const Function& innermost_function(const Function& outer, CodeAddress at) const {
    const Function* best = &outer;
    const auto [first, last] = by_section.equal_range(at.section);
    for (auto entry = first; entry != last; ++entry) {
      const Function& each = functions[entry->second];
      if (at.offset - start_of(each).offset < each.size && each.size < best->size) best = &each;
    }
    return *best;
  }

  Chain ptx_chain_at(CodeAddress at) const {
    const Chain row = ptx_lines.chain_at(at);
    if (!ptx || row.empty()) return {};
    Chain chain = ptx->chain_at(row[0].line);
    if (!chain.empty()) return chain;
    // Set-up code has the PTX line of the kernel's header, but the source line of its first user.
    const Chain recorded = source_lines.chain_at(at);
    const auto file =
        recorded.empty() ? source_lines.files().end() : source_lines.files().find(recorded[0].file);
    return file != source_lines.files().end() ? ptx->first_chain_to(file->second.path, recorded[0].line)
                                              : chain;
  }

  // ptxas moves the loop of each mbarrier wait to the kernel's end, and leaves out a row whose line is that
  // of the row before. So every inlined copy of one wait helper there bears the first copy's callers. The
  // first try of each wait stays in place, with a row of its own and the nearest PTX line: take that row.
  CodeAddress first_try_of_wait(CodeAddress at) const {
    constexpr uint32_t kLinesOfLoop = 4;
    const Chain row = ptx_lines.chain_at(at);
    const Chain recorded = source_lines.chain_at(at);
    if (row.empty() || recorded.size() < 2 || source_lines.starts().contains(at)) return at;
    bool waits = false;
    for (uint32_t back = 0; back < kLinesOfLoop; ++back) {
      const std::string_view text = own_line(row[0].file, row[0].line - back).value_or("");
      waits = waits || text.find("mbarrier.try_wait") != std::string_view::npos;
    }
    if (!waits) return at;
    CodeAddress best = at;
    uint32_t best_line = 0;
    for (auto start = source_lines.starts().lower_bound({at.section, 0});
         start != source_lines.starts().end() && start->first < at; ++start) {
      const Chain other = ptx_lines.chain_at(start->first);
      if (!start->second || other.empty() || other[0].line > row[0].line || other[0].line <= best_line)
        continue;
      const Position& position = source_lines.rows()[*start->second].position;
      if (position.file != recorded[0].file || position.line != recorded[0].line) continue;
      best = start->first;
      best_line = other[0].line;
    }
    return best;
  }

  // The chain at `at`, and the table that its files are in.
  std::pair<Chain, const FileTable*> chain_at(CodeAddress at) const {
    const Chain recorded = source_lines.chain_at(at);
    Chain chain = is_python() ? ptx_chain_at(at) : Chain{};
    if (chain.empty()) return {source_lines.chain_at(first_try_of_wait(at)), &source_lines.files()};
    // The names that `pkdb inline` records are for when the source has gone.
    for (size_t i = 0; chain.size() == recorded.size() && i < chain.size(); ++i) {
      if (chain[i].line == recorded[i].line) chain[i].function = recorded[i].function;
    }
    return {std::move(chain), &ptx_files};
  }

  // A position in the kernel's own function, with its file in `files`.
  std::optional<Position> entry_of(const Function& kernel, const FileTable& files) const {
    for (uint64_t offset = 0; offset < std::min(kernel.size, 16 * kInstructionSize);
         offset += kInstructionSize) {
      const CodeAddress at = address(kernel, offset);
      const Chain chain = &files == &ptx_files ? ptx_chain_at(at) : source_lines.chain_at(at);
      if (!chain.empty()) return chain.back();
    }
    return std::nullopt;
  }

  Stack stack_at(const Function& function, uint64_t offset) {
    const CodeAddress at = address(function, offset);
    const Function& owner = innermost_function(function, at);
    auto [chain, files] = chain_at(at);
    if (const auto entry = owner.kernel && is_python() ? entry_of(owner, *files) : std::nullopt) {
      sources.restore_partition_call(chain, *entry, *files);
    }
    return sources.frames(chain, *files, owner.symbol);
  }

  bool is_python() const {
    const FileTable& files = source_lines.files();
    const auto python = [](const auto& entry) { return is_python_file(entry.second.path); };
    return !files.empty() && std::all_of(files.begin(), files.end(), python);
  }

  // ptxas keeps the PTX line for line, with comments and debug directives blanked.
  const std::vector<std::string>& own_ptx(const std::string& section_name) const {
    const auto [entry, fresh] = own_ptx_lines.try_emplace(section_name);
    const ElfSection* section = fresh ? elf.section(section_name) : nullptr;
    if (section != nullptr) entry->second = split(section->bytes, '\0');
    return entry->second;
  }

  // A cubin linked from several has a section of PTX for each, which `ptx_lines` lists as its files.
  std::optional<std::string_view> own_line(uint32_t file, uint32_t line) const {
    const auto listed = ptx_lines.files().find(file);
    const auto& own = own_ptx(listed != ptx_lines.files().end() ? listed->second.path : kOwnPtxSection);
    return line - 1 < own.size() ? std::optional<std::string_view>(own[line - 1]) : std::nullopt;
  }

  void check_ptx(const Ptx& candidate, const std::string& what) const {
    const std::vector<std::string>& own = own_ptx(kOwnPtxSection);
    for (size_t i = 0; i < own.size(); ++i) {
      const std::string code = ptx_code(own[i]);
      if (code.empty()) continue;
      if (i >= candidate.lines().size()) fail("{} is truncated: {} was made from more PTX", what, elf.what());
      if (!ptx_code(candidate.lines()[i].text).starts_with(code)) {
        fail("{} is not the PTX that {} was made from: they differ at line {}", what, elf.what(), i + 1);
      }
    }
    // Two kernels may have the same code and come from different lines.
    for (const LineTable::Row& row : source_lines.rows()) {
      const auto file = source_lines.files().find(row.position.file);
      if (file == source_lines.files().end() || row.position.line == 0) continue;
      const std::string name = base_name(file->second.path);
      if (!candidate.mentions(name, row.position.line)) {
        fail("{} is not the PTX that {} was made from: it has nothing from {}:{}", what, elf.what(), name,
             row.position.line);
      }
    }
  }

  std::string bytes;
  Elf elf;
  LineTable source_lines;
  LineTable ptx_lines;
  std::vector<Function> functions;
  std::vector<CodeAddress> starts;
  std::multimap<uint32_t, size_t> by_section;
  std::unique_ptr<std::string> ptx_text;
  std::optional<Ptx> ptx;
  FileTable ptx_files;
  Sources sources;
  mutable std::map<std::string, std::vector<std::string>> own_ptx_lines;
};

Cubin::Cubin(std::string bytes, const std::string& what)
    : state_(std::make_unique<State>(std::move(bytes), what)) {}
Cubin::Cubin(Cubin&&) noexcept = default;
Cubin& Cubin::operator=(Cubin&&) noexcept = default;
Cubin::~Cubin() = default;

Cubin Cubin::load(const std::string& path) {
  auto bytes = read_regular_file(path);
  if (!bytes) fail("cannot read the cubin {}", path);
  Cubin cubin(std::move(*bytes), path);
  const std::string beside = std::filesystem::path(path).replace_extension(".ptx");
  try {
    if (auto text = read_regular_file(beside)) cubin.use_ptx(std::move(*text), beside);
  } catch (const Error&) {
    // Nobody asked for this file. wants_ptx() stays true, and find_ptx() says what is wrong with it.
  }
  return cubin;
}

void Cubin::use_ptx(std::string text, const std::string& what) {
  auto kept = std::make_unique<std::string>(std::move(text));
  Ptx ptx(*kept, what);
  state_->check_ptx(ptx, what);
  state_->ptx_files = ptx.files();
  for (auto& entry : state_->ptx_files) {
    for (const auto& recorded : state_->source_lines.files()) {
      if (recorded.second.path == entry.second.path) entry.second.size = recorded.second.size;
    }
  }
  state_->ptx = std::move(ptx);
  state_->ptx_text = std::move(kept);
}

bool Cubin::wants_ptx() const {
  const ElfSection* own = state_->elf.section(kOwnPtxSection);
  const bool complete = own != nullptr && own->bytes.find(kNameLabel) != std::string_view::npos;
  return !state_->ptx && !complete && state_->is_python();
}

void Cubin::add_source_folder(const std::string& folder) {
  state_->sources.add_folder(folder);
}

void Cubin::set_kernel_file(std::string_view kernel, const std::string& path) {
  const Function* function = find(kernel);
  if (function == nullptr || !state_->is_python() || !is_python_file(path)) return;
  const FileTable& files = state_->ptx ? state_->ptx_files : state_->source_lines.files();
  const auto entry = state_->entry_of(*function, files);
  if (entry && files.contains(entry->file)) state_->sources.note_move(files.at(entry->file).path, path);
}

std::vector<std::string> Cubin::source_files() const {
  std::vector<std::string> paths;
  for (const auto& entry : state_->source_lines.files())
    paths.push_back(state_->sources.locate(entry.second));
  return paths;
}

std::string_view Cubin::bytes() const {
  return state_->bytes;
}

int Cubin::architecture() const {
  return state_->elf.architecture();
}

bool Cubin::has_lines() const {
  return !state_->source_lines.rows().empty();
}

const std::vector<Function>& Cubin::functions() const {
  return state_->functions;
}

const Function* Cubin::find(std::string_view kernel) const {
  return state_->find(kernel);
}

bool Cubin::has_code(std::string_view kernel, std::string_view code) const {
  const Function* function = find(kernel);
  if (function == nullptr || code.empty()) return false;
  const CodeAddress start = state_->start_of(*function);
  const ElfSection& section = state_->elf.sections()[start.section];
  const std::string_view own = section.bytes.substr(start.offset, function->size);
  const auto filled_in = state_->elf.relocations(section);
  for (size_t at = 0; at < std::min(own.size(), code.size()); at += kInstructionSize) {
    const auto next = filled_in.lower_bound(start.offset + at);
    if (next != filled_in.end() && next->first < start.offset + at + kInstructionSize) continue;
    if (!own.substr(at).starts_with(code.substr(at, kInstructionSize))) return false;
  }
  return true;
}

std::string_view Cubin::code(std::string_view kernel) const {
  const Function& function = state_->require(kernel);
  const CodeAddress start = state_->start_of(function);
  return state_->elf.sections()[start.section].bytes.substr(start.offset, function.size);
}

Stack Cubin::stack_at(std::string_view kernel, uint64_t offset) const {
  return state_->stack_at(state_->require(kernel), offset);
}

std::vector<Range> Cubin::ranges(std::string_view kernel) const {
  const Function& function = state_->require(kernel);
  // Before sm_70 an instruction is half as long.
  const uint64_t step = architecture() >= 70 ? kInstructionSize : kInstructionSize / 2;
  std::vector<Range> all;
  for (uint64_t offset = 0; offset < function.size; offset += step) {
    Stack stack = state_->stack_at(function, offset);
    if (all.empty() || all.back().stack != stack) all.push_back({offset, offset, std::move(stack)});
    all.back().end = std::min(offset + step, function.size);
  }
  return all;
}

std::optional<std::string> Cubin::ptx_instruction_at(std::string_view kernel, uint64_t offset) const {
  const Chain row = state_->ptx_lines.chain_at(state_->address(state_->require(kernel), offset));
  const auto text = row.empty() ? std::nullopt : state_->own_line(row[0].file, row[0].line);
  return text ? std::optional(ptx_code(*text)) : std::nullopt;
}

}  // namespace pkdb::debuginfo
