#include "debuginfo/python_source.hpp"

#include <algorithm>
#include <cctype>

#include "support/text.hpp"

namespace pkdb::debuginfo {
namespace {

int bracket_step(char next) {
  if (next == '(' || next == '[' || next == '{') return 1;
  return next == ')' || next == ']' || next == '}' ? -1 : 0;
}

std::string with_plain_newlines(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) != "\r\n") plain += text[i] == '\r' ? '\n' : text[i];
  }
  return plain + '\n';
}

// The length of the string literal that `text` starts with. An unclosed one ends with its line.
size_t literal_length(std::string_view text) {
  const std::string triple(3, text[0]);
  const std::string_view quote = text.substr(0, text.starts_with(triple) ? 3 : 1);
  for (size_t i = quote.size(); i < text.size(); ++i) {
    if (text.substr(i, quote.size()) == quote) return i + quote.size();
    if (text[i] == '\n' && quote.size() == 1) return i;
    if (text[i] == '\\') ++i;
  }
  return text.size();
}

std::vector<PythonStatement> split_statements(std::string_view text) {
  std::vector<PythonStatement> statements;
  PythonStatement open;
  uint32_t line = 1;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char next = text[i];
    const bool blank = next == ' ' || next == '\t' || next == '\f';
    if (next == '#') {
      i = std::min(text.find('\n', i), text.size()) - 1;
    } else if (next == '\n' && depth == 0) {
      open.last = line++;
      if (!open.text.empty()) statements.push_back(open);
      open = {};
    } else if (blank && open.text.empty()) {
      open.indent = next == '\t' ? open.indent / 8 * 8 + 8 : next == ' ' ? open.indent + 1 : 0;
    } else if (blank || next == '\n' || text.substr(i, 2) == "\\\n") {
      if (next == '\\') ++i;
      if (!blank) ++line;
      if (!open.text.empty() && open.text.back() != ' ') open.text += ' ';
    } else {
      if (open.text.empty()) open.first = line;
      open.text += next;
      depth = std::max(0, depth + bracket_step(next));
      if (next == '"' || next == '\'') {
        const std::string_view literal = text.substr(i, literal_length(text.substr(i)));
        line += static_cast<uint32_t>(std::count(literal.begin(), literal.end(), '\n'));
        i += literal.size() - 1;
        open.text += next;
      }
    }
  }
  return statements;
}

std::string leading_name(std::string_view text) {
  return {text.begin(), std::find_if_not(text.begin(), text.end(), is_name_character)};
}

}  // namespace

bool is_name_character(char next) {
  const auto byte = static_cast<unsigned char>(next);
  return std::isalnum(byte) != 0 || next == '_' || byte >= 0x80;
}

size_t find_name(std::string_view text, std::string_view name, size_t start) {
  for (size_t at = text.find(name, start); at != std::string_view::npos; at = text.find(name, at + 1)) {
    const size_t end = at + name.size();
    const bool starts = at == 0 || !is_name_character(text[at - 1]);
    if (starts && (end == text.size() || !is_name_character(text[end]))) return at;
  }
  return std::string_view::npos;
}

std::vector<std::string> bracketed_items(std::string_view text) {
  std::vector<std::string> items;
  size_t start = 1;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    depth += bracket_step(text[i]);
    if (i == 0 && depth != 1) break;
    if (depth > 1 || (depth == 1 && text[i] != ',')) continue;
    const std::string_view item = trim(text.substr(start, i - start));
    if (!item.empty()) items.emplace_back(item);
    if (depth == 0) break;
    start = i + 1;
  }
  return items;
}

PythonSource::PythonSource(std::string_view text) : statements_(split_statements(with_plain_newlines(text))) {
  std::vector<std::pair<size_t, size_t>> enclosing;  // index in functions_, indentation of its `def`
  uint32_t decorated_from = 0;
  for (const PythonStatement& statement : statements_) {
    while (!enclosing.empty() && enclosing.back().second >= statement.indent) enclosing.pop_back();
    for (const auto& function : enclosing) functions_[function.first].last = statement.last;
    const uint32_t first = decorated_from != 0 ? decorated_from : statement.first;
    decorated_from = statement.text[0] == '@' ? first : 0;

    std::string_view header = statement.text;
    if (header.starts_with("async ")) header.remove_prefix(6);
    if (!header.starts_with("def ")) continue;
    PythonFunction function{leading_name(header.substr(4)), first, statement.last + 1, statement.last, {}};
    for (const std::string& item :
         bracketed_items(header.substr(std::min(header.find('('), header.size())))) {
      if (item != "/") function.parameters.push_back(leading_name(item));
    }
    enclosing.emplace_back(functions_.size(), statement.indent);
    functions_.push_back(std::move(function));
  }
}

const PythonStatement* PythonSource::statement_at(uint32_t line) const {
  const auto found = std::partition_point(statements_.begin(), statements_.end(),
                                          [&](const PythonStatement& each) { return each.last < line; });
  return found != statements_.end() && found->first <= line ? &*found : nullptr;
}

const PythonFunction* PythonSource::function_at(uint32_t line) const {
  const auto found = std::find_if(functions_.rbegin(), functions_.rend(), [&](const PythonFunction& each) {
    return each.first <= line && line <= each.last;
  });
  return found != functions_.rend() ? &*found : nullptr;
}

std::vector<const PythonStatement*> PythonSource::body_of(const PythonFunction& function) const {
  std::vector<const PythonStatement*> body;
  for (const PythonStatement& statement : statements_) {
    if (function.body <= statement.first && statement.last <= function.last) body.push_back(&statement);
  }
  return body;
}

}  // namespace pkdb::debuginfo
