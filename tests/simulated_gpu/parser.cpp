#include <cctype>
#include <cstring>
#include <optional>

#include "ptx.hpp"

namespace {

std::optional<Type> type_named(std::string word) {
  if (word == "pred") return Type{'p', 1};
  if (word == "tf32") return Type{'f', 32};
  const int count = word.ends_with("x2") ? 2 : 1;
  word.resize(word.size() - 2 * (count - 1));
  if (word == "bf16") return Type{'h', 16, count};
  if (word.size() < 2 || !std::strchr("busf", word[0]) ||
      word.find_first_not_of("0123456789", 1) != word.npos)
    return std::nullopt;
  return Type{word[0], std::atoi(&word[1]), count};
}

std::vector<std::string> tokens_of(std::string_view text) {
  const auto in_word = [&](size_t at) {
    if (at >= text.size()) return false;
    if (text[at] == ':') return text.substr(at, 2) == "::" || text[at - 1] == ':';
    return std::isalnum(static_cast<uint8_t>(text[at])) || std::strchr("_$%.", text[at]);
  };
  std::vector<std::string> tokens;
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    const std::string_view rest = text.substr(at);
    const bool is_comment = rest.starts_with("//") || rest.starts_with(".file") ||
                            rest.starts_with(".loc\t") || rest.starts_with(".loc ");
    for (end = at + 1; end < text.size() && (is_comment ? text[end] != '\n' : in_word(at) && in_word(end));)
      ++end;
    if (!is_comment && !std::isspace(static_cast<uint8_t>(text[at])))
      tokens.emplace_back(text.substr(at, end - at));
  }
  return tokens;
}

uint64_t number_of(const std::string& word) {
  const bool is_bits = word.size() > 2 && word[0] == '0' && std::strchr("fFdD", word[1]);
  return is_bits ? std::strtoull(&word[2], nullptr, 16) : std::strtoull(word.c_str(), nullptr, 0);
}

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(tokens_of(text)) {}

  Module* run() {
    while (at_ < tokens_.size()) {
      const std::string word = take();
      if (word == ".entry" || word == ".func") function();
      if (word == ".global" || word == ".const" || word == ".shared") declare(word);
      if (word == ".section") skip_past("}");
    }
    return module_;
  }

 private:
  struct Scope {
    int parent = -1;
    std::map<std::string, Operand> names;
    std::map<std::string, size_t> labels;
  };

  const std::string& peek(size_t ahead = 0) const { return tokens_.at(at_ + ahead); }
  std::string take() { return tokens_.at(at_++); }
  bool accept(const char* word) { return peek() == word && ++at_; }
  void skip_past(const char* word) {
    while (take() != word) {
    }
  }
  void open_scope() {
    scopes_.push_back({scope_});
    scope_ = static_cast<int>(scopes_.size()) - 1;
  }

  // One name or more, after its state space.
  Parameter declare(const std::string& space) {
    size_t element = 1, lanes = 1;
    while (peek()[0] == '.') {
      const std::string word = take();
      if (word == ".align") ++at_;
      if (word == ".v2" || word == ".v4") lanes = word[2] - '0';
      if (const auto type = type_named(word.substr(1))) element = (type->bits * type->count + 7) / 8;
    }
    Parameter placed;
    do {
      const std::string name = take();
      if (space == ".reg") {
        declare_registers(name, lanes);
        continue;
      }
      size_t bytes = element;
      if (accept("[")) {
        bytes *= peek() == "]" ? 0 : number_of(take());
        ++at_;
      }
      placed = place(space, name, bytes, element);
    } while (peek(1)[0] != '.' && accept(","));
    return placed;
  }

  void declare_registers(const std::string& name, size_t lanes) {
    auto& names = scopes_[scope_].names;
    const auto add = [&](const std::string& each) {
      return names[each] = {Operand::kRegister, function_->registers++};
    };
    if (accept("<")) {
      for (uint64_t i = 0, count = number_of(take()); i < count; ++i) add(name + std::to_string(i));
      ++at_;
    } else if (lanes == 1) {
      add(name);
    } else {
      names[name] = {Operand::kList};
      for (size_t i = 0; i < lanes; ++i) names[name].items.push_back(add(name + "." + "xyzw"[i]));
    }
  }

  Parameter place(const std::string& space, const std::string& name, size_t bytes, size_t element) {
    Operand& operand = scopes_[scope_].names[name];
    if (space == ".global" || space == ".const") {
      std::vector<uint8_t>& data = module_->globals[name] = std::vector<uint8_t>(bytes);
      for (size_t filled = 0; accept("=") || accept("{") || (filled > 0 && accept(","));) {
        if (peek() == "{") continue;
        const bool is_address = accept("generic") && accept("(");
        const uint64_t value = operand_of().value;
        if (is_address) accept(")");
        std::memcpy(&data.at(filled), &value, element);
        filled += element;
      }
      accept("}");
      operand = {Operand::kConstant, reinterpret_cast<uint64_t>(data.data())};
      return {};
    }
    size_t& used = space == ".shared" ? shared_bytes_ : function_->frame_bytes;
    const Parameter placed{used, bytes};
    used += (bytes + 15) / 16 * 16;
    operand = {Operand::kInFrame, placed.offset};
    if (space == ".shared") operand = {Operand::kSharedVariable, bytes == 0 ? kDynamicShared : placed.offset};
    return placed;
  }

  std::vector<Parameter> parameters() {
    std::vector<Parameter> found;
    for (bool more = accept("("); more && !accept(")"); accept(",")) found.push_back(declare(take()));
    return found;
  }

  void function() {
    Function built{module_};
    function_ = &built;
    open_scope();
    if (const auto results = parameters(); !results.empty()) built.result = results[0];
    const std::string name = take();
    built.parameters = parameters();
    while (peek() != "{" && peek() != ";") ++at_;
    if (take() == "{") {
      body();
      module_->functions[name] = std::move(built);
    }
    scope_ = 0;
  }

  void body() {
    std::vector<Instruction>& code = function_->code;
    for (const int outermost = scope_; scope_ >= outermost;) {
      const std::string word = take();
      if (word == "{") {
        open_scope();
      } else if (word == "}") {
        scope_ = scopes_[scope_].parent;
      } else if (word == ".pragma") {
        skip_past(";");
      } else if (word[0] == '.') {
        // ".reg.b32" has no space.
        const size_t dot = word.find('.', 1);
        if (dot != word.npos) tokens_[--at_] = word.substr(dot);
        declare(word.substr(0, dot));
      } else if (peek() == ":" && peek(1) == ".branchtargets") {
        Operand table{Operand::kList};
        for (at_ += 2; !accept(";"); accept(",")) table.items.push_back(operand_of());
        scopes_[scope_].names[word] = table;
      } else if (accept(":")) {
        scopes_[scope_].labels[word] = code.size();
        code.push_back({.run = handler_of("nop"), .is_label = true});
      } else if (word != ";") {
        code.push_back(instruction(word));
      }
    }
    code.push_back({.run = handler_of("ret")});
    for (Instruction& each : code) {
      const auto place_of = [&](const Operand& label) {
        int scope = each.scope;
        while (!scopes_.at(scope).labels.contains(label.name)) scope = scopes_[scope].parent;
        return scopes_[scope].labels[label.name];
      };
      if (each.text.starts_with("bra")) each.target = place_of(each[0]);
      if (!each.text.starts_with("brx")) continue;
      for (Operand& label : each.operands[1].items) label.value = place_of(label);
    }
  }

  Instruction instruction(std::string word) {
    Instruction made{.scope = scope_};
    if (word == "@") {
      made.guard = operand_of();
      word = take();
    }
    made.text = word;
    const std::string opcode = word.substr(0, word.find('.'));
    for (size_t at = opcode.size(); at < word.size();) {
      const size_t end = std::min(word.find('.', at + 1), word.size());
      const std::string part = word.substr(at + 1, end - at - 1);
      if (const auto type = type_named(part)) made.types.push_back(*type);
      made.modifiers.push_back(hash_of(part));
      if (part.find("::") != part.npos) made.modifiers.push_back(hash_of(part.substr(0, part.find("::"))));
      at = end;
    }
    made.run = handler_of(opcode);
    for (; !accept(";"); accept(",")) made.operands.push_back(operand_of());
    for (const Operand& each : made.operands) {
      if (opcode == "call" && each.kind == Operand::kName) made.callee = &module_->functions[each.name];
    }
    return made;
  }

  Operand operand_of() {
    Operand found;
    const std::string word = take();
    if (word == "{" || word == "(") {
      for (found.kind = Operand::kList; !accept("}") && !accept(")"); accept(","))
        found.items.push_back(operand_of());
    } else if (word == "[") {
      found = operand_of();
      // A tensor map has its coordinates after it.
      while (accept(",")) found.items.push_back(operand_of());
      ++at_;
    } else if (word == "!" || word == "-") {
      found = operand_of();
      found.negated = word == "!";
      if (word == "-") found.value = 0 - found.value;
    } else if (std::isdigit(static_cast<uint8_t>(word[0]))) {
      found = {Operand::kConstant, number_of(word)};
      if (word.find('.') != word.npos) {
        const float value = std::strtof(word.c_str(), nullptr);
        std::memcpy(&found.value, &value, sizeof value);
      }
    } else {
      found = named(word);
    }
    while (accept("+")) found.offset += static_cast<int64_t>(operand_of().value);
    if (accept("|")) return {.kind = Operand::kList, .items = {found, operand_of()}};
    return found;
  }

  Operand named(const std::string& name) const {
    for (int scope = scope_; scope >= 0; scope = scopes_[scope].parent) {
      const auto& names = scopes_[scope].names;
      if (const auto known = names.find(name); known != names.end()) return known->second;
    }
    if (name == "_") return {};
    return {
        .kind = name[0] == '%' ? Operand::kSpecial : Operand::kName, .value = hash_of(name), .name = name};
  }

  std::vector<std::string> tokens_;
  size_t at_ = 0;
  Module* module_ = new Module;
  Function* function_ = nullptr;
  std::deque<Scope> scopes_{1};
  int scope_ = 0;
  size_t shared_bytes_ = 0x400;
};

}  // namespace

Module* parse_ptx(std::string_view text) {
  return Parser(text).run();
}
