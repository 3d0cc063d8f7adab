// Declarations and assignments.
#include "compiler/translator.hpp"

namespace pkdb::compiler {
namespace {

bool makes_scratch_view(const Node& value) {
  const Node& callee = value["func"];
  return value.kind == "Call" && (callee.kind == "Subscript" ? callee["value"] : callee)["global"]["scratch"];
}

}  // namespace

std::string Translator::define(const Node& target, const Value& value, const Node& annotation) {
  const std::string& name = target["id"].text;
  Type type = annotated_type(annotation, value.type, target, name);
  if (type.is(Type::Kind::Nothing)) refuse(target, "the call assigned to {} returns no value", name);
  if (!type.is(Type::Kind::Number) && !type.is(Type::Kind::View)) {
    refuse(target, "{} cannot be given a second name in a kernel", describe(type));
  }
  if (type.is(Type::Kind::Number)) type = Type::number(type.dtype);
  const std::string code = type.is(Type::Kind::Number) ? convert(value, type.dtype, target) : value.code;

  // An annotation repeated in the same block still means the same variable.
  const auto& here = frame_.scopes.back().variables;
  if (const auto same = here.find(name); same != here.end() && same->second.type == type) {
    return same->second.code + " = " + code + ";";
  }
  Variable& variable = declare(name, type);
  variable.inferred = !annotation;
  return declaration(type, variable.code) + " = " + code + ";";
}

// Collects the list's numbers and its shape. Returns its initialiser, with a ? in place of each number.
std::string Translator::list_items(const Node& list, size_t depth, Type& type, std::vector<Value>& leaves) {
  const std::vector<Node>& items = list["elts"].items;
  if (items.empty()) refuse(list, "a kernel's list has a fixed length, so it cannot be empty");
  if (leaves.empty()) type.lengths.push_back(items.size());
  const auto ragged = [&] { refuse(list, "the rows of a kernel's list must all have the same length"); };
  if (depth >= type.lengths.size() || type.lengths[depth] != items.size()) ragged();
  std::vector<std::string> parts;
  for (const Node& item : items) {
    if (item.kind == "List") {
      parts.push_back(list_items(item, depth + 1, type, leaves));
    } else {
      if (depth + 1 != type.lengths.size()) ragged();
      leaves.push_back(number(item));
      parts.emplace_back("?");
    }
  }
  return "{" + listed(parts) + "}";
}

std::string Translator::define_list(const Node& target, const Node& list, const Node& annotation) {
  Type type{Type::Kind::List};
  std::vector<Value> leaves;
  const std::string pattern = list_items(list, 0, type, leaves);
  type.dtype = leaves[0].type.dtype;
  for (const Value& leaf : leaves) {
    if (leaf.type.dtype != type.dtype) type.dtype = common(type.dtype, leaf.type.dtype);
  }
  if (annotation.kind == "list") type.dtype = element_type(annotation);
  type = annotated_type(annotation, type, target, target["id"].text);

  std::string initialiser;
  auto leaf = leaves.begin();
  for (const char character : pattern) {
    initialiser += character == '?' ? convert(*leaf++, type.dtype, list) : std::string(1, character);
  }
  Variable& variable = declare(target["id"].text, type);
  variable.inferred = !annotation;
  return declaration(type, variable.code) + " = " + initialiser + ";";
}

std::string Translator::annotated_assignment(const Node& node) {
  const Node& target = node["target"];
  const Node& annotation = node["annotation"];
  const Node& value = node["value"];
  if (annotation["refusal"]) refuse(node, "{}", annotation["refusal"].text);
  if (target.kind != "Name") refuse(node, "only a plain name can be annotated in a kernel");
  if (value.kind == "List") return define_list(target, value, annotation);
  if (makes_scratch_view(value)) return define_scratch(target, value, annotation);
  if (value) return define(target, expression(value), annotation);

  if (annotation.kind != "number") refuse(node, "{} needs a value", target["id"].text);
  const Type type = Type::number(element_type(annotation));
  const auto& here = frame_.scopes.back().variables;
  const auto same = here.find(target["id"].text);
  if (same != here.end() && same->second.type == type) return ";";
  return define(target, {type, cpp_name(type.dtype) + "()"}, annotation);
}

std::string Translator::assignment(const Node& node) {
  const std::vector<Node>& targets = node["targets"].items;
  const Node& source = node["value"];
  for (const Node& target : targets) {
    if (target.kind == "Tuple" || target.kind == "List") {
      refuse(node, "unpacking is not supported in a kernel; assign one name at a time");
    }
  }
  if (targets.size() == 1) {
    const Node& target = targets[0];
    if (target.kind == "Name" && find(target["id"].text) == nullptr) {
      if (source.kind == "List") return define_list(target, source, {});
      if (makes_scratch_view(source)) return define_scratch(target, source, {});
    }
    return assign(target, expression(source));
  }
  // As in C++, each target gets the value that the one to its right ended up with.
  Value value = number(source);
  std::string code;
  for (auto target = targets.rbegin(); target != targets.rend(); ++target) {
    const bool is_new = target->kind == "Name" && find((*target)["id"].text) == nullptr;
    if (!is_new) check_narrowing(*target, value.type.dtype);
    const Dtype dtype = is_new ? value.type.dtype : writable(*target).type.dtype;
    const std::string held = fresh_name("held");
    code += fmt::format("const {} {} = {}; ", cpp_name(dtype), held, convert(value, dtype, node));
    value = {Type::number(dtype), held};
    code += assign(*target, value);
  }
  return code;
}

std::string Translator::assign(const Node& target, const Value& value) {
  if (target.kind == "Name" && find(target["id"].text) == nullptr) return define(target, value, {});
  const Value place = writable(target);
  if (place.type.is(Type::Kind::Number) && value.type.is(Type::Kind::Number)) {
    check_narrowing(target, value.type.dtype);
    return place.code + " = " + convert(value, place.type.dtype, target) + ";";
  }
  if (place.type != value.type) {
    if (describe(place.type) == describe(value.type)) {
      refuse(target, "{} cannot become an array with another layout; use a new name", spelling(target));
    }
    refuse(target, "{} is {}, so it cannot become {}", spelling(target), describe(place.type),
           describe(value.type));
  }
  return place.code + " = " + value.code + ";";
}

std::string Translator::augmented_assignment(const Node& node) {
  const Node& target = node["target"];
  const std::string& op = node["op"].kind;
  const Value place = writable(target);
  if (!place.type.is(Type::Kind::Number)) {
    refuse(node, "{} is {}; a kernel updates one element at a time", spelling(target), describe(place.type));
  }
  const Value operand = number(node["value"]);
  // `/=` on integers is C++'s, which loses no digits to a double.
  const bool whole = op == "Div" && is_integer(common(place.type.dtype, operand.type.dtype));
  if (op == "Div") check_narrowing(target, Dtype::Float64);
  const std::string applied = whole ? "FloorDiv" : op == "Div" ? "Quotient" : op;
  if (place.type.atomic) return atomic_update(place, applied, operand, node).code + ";";

  // The operand first, as in C++: it may be a call that changes the target.
  const std::string held = fresh_name("operand");
  const Value right{operand.type, node["value"].kind == "Constant" ? operand.code : held};
  const Value left{place.type, fresh_name("target")};
  const Value result = binary(applied, left, right, node);
  check_narrowing(target, result.type.dtype);
  if (target.contains("Wrapped")) {
    // One full expression, because what wraps the array looks at the element when that ends.
    return fmt::format("{{ const auto {0} = {1}; [&](auto& {2}) {{ {2} = {4}; }}({3}); }}", held,
                       operand.code, left.code, place.code, convert(result, place.type.dtype, node));
  }
  return fmt::format("{{ const auto {0} = {1}; auto& {2} = {3}; {2} = {4}; }}", held, operand.code, left.code,
                     place.code, convert(result, place.type.dtype, node));
}

Value Translator::writable(const Node& target) {
  Value place = expression(target);
  if (place.type.is(Type::Kind::Record)) refuse_whole_record(target);
  if (place.type.is(Type::Kind::Number) && place.type.read_only) {
    const Node* array = &target;
    while (array->kind == "Subscript") array = &(*array)["value"];
    refuse(target, "{} is a read-only array", spelling(*array));
  }
  if (place.assignable) return place;
  if (target.kind == "Attribute") {
    refuse(target, "a kernel cannot assign to {}; keep what it writes in an array", spelling(target));
  }
  refuse(target, "{} is {}; a kernel assigns one element at a time", spelling(target), describe(place.type));
}

// An annotation asks for C++'s conversions. Without one, dropping a fraction would be a silent wrong answer.
void Translator::check_narrowing(const Node& target, Dtype from) const {
  const Node* name = &target;
  while (name->kind == "Subscript") name = &(*name)["value"];
  const Variable* found = name->kind == "Name" ? find((*name)["id"].text) : nullptr;
  if (found == nullptr || !found->inferred || found->type.is(Type::Kind::View)) return;
  const Dtype dtype = found->type.dtype;
  if ((is_integer(dtype) && !is_integer(from)) || (dtype == Dtype::Bool && from != Dtype::Bool)) {
    refuse(target, "{0} is {1}, as its first value was, and cannot hold {2}. Annotate it, as in `{0}: {3}`",
           spelling(*name), describe(found->type), describe(Type::number(from)),
           found->type.is(Type::Kind::List) ? "List[float]" : "float");
  }
}

}  // namespace pkdb::compiler
