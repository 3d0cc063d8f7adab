// A cubin's DWARF line table: .debug_line (address to source) or .nv_debug_line_sass (address to PTX line).
//
// Two things keep the usual DWARF libraries from reading these. NVIDIA records inlining in the line
// program itself, with extended opcodes that name the row of the call. And every kernel has a section of its
// own that starts at address 0, so only the relocations say which kernel a sequence of rows describes.
#pragma once

#include <optional>

#include "debuginfo/elf.hpp"
#include "debuginfo/position.hpp"

namespace pkdb::debuginfo {

enum StandardOpcode : uint8_t {
  kExtended = 0,
  kCopy = 1,
  kAdvanceAddress = 2,
  kAdvanceLine = 3,
  kSetFile = 4,
  kSetColumn = 5,
  kAddConstantAddress = 8,
  kAdvanceFixedAddress = 9,
};

enum ExtendedOpcode : uint8_t {
  kEndSequence = 1,
  kSetAddress = 2,
  kInlinedCall = 0x90,
  kSetFunctionName = 0x91,
};

// From sm_70 on.
constexpr uint64_t kInstructionSize = 16;

// A place in a cubin's machine code.
struct CodeAddress {
  uint32_t section = 0;
  uint64_t offset = 0;

  bool operator<(const CodeAddress& other) const {
    return section != other.section ? section < other.section : offset < other.offset;
  }
};

// Where `symbol` is. In the images of a core dump, its value is the address that it was loaded at.
CodeAddress address_of(const Elf& elf, const ElfSymbol& symbol);

class LineTable {
 public:
  // Empty if there is no such section. `elf`'s bytes must outlive it. Throws Error on damage.
  LineTable(const Elf& elf, std::string_view section_name);

  const FileTable& files() const { return files_; }
  // Empty where the table says nothing.
  Chain chain_at(CodeAddress address) const;

  struct Row {
    Position position;
    std::optional<size_t> caller;
  };
  const std::vector<Row>& rows() const { return rows_; }
  // The row that holds from each address on; none where a sequence ends.
  const std::map<CodeAddress, std::optional<size_t>>& starts() const { return starts_; }

  struct Sequence {
    CodeAddress begin;
    uint64_t end = 0;
    size_t operand = 0;  // where in the section `begin` is written
  };
  const std::vector<Sequence>& sequences() const { return sequences_; }

 private:
  class Program;

  FileTable files_;
  std::vector<Row> rows_;
  std::map<CodeAddress, std::optional<size_t>> starts_;
  std::vector<Sequence> sequences_;
};

}  // namespace pkdb::debuginfo
