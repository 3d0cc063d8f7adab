#include "transport/cuda_gdb_repair.hpp"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include <optional>
#include <vector>

#include "support/error.hpp"
#include "transport/auxiliary_vector.hpp"
#include "transport/host_memory.hpp"

namespace pkdb {
namespace {

// void cuda_exception::print_cuda_exception_string() const
constexpr std::string_view kAborting = "_ZNK14cuda_exception27print_cuda_exception_stringEv";
constexpr std::string_view kReturn = "\xC3";  // on x86-64
constexpr uint64_t kLargestTable = 64 << 20;

template <class Item>
std::vector<Item> read_table(const Fd& file, uint64_t offset, uint64_t bytes) {
  if (bytes > kLargestTable) fail("the table is too large");
  std::vector<Item> items(bytes / sizeof(Item));
  const size_t size = items.size() * sizeof(Item);
  if (pread(file.get(), items.data(), size, static_cast<off_t>(offset)) != static_cast<ssize_t>(size))
    fail("the table is cut short");
  return items;
}

struct FunctionInFile {
  uint64_t distance;  // from the program's entry point
  std::vector<char> code;
};

std::optional<FunctionInFile> find_function(const Fd& file, std::string_view name) {
  const Elf64_Ehdr header = read_table<Elf64_Ehdr>(file, 0, sizeof(Elf64_Ehdr))[0];
  if (header.e_machine != EM_X86_64) return std::nullopt;
  const auto sections = read_table<Elf64_Shdr>(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  for (const Elf64_Shdr& table : sections) {
    if (table.sh_type != SHT_SYMTAB || table.sh_link >= sections.size()) continue;
    const Elf64_Shdr& strings = sections[table.sh_link];
    std::vector<char> names = read_table<char>(file, strings.sh_offset, strings.sh_size);
    names.push_back('\0');
    for (const Elf64_Sym& symbol : read_table<Elf64_Sym>(file, table.sh_offset, table.sh_size)) {
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_size == 0 ||
          symbol.st_shndx >= sections.size() || symbol.st_name >= names.size() ||
          &names[symbol.st_name] != name)
        continue;
      const Elf64_Shdr& code = sections[symbol.st_shndx];
      return FunctionInFile{
          symbol.st_value - header.e_entry,
          read_table<char>(file, code.sh_offset + symbol.st_value - code.sh_addr, symbol.st_size)};
    }
  }
  return std::nullopt;
}

}  // namespace

void repair_cuda_gdb(pid_t debugger) {
  try {
    const Fd file(open(fmt::format("/proc/{}/exe", debugger).c_str(), O_RDONLY | O_CLOEXEC));
    const std::optional<FunctionInFile> function = find_function(file, kAborting);
    if (!function) return;
    const uint64_t address = auxiliary_value(debugger, AT_ENTRY) + function->distance;
    const HostMemory memory(debugger);
    const std::string_view expected(function->code.data(), function->code.size());
    if (memory.read(address, expected.size()) == expected) memory.write(address, kReturn);
  } catch (const Error&) {
    return;  // It works as it is, but for those faults.
  }
}

}  // namespace pkdb
