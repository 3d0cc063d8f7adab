#include "compiler/syntax.hpp"

#include <algorithm>
#include <map>

#include "support/json.hpp"
#include "support/text.hpp"

namespace pkdb::compiler {
namespace {

Node to_node(const Json& json) {
  Node node;
  node.present = !json.is_null() && json != false;
  if (json.is_string()) {
    node.text = json.get<std::string>();
  } else if (json.is_array()) {
    for (const Json& item : json) node.items.push_back(to_node(item));
  } else if (json.is_object()) {
    for (const auto& field : json.items()) {
      node.keys.push_back(field.key());
      node.items.push_back(to_node(field.value()));
    }
    node.kind = node["kind"].text;
    node.line = node["line"].number();
  } else if (node.present) {
    node.text = json.dump();
  }
  return node;
}

}  // namespace

const Node& Node::operator[](std::string_view key) const {
  static const Node missing;
  const auto found = std::find(keys.begin(), keys.end(), key);
  return found == keys.end() ? missing : items[found - keys.begin()];
}

int Node::number() const {
  return static_cast<int>(parse_integer(text).value_or(0));
}

bool Node::contains(std::string_view node_kind) const {
  return kind == node_kind ||
         std::any_of(items.begin(), items.end(), [&](const Node& item) { return item.contains(node_kind); });
}

Node parse_request(std::string_view json) {
  return to_node(parse_json(json));
}

std::string spelling(const Node& node) {
  if (node.kind == "Name") return node["id"].text;
  if (node.kind == "Subscript" && node["value"].contains("Name")) return spelling(node["value"]) + "[...]";
  if (node.kind == "Attribute" && node["value"].contains("Name")) {
    return spelling(node["value"]) + "." + node["attr"].text;
  }
  if (node.kind == "Call") return spelling(node["func"]) + "(...)";
  return "this value";
}

std::string construct_name(const Node& node) {
  static const std::map<std::string, std::string> names = {
      {"Assert", "assert"},
      {"AsyncFunctionDef", "async def"},
      {"ClassDef", "a class definition"},
      {"Delete", "del"},
      {"Dict", "a dict"},
      {"DictComp", "a dict comprehension"},
      {"GeneratorExp", "a generator expression"},
      {"Global", "global"},
      {"Import", "import"},
      {"ImportFrom", "import"},
      {"JoinedStr", "an f-string"},
      {"List", "a list that is not assigned to a new name"},
      {"ListComp", "a list comprehension"},
      {"Match", "match"},
      {"NamedExpr", "the := operator"},
      {"Raise", "raise"},
      {"Set", "a set"},
      {"SetComp", "a set comprehension"},
      {"Slice", "a slice"},
      {"Starred", "unpacking with *"},
      {"Try", "try"},
      {"TryStar", "try"},
      {"Tuple", "a tuple"},
      {"TypeAlias", "a type statement"},
      {"With", "with"},
      {"Yield", "yield"},
      {"YieldFrom", "yield"},
  };
  const auto found = names.find(node.kind);
  return found == names.end() ? "this syntax (" + node.kind + ")" : found->second;
}

}  // namespace pkdb::compiler
