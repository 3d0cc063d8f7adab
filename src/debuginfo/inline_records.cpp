#include "debuginfo/inline_records.hpp"

#include <fmt/format.h>

#include "debuginfo/ptx.hpp"
#include "debuginfo/sources.hpp"
#include "support/text.hpp"

namespace pkdb::debuginfo {
namespace {

class RecordWriter {
 public:
  explicit RecordWriter(std::string_view text) : ptx_(text, "the kernel's PTX") {}

  std::string write() {
    bool in_names = false;
    for (const Ptx::Line& line : ptx_.lines()) {
      if (line.sets_chain) write_chain(line);
      if (line.is_loc) continue;
      const std::string code = ptx_code(line.text);
      if (code.starts_with(".section ")) in_names = code == ".section .debug_str";
      if (in_names && code == "}") write_names();
      out_.append(line.text).append("\n");
    }
    if (!labels_.empty()) {
      out_ += "\t.section\t.debug_str\n\t{\n";
      write_names();
      out_ += "\t}\n";
    }
    return out_;
  }

 private:
  void write_chain(const Ptx::Line& line) {
    Chain chain = ptx_.chain(*line.chain);
    if (line.entry) sources_.restore_partition_call(chain, ptx_.chain(*line.entry).back(), ptx_.files());
    // A file that only a comment names has no number that ptxas knows.
    std::erase_if(chain, [&](const Position& each) { return !ptx_.files().at(each.file).declared; });
    const Stack stack = sources_.frames(chain, ptx_.files(), "");
    for (size_t i = chain.size(); i-- > 0;) {
      out_ += fmt::format("\t.loc\t{} {} {}", chain[i].file, chain[i].line, chain[i].column);
      if (i + 1 < chain.size()) {
        const size_t label = labels_.emplace(stack[i].function, labels_.size()).first->second;
        const Position& call = chain[i + 1];
        out_ += fmt::format(", function_name {}{}, inlined_at {} {} {}", kNameLabel, label, call.file,
                            call.line, call.column);
      }
      out_ += '\n';
    }
  }

  void write_names() {
    for (const auto& entry : labels_) {
      out_ += fmt::format("{}{}:\n", kNameLabel, entry.second);
      for (const char byte : entry.first) out_ += fmt::format(".b8 {}\n", static_cast<unsigned char>(byte));
      out_ += ".b8 0\n";
    }
    labels_.clear();
  }

  Ptx ptx_;
  Sources sources_;
  std::map<std::string, size_t> labels_;
  std::string out_;
};

}  // namespace

std::string with_inline_records(std::string_view text) {
  return RecordWriter(text).write();
}

}  // namespace pkdb::debuginfo
