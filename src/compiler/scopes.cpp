// Names, annotations and line directives.
#include "compiler/translator.hpp"

namespace pkdb::compiler {

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    if (character == '"' || character == '\\') {
      literal += {'\\', character};
    } else if (byte < ' ' || byte == 0x7f || character == '?') {  // ? could start a trigraph
      literal += fmt::format("\\{:03o}", byte);
    } else {
      literal += character;
    }
  }
  return literal + '"';
}

std::string listed(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : ", ") + item;
  return text;
}

std::string Translator::fresh_name(std::string_view name) {
  std::string fresh = fmt::format("py{}_", ++names_made_);
  for (const char character : name) fresh += static_cast<unsigned char>(character) < 0x80 ? character : 'x';
  return fresh;
}

const Variable* Translator::find(const std::string& name) const {
  for (auto scope = frame_.scopes.rbegin(); scope != frame_.scopes.rend(); ++scope) {
    const auto found = scope->variables.find(name);
    if (found != scope->variables.end()) return &found->second;
  }
  return nullptr;
}

Variable& Translator::declare(const std::string& name, const Type& type) {
  Variable& variable = frame_.scopes.back().variables[name];
  variable = {type, fresh_name(name)};
  return variable;
}

Value Translator::variable(const Node& name) {
  const std::string& id = name["id"].text;
  const Variable* found = find(id);
  if (found == nullptr) {
    refuse(name,
           "{0} has no value here. A kernel's variable lasts from its first assignment to the end of that "
           "block, so declare it earlier, as in `{0}: float = 0.0`",
           id);
  }
  if (found->definition != nullptr) refuse(name, "the function {} cannot be used as a value", id);
  return {found->type, found->code, found->type.is(Type::Kind::Number) || found->type.is(Type::Kind::View)};
}

void Translator::refuse_global(const Node& node) const {
  const Node& symbol = node["global"];
  if (symbol["refusal"]) refuse(node, "{}", symbol["refusal"].text);
  refuse(node, "{} cannot be used like this in a kernel", spelling(node));
}

Dtype Translator::element_type(const Node& annotation) const {
  if (annotation["refusal"]) refuse(annotation, "{}", annotation["refusal"].text);
  const std::string& name = annotation["dtype"].text;
  if (name.empty()) refuse(annotation, "{} is not a type of number", annotation["text"].text);
  return name == "real" ? real_ : dtype_named(name);
}

// The type that `name` gets when a value of type `given` meets its annotation.
Type Translator::annotated_type(const Node& annotation, const Type& given, const Node& at,
                                const std::string& name) const {
  if (annotation["refusal"]) refuse(annotation, "{}", annotation["refusal"].text);
  if (!annotation || annotation.kind == "any") return given;
  Type type = given;
  bool matches = false;
  if (annotation.kind == "accumulator" && given.is(Type::Kind::Record)) {
    matches = element_type(annotation) == given.dtype;
  } else if (annotation.kind == "number" || annotation.kind == "accumulator") {
    type = Type::number(element_type(annotation));
    matches = given.is(Type::Kind::Number) && (is_complex(type.dtype) || !is_complex(given.dtype));
  } else if (annotation.kind == "view") {
    const bool any_dtype = !annotation["dtype"] || annotation["dtype"].text == "real";
    const Dtype wanted = any_dtype ? given.dtype : element_type(annotation);
    // PyKokkos stores bool as uint8, so programs annotate either with the other.
    const auto as_stored = [](Dtype dtype) { return dtype == Dtype::Bool ? Dtype::Uint8 : dtype; };
    matches = given.is(Type::Kind::View) && as_stored(wanted) == as_stored(given.dtype) &&
              (!annotation["rank"] || annotation["rank"].number() == given.rank);
  } else if (annotation.kind == "list") {
    matches = given.is(Type::Kind::List) && element_type(annotation) == given.dtype;
  } else if (annotation.kind == "team") {
    matches = given.is(Type::Kind::Team);
  }
  if (!matches) {
    const std::string& dtype = annotation["dtype"].text;
    const bool explain = annotation.kind == "view" && !dtype.empty() && dtype != "real";
    refuse(at, "{} is annotated {}{}, but its value is {}", name, annotation["text"].text,
           explain ? ", which holds " + dtype : "", describe(given));
  }
  return type;
}

std::string Translator::at_line(int line) const {
  return fmt::format("\n#line {} {}\n", std::max(line, 1), string_literal(frame_.file));
}

}  // namespace pkdb::compiler
