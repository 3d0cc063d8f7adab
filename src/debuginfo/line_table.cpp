#include "debuginfo/line_table.hpp"

#include <elf.h>

#include <algorithm>

#include "debuginfo/ptx.hpp"
#include "support/byte_reader.hpp"

namespace pkdb::debuginfo {
namespace {

uint64_t read_leb(ByteReader& reader, bool is_signed = false) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const auto byte = reader.read<uint8_t>();
    value |= uint64_t{byte & 0x7fU} << shift;
    if ((byte & 0x80) != 0) continue;
    if (is_signed && (byte & 0x40) != 0 && shift + 7 < 64) value |= ~uint64_t{0} << (shift + 7);
    return value;
  }
  reader.reject("a number does not end");
}

std::string read_string(ByteReader& reader) {
  std::string text;
  while (const auto next = reader.read<char>()) text += next;
  return text;
}

}  // namespace

CodeAddress address_of(const Elf& elf, const ElfSymbol& symbol) {
  if (symbol.section >= elf.sections().size()) return {};
  const uint64_t base = elf.sections()[symbol.section].address;
  return {symbol.section, symbol.value >= base ? symbol.value - base : symbol.value};
}

// Runs the line programs of one section, unit by unit.
class LineTable::Program {
 public:
  Program(const Elf& elf, const ElfSection& section, LineTable& table)
      : elf_(elf),
        names_(elf.section(".debug_str")),
        relocations_(elf.relocations(section)),
        reader_(section.bytes, fmt::format("the line table ({}) of {}", section.name, elf.what())),
        table_(table) {}

  void run() {
    while (!reader_.at_end()) {
      const auto length = reader_.read<uint32_t>();
      if (length > reader_.remaining()) reader_.reject("a unit runs past its end");
      if (length == 0) continue;  // padding
      const size_t end = reader_.position() + length;
      read_header();
      begin_sequence();
      while (reader_.position() < end) step();
      if (reader_.position() != end) reader_.reject("an instruction runs past the end of its unit");
      give_names();
    }
  }

 private:
  void read_header() {
    const auto version = reader_.read<uint16_t>();
    if (version < 2 || version > 4) reader_.reject(fmt::format("DWARF version {} is not 2, 3 or 4", version));
    const auto length = reader_.read<uint32_t>();
    const size_t end = reader_.position() + length;
    address_unit_ = reader_.read<uint8_t>();
    reader_.take(version == 4 ? 2 : 1);
    line_base_ = reader_.read<int8_t>();
    line_range_ = reader_.read<uint8_t>();
    opcode_base_ = reader_.read<uint8_t>();
    if (line_range_ == 0 || opcode_base_ == 0) reader_.reject("its header has a zero that cannot be one");
    operand_counts_ = reader_.take(opcode_base_ - 1);
    read_files();
    if (reader_.position() > end) reader_.reject("its header is longer than it says");
    names_base_ = end - reader_.position() >= sizeof(uint32_t) ? read_names_base() : 0;
    reader_.seek(end);
  }

  void read_files() {
    std::vector<std::string> folders{""};
    for (std::string name; !(name = read_string(reader_)).empty();) folders.push_back(name + "/");
    file_base_ = static_cast<uint32_t>(table_.files_.size());
    for (std::string name; !(name = read_string(reader_)).empty();) {
      const uint64_t folder = read_leb(reader_);
      if (folder >= folders.size()) reader_.reject("a file is in a folder that it does not list");
      read_leb(reader_);  // the time of its last change
      // ptxas copies a path from the PTX, escapes and all.
      SourceFile file{unescaped_path(name[0] == '/' ? name : folders[folder] + name), read_leb(reader_)};
      table_.files_.emplace(table_.files_.size() + 1, std::move(file));
    }
  }

  // Where this unit's part of .debug_str starts, in a cubin linked from several.
  uint64_t read_names_base() {
    const auto relocation = relocations_.find(reader_.position());
    const auto in_place = reader_.read<uint32_t>();
    if (relocation == relocations_.end()) return in_place;
    return relocation->second.symbol.value +
           (relocation->second.has_addend ? relocation->second.addend : in_place);
  }

  void begin_sequence() {
    address_ = {};
    row_ = {{file_base_ + 1, 1, 0, {}}, std::nullopt};
    first_row_ = table_.rows_.size();
  }

  void step() {
    const auto opcode = reader_.read<uint8_t>();
    if (opcode >= opcode_base_) {
      advance((opcode - opcode_base_) / line_range_);
      row_.position.line += static_cast<uint32_t>(line_base_ + (opcode - opcode_base_) % line_range_);
      return add_row();
    }
    switch (opcode) {
      case kExtended:
        return extended_step();
      case kCopy:
        return add_row();
      case kAdvanceAddress:
        return advance(read_leb(reader_));
      case kAdvanceLine:
        row_.position.line += static_cast<uint32_t>(read_leb(reader_, true));
        return;
      case kSetFile:
        row_.position.file = file_base_ + static_cast<uint32_t>(read_leb(reader_));
        return;
      case kSetColumn:
        row_.position.column = static_cast<uint32_t>(read_leb(reader_));
        return;
      case kAddConstantAddress:
        return advance((255 - opcode_base_) / line_range_);
      case kAdvanceFixedAddress:
        address_.offset += reader_.read<uint16_t>();
        return;
      default:
        for (auto left = static_cast<uint8_t>(operand_counts_[opcode - 1]); left > 0; --left)
          read_leb(reader_);
    }
  }

  void extended_step() {
    const uint64_t length = read_leb(reader_);
    if (length == 0 || length > reader_.remaining())
      reader_.reject("an instruction has an impossible length");
    const size_t end = reader_.position() + length;
    switch (reader_.read<uint8_t>()) {
      case kEndSequence:
        table_.starts_.emplace(address_, std::nullopt);
        if (!table_.sequences_.empty()) table_.sequences_.back().end = address_.offset;
        begin_sequence();
        break;
      case kSetAddress:
        table_.sequences_.push_back({{}, 0, reader_.position()});
        table_.sequences_.back().begin = address_ = read_address(length - 1);
        break;
      case kInlinedCall:
        read_caller();
        [[fallthrough]];
      case kSetFunctionName:
        name_ = read_leb(reader_);
        break;
      default:
        break;
    }
    reader_.seek(end);
  }

  // Rows count from 1 within their sequence; 0 ends the inlining.
  void read_caller() {
    const uint64_t number = read_leb(reader_);
    if (number > table_.rows_.size() - first_row_)
      reader_.reject("a call is inlined at a row that is not there");
    row_.caller = number != 0 ? std::optional(first_row_ + number - 1) : std::nullopt;
  }

  // The linker joins the units' names, and does not always say where each unit's begin. They then begin at
  // the first name, after those of the unit before, from which every offset leads to the start of a name.
  uint64_t find_names_base() const {
    const std::string_view names = names_->bytes;
    for (size_t base = names_end_; base != 0 && base < names.size(); base = names.find('\0', base) + 1) {
      const auto starts_name = [&](const auto& use) {
        return use.second < names.size() - base && names[base + use.second - 1] == '\0';
      };
      if (std::all_of(name_uses_.begin(), name_uses_.end(), starts_name)) return base;
    }
    return 0;
  }

  void give_names() {
    const uint64_t base = names_base_ == 0 && !name_uses_.empty() ? find_names_base() : names_base_;
    for (const auto& use : std::exchange(name_uses_, {})) {
      const std::string_view name = elf_.string_at(*names_, base + use.second);
      table_.rows_[use.first].position.function = name;
      names_end_ = std::max<size_t>(names_end_, base + use.second + name.size() + 1);
    }
  }

  CodeAddress read_address(uint64_t size) {
    const auto relocation = relocations_.find(reader_.position());
    const uint64_t in_place = size == sizeof(uint32_t) ? reader_.read<uint32_t>() : reader_.read<uint64_t>();
    const auto& sections = elf_.sections();
    for (uint32_t i = 0; in_place != 0 && i < sections.size(); ++i) {
      const bool loaded = (sections[i].flags & SHF_EXECINSTR) != 0 && sections[i].address != 0;
      if (loaded && in_place - sections[i].address < sections[i].bytes.size()) {
        return {i, in_place - sections[i].address};
      }
    }
    if (relocation == relocations_.end()) return {};  // a function that the linker dropped
    CodeAddress address = address_of(elf_, relocation->second.symbol);
    address.offset += relocation->second.has_addend ? relocation->second.addend : in_place;
    return address;
  }

  void advance(uint64_t units) { address_.offset += units * address_unit_; }

  // Of several rows at one address the last holds, and the others are there to be named as callers.
  void add_row() {
    table_.starts_[address_] = table_.rows_.size();
    if (row_.caller && names_ != nullptr) name_uses_.emplace_back(table_.rows_.size(), name_);
    table_.rows_.push_back(row_);
  }

  const Elf& elf_;
  const ElfSection* names_;
  std::map<uint64_t, ElfRelocation> relocations_;
  ByteReader reader_;
  LineTable& table_;

  uint8_t address_unit_ = 1;
  int8_t line_base_ = 0;
  uint8_t line_range_ = 1;
  uint8_t opcode_base_ = 1;
  std::string_view operand_counts_;
  uint32_t file_base_ = 0;
  uint64_t names_base_ = 0;
  size_t names_end_ = 0;
  std::vector<std::pair<size_t, uint64_t>> name_uses_;  // row, offset of its name

  CodeAddress address_;
  Row row_;
  uint64_t name_ = 0;
  size_t first_row_ = 0;
};

LineTable::LineTable(const Elf& elf, std::string_view section_name) {
  if (const ElfSection* section = elf.section(section_name)) Program(elf, *section, *this).run();
}

Chain LineTable::chain_at(CodeAddress address) const {
  auto start = starts_.upper_bound(address);
  if (start == starts_.begin() || (--start)->first.section != address.section) return {};
  Chain chain;
  for (auto row = start->second; row && chain.size() < kDeepestChain; row = rows_[*row].caller) {
    chain.push_back(rows_[*row].position);
  }
  return chain;
}

}  // namespace pkdb::debuginfo
