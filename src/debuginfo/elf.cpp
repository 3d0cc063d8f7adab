#include "debuginfo/elf.hpp"

#include <elf.h>

#include "support/byte_reader.hpp"

namespace pkdb::debuginfo {
namespace {

constexpr uint8_t kCudaEntryFlag = 0x10;

// CUDA 13 moved the architecture up one byte of the flags, and raised the ABI version to say so.
int architecture_of(const Elf64_Ehdr& header) {
  return static_cast<int>((header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0)) & 0xff);
}

}  // namespace

Elf::Elf(std::string_view bytes, std::string what) : what_(std::move(what)) {
  if (!bytes.starts_with(ELFMAG)) fail("{} is not an ELF file", what_);
  const auto part = [&](uint64_t offset, uint64_t size, std::string_view name) {
    if (offset > bytes.size() || size > bytes.size() - offset) {
      fail("{} is truncated or damaged: it ends at byte {}, before the end of {}", what_, bytes.size(), name);
    }
    return bytes.substr(offset, size);
  };
  const auto header = ByteReader(part(0, sizeof(Elf64_Ehdr), "its header"), what_).read<Elf64_Ehdr>();
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB) {
    fail("{} is not 64-bit little-endian ELF", what_);
  }
  type_ = header.e_type;
  machine_ = header.e_machine;
  architecture_ = architecture_of(header);
  if (header.e_shoff == 0) return;
  if (header.e_shentsize != sizeof(Elf64_Shdr)) fail("{} is damaged: bad section header size", what_);

  // Beyond 65279 sections, as in a core of a full GPU, the real numbers are in the first header.
  const auto first =
      ByteReader(part(header.e_shoff, sizeof(Elf64_Shdr), "its section table"), what_).read<Elf64_Shdr>();
  const uint64_t count = header.e_shnum != 0 ? header.e_shnum : std::min(first.sh_size, bytes.size());
  const uint64_t names = header.e_shstrndx != SHN_XINDEX ? header.e_shstrndx : first.sh_link;
  ByteReader table(part(header.e_shoff, count * sizeof(Elf64_Shdr), "its section table"), what_);
  std::vector<uint32_t> name_offsets;
  while (!table.at_end()) {
    const auto raw = table.read<Elf64_Shdr>();
    ElfSection section{{}, raw.sh_type, raw.sh_flags, raw.sh_addr, raw.sh_link, raw.sh_info, {}};
    // A relocatable cubin gives its shared, local and global memory types of their own, and no bytes.
    const bool reserved =
        raw.sh_type >= SHT_LOPROC && raw.sh_type <= SHT_HIPROC && (raw.sh_flags & SHF_WRITE);
    if (raw.sh_type != SHT_NULL && raw.sh_type != SHT_NOBITS && !reserved) {
      section.bytes = part(raw.sh_offset, raw.sh_size, "a section");
    }
    sections_.push_back(section);
    name_offsets.push_back(raw.sh_name);
  }
  for (size_t i = 1; i < sections_.size(); ++i) sections_[i].name = string_at(linked(names), name_offsets[i]);
  if (machine_ == kCudaMachine && type_ != ET_CORE) place_loaded_code();
}

// In a loaded image the symbols hold addresses. Where its section does not, it starts at its first function.
void Elf::place_loaded_code() {
  std::map<uint32_t, uint64_t> lowest;
  for (const ElfSymbol& symbol : symbols()) {
    if (!symbol.function || symbol.section == SHN_UNDEF || symbol.section >= sections_.size()) continue;
    uint64_t& value = lowest.emplace(symbol.section, symbol.value).first->second;
    value = std::min(value, symbol.value);
  }
  for (const auto& entry : lowest) {
    ElfSection& section = sections_[entry.first];
    if (section.address == 0 && entry.second > section.bytes.size()) section.address = entry.second;
  }
}

const ElfSection* Elf::section(std::string_view name) const {
  for (const ElfSection& section : sections_) {
    if (section.name == name) return &section;
  }
  return nullptr;
}

const ElfSection* Elf::section_of_type(uint32_t type) const {
  for (const ElfSection& section : sections_) {
    if (section.type == type) return &section;
  }
  return nullptr;
}

const ElfSection& Elf::linked(uint64_t index) const {
  if (index >= sections_.size()) fail("{} is damaged: it has no section {}", what_, index);
  return sections_[index];
}

std::string_view Elf::string_at(const ElfSection& table, uint64_t offset) const {
  const size_t end = table.bytes.find('\0', offset);
  if (end == std::string_view::npos) fail("{} is damaged: a name lies outside its string table", what_);
  return table.bytes.substr(offset, end - offset);
}

ElfSymbol Elf::symbol(const ElfSection& table, uint64_t index) const {
  ByteReader reader(table.bytes, "the symbol table of " + what_);
  reader.seek(index * sizeof(Elf64_Sym));
  const auto raw = reader.read<Elf64_Sym>();
  ElfSymbol symbol{string_at(linked(table.link), raw.st_name), raw.st_value, raw.st_size, raw.st_shndx};
  symbol.function = ELF64_ST_TYPE(raw.st_info) == STT_FUNC;
  symbol.kernel = symbol.function && (raw.st_other & kCudaEntryFlag) != 0;
  if (raw.st_shndx == SHN_XINDEX) {
    const ElfSection* wide = section_of_type(SHT_SYMTAB_SHNDX);
    ByteReader indices(wide != nullptr ? wide->bytes : "", "the section indices of " + what_);
    indices.seek(index * sizeof(uint32_t));
    symbol.section = indices.read<uint32_t>();
  }
  return symbol;
}

std::vector<ElfSymbol> Elf::symbols() const {
  std::vector<ElfSymbol> all;
  if (const ElfSection* table = section_of_type(SHT_SYMTAB)) {
    for (uint64_t i = 0; i < table->bytes.size() / sizeof(Elf64_Sym); ++i) all.push_back(symbol(*table, i));
  }
  return all;
}

std::map<uint64_t, ElfRelocation> Elf::relocations(const ElfSection& target) const {
  std::map<uint64_t, ElfRelocation> all;
  for (const ElfSection& section : sections_) {
    if (section.type != SHT_REL && section.type != SHT_RELA) continue;
    if (section.info != &target - sections_.data()) continue;
    ByteReader reader(section.bytes, "a relocation table of " + what_);
    while (!reader.at_end()) {
      const auto raw = reader.read<Elf64_Rel>();
      const bool has_addend = section.type == SHT_RELA;
      const uint64_t addend = has_addend ? reader.read<uint64_t>() : 0;
      all[raw.r_offset] = {symbol(linked(section.link), ELF64_R_SYM(raw.r_info)), has_addend, addend};
    }
  }
  return all;
}

}  // namespace pkdb::debuginfo
