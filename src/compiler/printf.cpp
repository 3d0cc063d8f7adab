// pk.printf. The format is checked, and each value converted to what its directive reads, so that no mismatch
// reaches C's printf.
#include "compiler/translator.hpp"
#include "support/text.hpp"

namespace pkdb::compiler {
namespace {

constexpr size_t kMaxPrintedValues = 32;  // CUDA's limit

struct Directive {
  std::string options;  // the flags, width and precision
  char conversion = 0;
};

// Reads what follows a %, and moves `at` to its last character.
Directive read_directive(const std::string& format, size_t& at) {
  const auto skip = [&](const char* characters) {
    at = std::min(format.find_first_not_of(characters, at), format.size());
  };
  const size_t start = ++at;
  skip("-+ #0");
  skip("0123456789");
  if (at < format.size() && format[at] == '.') {
    ++at;
    skip("0123456789");
  }
  Directive directive{format.substr(start, at - start)};
  skip("hlLjzt");  // the value's own type decides its size
  if (at < format.size()) directive.conversion = format[at];
  return directive;
}

bool is_text(const Node& node) {
  return node.kind == "Constant" && node["type"].text == "str";
}

}  // namespace

Value Translator::printf_call(const Node& call) {
  const std::vector<Node>& given = operands(call, 1, 1 + kMaxPrintedValues);
  if (!is_text(given[0])) refuse(call, "the format of printf must be a plain string, such as \"%d\\n\"");
  const std::string& format = given[0]["text"].text;
  std::string rewritten;
  std::string values;
  size_t next = 1;
  for (size_t at = 0; at < format.size(); ++at) {
    rewritten += format[at];
    if (format[at] != '%') continue;
    const size_t start = at;
    const Directive directive = read_directive(format, at);
    const auto among = [&](std::string_view letters) {
      return letters.find(directive.conversion) != std::string_view::npos;
    };
    if (directive.conversion == '%' && at == start + 1) {
      rewritten += '%';
      continue;
    }
    if (!among("diuoxXcfFeEgGaAs")) {
      const bool ascii = static_cast<unsigned char>(directive.conversion) < 0x80;
      refuse(call, "printf does not support {}; write %% for a percent sign",
             format.substr(start, at - start + (ascii ? 1 : 0)));
    }
    if (next == given.size())
      refuse(call, "the format of printf needs more than {}", counted(next - 1, "value"));
    const Node& operand = given[next++];
    rewritten += directive.options + (among("diuoxX") ? "ll" : "") + directive.conversion;
    if (among("s")) {
      if (!is_text(operand)) refuse(operand, "in a kernel %s prints only a plain string; use %d or %g");
      values += ", " + string_literal(operand["text"].text);
      continue;
    }
    const Value value = real(operand);
    const bool narrow = value.type.dtype < Dtype::Int64;
    const char* type = among("di")     ? "long long"
                       : among("uoxX") ? "unsigned long long"
                       : among("c")    ? "int"
                                       : "double";
    values += fmt::format(", static_cast<{}>({})", type,
                          among("uoxX") && narrow ? convert(value, Dtype::Uint32, call) : value.code);
  }
  if (next != given.size()) {
    refuse(call, "the format of printf takes {}, but is given {}", counted(next - 1, "value"),
           given.size() - 1);
  }
  prints_ = true;
  return {{}, "pkrt::print(" + string_literal(rewritten) + values + ")"};
}

}  // namespace pkdb::compiler
