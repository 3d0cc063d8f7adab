// A bounded reader of 64-bit little-endian ELF: cubins, CUDA core dumps and host binaries.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace pkdb::debuginfo {

constexpr uint16_t kCudaMachine = 190;

struct ElfSection {
  std::string_view name;
  uint32_t type = 0;
  uint64_t flags = 0;
  uint64_t address = 0;
  uint32_t link = 0;
  uint32_t info = 0;
  std::string_view bytes;  // empty for a section that takes no room in the file
};

struct ElfSymbol {
  std::string_view name;
  uint64_t value = 0;
  uint64_t size = 0;
  uint32_t section = 0;
  bool function = false;
  bool kernel = false;  // a function that the host can launch
};

struct ElfRelocation {
  ElfSymbol symbol;
  bool has_addend = false;  // else the addend is the value already in place
  uint64_t addend = 0;
};

// Holds views into `bytes`, which must outlive it. Every member throws Error on damage.
class Elf {
 public:
  // `what` names the file in errors.
  Elf(std::string_view bytes, std::string what);

  const std::string& what() const { return what_; }
  uint16_t type() const { return type_; }
  uint16_t machine() const { return machine_; }
  // For a cubin, 90 for sm_90.
  int architecture() const { return architecture_; }

  const std::vector<ElfSection>& sections() const { return sections_; }
  const ElfSection* section(std::string_view name) const;
  std::vector<ElfSymbol> symbols() const;
  // By offset in `target`, which is one of sections().
  std::map<uint64_t, ElfRelocation> relocations(const ElfSection& target) const;

  // The string that starts at `offset` of a table of null-terminated ones.
  std::string_view string_at(const ElfSection& table, uint64_t offset) const;

 private:
  void place_loaded_code();
  const ElfSection* section_of_type(uint32_t type) const;
  const ElfSection& linked(uint64_t index) const;
  ElfSymbol symbol(const ElfSection& table, uint64_t index) const;

  std::string what_;
  uint16_t type_ = 0;
  uint16_t machine_ = 0;
  int architecture_ = 0;
  std::vector<ElfSection> sections_;
};

}  // namespace pkdb::debuginfo
