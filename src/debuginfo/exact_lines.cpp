#include "debuginfo/exact_lines.hpp"

#include <elf.h>

#include <algorithm>

#include "debuginfo/line_table.hpp"
#include "debuginfo/ptx.hpp"
#include "debuginfo/sources.hpp"
#include "support/byte_reader.hpp"

namespace pkdb::debuginfo {
namespace {

// Sections move by a multiple of this, which keeps every alignment.
constexpr size_t kGrowthUnit = 1024;

template <class T>
T read_at(std::string_view bytes, uint64_t offset) {
  ByteReader reader(bytes, "the kernel's cubin");
  reader.seek(offset);
  return reader.read<T>();
}

template <class T, class Edit>
void edit_at(std::string& bytes, uint64_t offset, Edit edit) {
  T value = read_at<T>(bytes, offset);
  edit(value);
  std::memcpy(bytes.data() + offset, &value, sizeof value);
}

void put_leb(std::string& out, int64_t value, bool is_signed = false) {
  for (bool more = true; more;) {
    const auto low = static_cast<uint8_t>(value & 0x7f);
    value >>= 7;
    more = is_signed && (low & 0x40) != 0 ? value != -1 : value != 0;
    out += static_cast<char>(more ? low | 0x80 : low);
  }
}

// Gives the section at `index` longer contents, and moves all that follows it.
void grow_section(std::string& elf, size_t index, std::string contents) {
  const auto header = read_at<Elf64_Ehdr>(elf, 0);
  const auto old = read_at<Elf64_Shdr>(elf, header.e_shoff + index * sizeof(Elf64_Shdr));
  const uint64_t size = contents.size();
  const uint64_t growth = size > old.sh_size ? ((size - old.sh_size) / kGrowthUnit + 1) * kGrowthUnit : 0;
  const auto move = [&](uint64_t& offset) { offset += offset >= old.sh_offset + old.sh_size ? growth : 0; };
  for (size_t i = 0; i < header.e_shnum; ++i) {
    edit_at<Elf64_Shdr>(elf, header.e_shoff + i * sizeof(Elf64_Shdr), [&](Elf64_Shdr& section) {
      move(section.sh_offset);
      if (i == index) section.sh_size = size;
    });
  }
  for (size_t i = 0; i < header.e_phnum; ++i) {
    edit_at<Elf64_Phdr>(elf, header.e_phoff + i * sizeof(Elf64_Phdr),
                        [&](auto& part) { move(part.p_offset); });
  }
  edit_at<Elf64_Ehdr>(elf, 0, [&](Elf64_Ehdr& moved) {
    move(moved.e_shoff);
    move(moved.e_phoff);
  });
  contents.resize(old.sh_size + growth);
  elf.replace(old.sh_offset, old.sh_size, contents);
}

class TableWriter {
 public:
  TableWriter(std::string_view cubin, std::string_view ptx)
      : cubin_(cubin),
        elf_(cubin, "the kernel's cubin"),
        recorded_(elf_, ".debug_line"),
        ptx_lines_(elf_, ".nv_debug_line_sass"),
        ptx_(ptx, "the kernel's PTX") {}

  std::string write() {
    const ElfSection* table = elf_.section(".debug_line");
    const ElfSection* names = elf_.section(".debug_str");
    if (table == nullptr || names == nullptr || recorded_.sequences().empty()) return std::string(cubin_);
    // What ptxas writes for one PTX file: a single unit that counts addresses in bytes.
    if (read_at<uint32_t>(table->bytes, 0) != table->bytes.size() - 4 ||
        read_at<uint8_t>(table->bytes, 10) != 1) {
      return std::string(cubin_);
    }
    names_ = names->bytes;
    out_ = table->bytes.substr(0, 10 + uint64_t{read_at<uint32_t>(table->bytes, 6)});
    std::map<uint64_t, uint64_t> operands;
    for (const LineTable::Sequence& sequence : recorded_.sequences()) {
      extended(kSetAddress, std::string(table->bytes.substr(sequence.operand, sizeof(uint64_t))));
      operands[sequence.operand] = out_.size() - sizeof(uint64_t);
      write_sequence(sequence);
    }
    if (!differs_) return std::string(cubin_);
    edit_at<uint32_t>(out_, 0, [&](uint32_t& length) { length = static_cast<uint32_t>(out_.size() - 4); });

    std::string mended(cubin_);
    const size_t index = table - elf_.sections().data();
    for (const ElfSection& section : elf_.sections()) {
      if ((section.type != SHT_RELA && section.type != SHT_REL) || section.info != index) continue;
      const size_t step = section.type == SHT_RELA ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel);
      for (size_t at = 0; at < section.bytes.size(); at += step) {
        edit_at<uint64_t>(mended, section.bytes.data() - cubin_.data() + at, [&](uint64_t& offset) {
          if (operands.contains(offset)) offset = operands[offset];
        });
      }
    }
    grow_section(mended, index, out_);
    return mended;
  }

 private:
  static bool same_lines(const Chain& one, const Chain& other) {
    return std::equal(
        one.begin(), one.end(), other.begin(), other.end(),
        [](const Position& a, const Position& b) { return a.file == b.file && a.line == b.line; });
  }

  // The PTX's chain, with its files as the cubin numbers them.
  Chain exact_chain(CodeAddress at) {
    Chain recorded = recorded_.chain_at(at);
    const Chain row = ptx_lines_.chain_at(at);
    Chain chain = row.empty() ? Chain{} : ptx_.chain_at(row[0].line);
    for (Position& position : chain) {
      const std::string& path = ptx_.files().at(position.file).path;
      const auto file = std::find_if(recorded_.files().begin(), recorded_.files().end(),
                                     [&](const auto& entry) { return entry.second.path == path; });
      if (file == recorded_.files().end()) return recorded;
      position.file = file->first;
    }
    if (chain.empty()) return recorded;
    differs_ = differs_ || !same_lines(chain, recorded);
    return chain;
  }

  void write_sequence(const LineTable::Sequence& sequence) {
    const uint64_t end =
        std::min<uint64_t>(sequence.end, elf_.sections().at(sequence.begin.section).bytes.size());
    address_ = sequence.begin.offset;
    line_ = 1;
    rows_ = 0;
    Chain last;
    for (CodeAddress at = sequence.begin; at.offset < end; at.offset += kInstructionSize) {
      const Chain chain = exact_chain(at);
      if (same_lines(chain, last)) continue;
      advance_to(at.offset);
      const Stack stack = sources_.frames(chain, recorded_.files(), "");
      for (size_t i = stack.size() == chain.size() ? chain.size() : 0; i-- > 0;) {
        write_row(chain[i], i + 1 < chain.size() ? &stack[i].function : nullptr);
      }
      last = chain;
    }
    advance_to(std::max(end, address_));
    extended(kEndSequence, "");
  }

  // With a `name`, the row is inlined at the one just written.
  void write_row(const Position& position, const std::string* name) {
    std::string call;
    put_leb(call, name != nullptr ? rows_ : 0);
    put_leb(call, name != nullptr ? name_offset(*name) : 0);
    extended(kInlinedCall, call);
    out_ += static_cast<char>(kSetFile);
    put_leb(out_, position.file);
    out_ += static_cast<char>(kAdvanceLine);
    put_leb(out_, position.line - std::exchange(line_, position.line), true);
    out_ += static_cast<char>(kCopy);
    ++rows_;
  }

  // The end of a longer name serves as well.
  int64_t name_offset(const std::string& name) const {
    const size_t offset = names_.find(name + '\0');
    if (offset == std::string_view::npos) fail("the source of {} changed while it was being compiled", name);
    return static_cast<int64_t>(offset);
  }

  void advance_to(uint64_t address) {
    out_ += static_cast<char>(kAdvanceAddress);
    put_leb(out_, static_cast<int64_t>(address - std::exchange(address_, address)));
  }

  void extended(ExtendedOpcode opcode, const std::string& operands) {
    out_ += static_cast<char>(kExtended);
    put_leb(out_, static_cast<int64_t>(operands.size() + 1));
    out_ += static_cast<char>(opcode) + operands;
  }

  std::string_view cubin_;
  Elf elf_;
  LineTable recorded_;
  LineTable ptx_lines_;
  Ptx ptx_;
  Sources sources_;
  std::string_view names_;
  std::string out_;
  bool differs_ = false;
  uint64_t address_ = 0;
  int64_t line_ = 1;
  int64_t rows_ = 0;
};

}  // namespace

std::string with_exact_lines(std::string_view cubin, std::string_view ptx) {
  return TableWriter(cubin, ptx).write();
}

}  // namespace pkdb::debuginfo
