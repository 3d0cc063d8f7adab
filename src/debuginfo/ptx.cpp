#include "debuginfo/ptx.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb::debuginfo {
namespace {

bool is_directive(std::string_view text, std::string_view name) {
  return text.starts_with(name) && text.find_first_of(" \t") == name.size();
}

std::string_view comment_of(std::string_view text) {
  const size_t start = text.find("//");
  return start == std::string_view::npos ? "" : trim(text.substr(start + 2));
}

// Takes ":NUMBER" off the end of `text`.
std::optional<uint32_t> take_last_number(std::string_view& text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const auto number = parse_integer(text.substr(colon + 1));
  if (!number) return std::nullopt;
  text = text.substr(0, colon);
  return static_cast<uint32_t>(*number);
}

}  // namespace

std::string unescaped_path(std::string_view text) {
  std::string path;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\\' || i + 1 == text.size()) {
      path += text[i];
    } else if (text.size() - i > 3 && text.find_first_not_of("01234567", i + 1) > i + 3) {
      path += static_cast<char>((text[i + 1] - '0') * 64 + (text[i + 2] - '0') * 8 + (text[i + 3] - '0'));
      i += 3;
    } else {
      ++i;
      path += text[i] == 't' ? '\t' : text[i] == 'n' ? '\n' : text[i];
    }
  }
  return path;
}

std::string ptx_code(std::string_view line) {
  std::string code;
  for (const char next : trim(line.substr(0, line.find("//")))) {
    const bool space = next == ' ' || next == '\t';
    if (!space || (!code.empty() && code.back() != ' ')) code += space ? ' ' : next;
  }
  return code;
}

class Ptx::Parser {
 public:
  Parser(Ptx& ptx, const std::string& what) : ptx_(ptx), what_(what) {}

  void run() {
    // The files are declared after the code that uses them.
    for (number_ = 1; number_ <= ptx_.lines_.size(); ++number_) survey(trim(ptx_.lines_[number_ - 1].text));
    if (!has_version_) fail("{} is not PTX: it has no .version line", what_);
    if (depth_ != 0) fail("{} is truncated or damaged: its braces do not match", what_);
    for (number_ = 1; number_ <= ptx_.lines_.size(); ++number_) follow(ptx_.lines_[number_ - 1]);
  }

 private:
  using Place = std::array<uint32_t, 3>;  // file, line, column

  [[noreturn]] void reject(std::string_view reason) const {
    fail("{} is truncated or damaged at line {}: {}", what_, number_, reason);
  }

  uint32_t number_at(const std::vector<std::string>& words, size_t index) const {
    const auto number = index < words.size() ? parse_integer(words[index]) : std::nullopt;
    if (!number || *number < 0 || *number > UINT32_MAX) reject("a number is missing");
    return static_cast<uint32_t>(*number);
  }

  Place place_at(const std::vector<std::string>& words, size_t index) const {
    const Place place{number_at(words, index), number_at(words, index + 1), number_at(words, index + 2)};
    if (!ptx_.files_.contains(place[0])) reject(fmt::format("file {} is not declared", place[0]));
    return place;
  }

  void survey(std::string_view text) {
    if (is_directive(text, ".file")) return declare_file(text);
    if (is_directive(text, ".version")) has_version_ = true;
    const std::string_view code = text.substr(0, text.find("//"));
    depth_ += std::count(code.begin(), code.end(), '{') - std::count(code.begin(), code.end(), '}');
    if (text.starts_with(".b8")) note_call(text);
  }

  void declare_file(std::string_view text) {
    const size_t quote = text.find('"');
    const size_t end = text.rfind('"');
    if (quote == end) reject("a file has no name");
    const std::string path = unescaped_path(text.substr(quote + 1, end - quote - 1));
    const uint32_t file = number_at(split_words(text.substr(0, quote)), 1);
    ptx_.files_[file] = {path};
    by_name_[base_name(path)].push_back(file);
  }

  // .debug_info has each call's file, which tells two files of one base name apart. It is written byte by
  // byte, and only the lowest byte of a number has a comment.
  void note_call(std::string_view text) {
    const std::string_view attribute = comment_of(text);
    if (!attribute.starts_with("DW_AT_call_")) return;
    const uint32_t byte = number_at(split_words(text), 1);
    if (attribute == "DW_AT_call_file") call_ = {byte, 0, 0};
    if (attribute == "DW_AT_call_line") calls_.insert(call_ = {call_[0], byte, 0});
    if (attribute == "DW_AT_call_column") calls_.insert({call_[0], call_[1], byte});
  }

  void follow(Line& line) {
    const std::string_view text = trim(line.text);
    if (text == "// begin inline asm" || text == "// end inline asm") in_assembly_ = text[3] == 'b';
    if (text.starts_with(".") && !is_directive(text, ".loc")) {
      const std::string code = " " + ptx_code(text) + " ";
      const bool kernel = code.find(" .entry ") != std::string::npos;
      if (kernel || code.find(" .func ") != std::string::npos) {
        in_kernel_ = kernel;
        current_ = entry_ = std::nullopt;
      }
    }
    line.is_loc = is_directive(text, ".loc");
    if (line.is_loc) line.sets_chain = read_loc(text);
    if (in_kernel_ && !entry_) entry_ = current_;
    line.chain = current_;
    line.entry = entry_;
  }

  bool read_loc(std::string_view text) {
    std::string code = ptx_code(text);
    std::replace(code.begin(), code.end(), ',', ' ');
    const std::vector<std::string> words = split_words(code);
    const Place place = place_at(words, 1);
    if (mentioned_.insert({place[0], place[1], 0}).second) ptx_.files_by_line_.emplace(place[1], place[0]);
    // Line 0 marks code that belongs to no statement. ptxas leaves it with the statement before.
    if (in_assembly_ || place[1] == 0) return false;

    std::optional<size_t> caller;
    const auto inlined = std::find(words.begin(), words.end(), "inlined_at");
    if (inlined != words.end()) {
      const Place call = place_at(words, inlined - words.begin() + 1);
      const auto known = latest_.find(call);
      caller = known != latest_.end() ? known->second : link(call, std::nullopt);
    } else {
      caller = read_callers(comment_of(text));
    }
    current_ = latest_[place] = link(place, caller);
    return true;
  }

  std::optional<size_t> read_callers(std::string_view comment) {
    constexpr std::string_view kOpening = " @[ ";
    while (comment.ends_with(" ]")) comment.remove_suffix(2);
    std::optional<size_t> caller;
    for (size_t start = 0; (start = comment.rfind(kOpening)) != std::string_view::npos;) {
      caller = link(commented_place(comment.substr(start + kOpening.size())), caller);
      comment = comment.substr(0, start);
    }
    return caller;
  }

  // FILE:LINE or FILE:LINE:COLUMN.
  Place commented_place(std::string_view text) {
    const auto last = take_last_number(text);
    if (!last) reject("an inlined call has no line");
    const auto before = take_last_number(text);
    const uint32_t line = before ? *before : *last;
    const uint32_t column = before ? *last : 0;
    std::vector<uint32_t>& files = by_name_[base_name(text)];
    if (files.empty()) {
      files.push_back(ptx_.files_.rbegin()->first + 1);
      ptx_.files_[files[0]] = {std::string(text), 0, false};
    }
    for (const uint32_t file : files) {
      if (calls_.contains({file & 0xff, line & 0xff, column & 0xff})) return {file, line, column};
    }
    return {files[0], line, column};
  }

  size_t link(const Place& place, std::optional<size_t> caller) {
    ptx_.links_.push_back({{place[0], place[1], place[2], {}}, caller});
    return ptx_.links_.size() - 1;
  }

  Ptx& ptx_;
  const std::string& what_;
  size_t number_ = 0;
  bool has_version_ = false;
  int64_t depth_ = 0;
  std::map<std::string, std::vector<uint32_t>> by_name_;
  Place call_{};
  std::set<Place> calls_;
  std::set<Place> mentioned_;
  std::map<Place, size_t> latest_;
  bool in_assembly_ = false;
  bool in_kernel_ = false;
  std::optional<size_t> current_;
  std::optional<size_t> entry_;
};

Ptx::Ptx(std::string_view text, const std::string& what) {
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size() - 1);
    lines_.push_back({text.substr(0, text[end] == '\n' ? end : end + 1)});
    text.remove_prefix(end + 1);
  }
  Parser(*this, what).run();
}

Chain Ptx::chain(size_t index) const {
  Chain chain;
  for (std::optional link = index; link && chain.size() < kDeepestChain; link = links_[*link].caller) {
    chain.push_back(links_[*link].position);
  }
  return chain;
}

Chain Ptx::chain_at(uint32_t line) const {
  const std::optional<size_t> index = line - 1 < lines_.size() ? lines_[line - 1].chain : std::nullopt;
  return index ? chain(*index) : Chain{};
}

Chain Ptx::first_chain_to(const std::string& path, uint32_t line) const {
  for (const Line& each : lines_) {
    if (!each.sets_chain) continue;
    const Position& position = links_[*each.chain].position;
    if (position.line == line && files_.at(position.file).path == path) return chain(*each.chain);
  }
  return {};
}

bool Ptx::mentions(const std::string& file_name, uint32_t line) const {
  const auto [first, last] = files_by_line_.equal_range(line);
  return std::any_of(first, last,
                     [&](const auto& entry) { return base_name(files_.at(entry.second).path) == file_name; });
}

}  // namespace pkdb::debuginfo
