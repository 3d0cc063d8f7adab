// Constants, names, attributes and subscripts.
#include <algorithm>

#include "compiler/translator.hpp"

namespace pkdb::compiler {
namespace {

std::string real_literal(const std::string& text) {
  if (text == "inf") return "double(pkrt::kInfinity)";
  return text == "nan" ? "double(pkrt::kNan)" : text;
}

bool is_slice(const Node* node) {
  return node->kind == "Slice";
}

}  // namespace

Value Translator::expression(const Node& node) {
  const std::string& kind = node.kind;
  if (const Node& symbol = node["global"]) {
    if (!symbol["constant"]) refuse_global(node);
    return {Type::number(Dtype::Float64), real_literal(symbol["constant"].text)};
  }
  if (kind == "Name") return variable(node);
  if (kind == "Constant") return constant(node);
  if (kind == "Attribute") return attribute(node);
  if (kind == "Subscript") return subscript(node);
  if (kind == "Call") return call(node);
  if (kind == "UnaryOp") return unary(node);
  if (kind == "Compare") return comparison(node);
  if (kind == "BoolOp") return logical(node);
  if (kind == "IfExp") return conditional(node);
  if (kind == "BinOp") {
    if (node["left"].kind == "List" || node["right"].kind == "List") {
      refuse(node, "operators on lists are not supported in a kernel; write the elements out");
    }
    const Value left = number(node["left"]);
    return binary(node["op"].kind, left, number(node["right"]), node);
  }
  if (kind == "Wrapped") {
    Value inner = expression(node["value"]);
    const bool is_data = inner.type.is(Type::Kind::Number) || inner.type.is(Type::Kind::View) ||
                         inner.type.is(Type::Kind::List);
    if (!is_data) return inner;
    // What wraps an array is to know whether its updates are atomic, which its C++ type does not say.
    const bool is_atomic = inner.type.atomic && node["before"].text.starts_with("PKDB_ARRAY");
    return {inner.type,
            node["before"].text + inner.code + node["after"].text + (is_atomic ? ".atomic()" : "")};
  }
  if (kind == "Lambda") refuse(node, "{}", node["refusal"].text);
  refuse(node, "{} is not supported in a kernel", construct_name(node));
}

Value Translator::number(const Node& node) {
  Value value = expression(node);
  if (value.type.is(Type::Kind::Record)) refuse_whole_record(node);
  if (!value.type.is(Type::Kind::Number)) {
    refuse(node, "a number is needed here, but {} is {}", spelling(node), describe(value.type));
  }
  return value;
}

Value Translator::real(const Node& node) {
  Value value = number(node);
  if (is_complex(value.type.dtype))
    refuse(node, "a real number is needed here, but {} is complex", spelling(node));
  return value;
}

std::string Translator::integer(const Node& node, std::string_view role) {
  const Value value = number(node);
  if (!is_integer(value.type.dtype)) {
    refuse(node, "{} must be an integer, not {}; use // or int(...)", role, describe(value.type));
  }
  return value.code;
}

std::string Translator::truth(const Node& node) {
  return convert(real(node), Dtype::Bool, node);
}

std::string Translator::convert(const Value& value, Dtype to, const Node& at) const {
  if (value.type.dtype == to) return value.code;
  if (is_complex(value.type.dtype) && !is_complex(to)) {
    refuse(at, "a complex number cannot become {}; use .real, .imag or abs(...)", describe(Type::number(to)));
  }
  return fmt::format("static_cast<{}>({})", cpp_name(to), value.code);
}

Value Translator::constant(const Node& node) const {
  const std::string& type = node["type"].text;
  const std::string& text = node["text"].text;
  if (type == "bool") return {Type::number(Dtype::Bool), text == "True" ? "true" : "false"};
  if (type == "float") return {Type::number(Dtype::Float64), real_literal(text)};
  if (type == "complex") {
    return {Type::number(Dtype::Complex128), "pkrt::complex128(0.0, " + real_literal(text) + ")"};
  }
  if (type == "int") {
    const auto at_most = [&](std::string_view limit) {
      return text.size() < limit.size() || (text.size() == limit.size() && text <= limit);
    };
    if (at_most("2147483647")) return {Type::number(Dtype::Int32), text};
    if (at_most("9223372036854775807")) return {Type::number(Dtype::Int64), text + "L"};
    if (at_most("18446744073709551615")) return {Type::number(Dtype::Uint64), text + "UL"};
    refuse(node, "this integer does not fit in 64 bits");
  }
  if (type == "str") refuse(node, "a kernel can use a string only in pk.printf");
  refuse(node, "{} is not supported in a kernel", type == "NoneType" ? "None" : "a constant of type " + type);
}

Value Translator::attribute(const Node& node) {
  const Value owner = expression(node["value"]);
  const std::string& name = node["attr"].text;
  if (owner.type.is(Type::Kind::Functor)) return field(node, true);
  if (owner.type.is(Type::Kind::Record)) return record_field(owner, node);
  if (owner.type.is(Type::Kind::Number) && is_complex(owner.type.dtype) &&
      (name == "real" || name == "imag")) {
    const Dtype part = owner.type.dtype == Dtype::Complex64 ? Dtype::Float32 : Dtype::Float64;
    return {Type::number(part), fmt::format("({}).{}()", owner.code, name)};
  }
  refuse(node, "{} is {}, whose attribute {} is not supported in a kernel", spelling(node["value"]),
         describe(owner.type), name);
}

Value Translator::subscript(const Node& node) {
  const Node& base = node["value"];
  if (base.kind == "Attribute" && base["attr"].text == "shape" && !base["global"]) {
    const Value view = expression(base["value"]);
    if (view.type.is(Type::Kind::View)) {
      if (node["slice"]["type"].text != "int" || node["slice"]["text"].number() >= view.type.rank) {
        refuse(node, "the index of shape must be a constant from 0 to {}", view.type.rank - 1);
      }
      return {Type::number(Dtype::Int64), view.code + ".extent(" + node["slice"]["text"].text + ")"};
    }
  }

  // a[i][j] is a[i, j]. A slice ends such a chain, because the next subscript indexes the slice.
  std::vector<const Node*> indices;
  const Node* root = &node;
  for (; root->kind == "Subscript"; root = &(*root)["value"]) {
    const Node& slice = (*root)["slice"];
    std::vector<const Node*> group;
    for (const Node& item : slice["elts"].items) group.push_back(&item);
    if (slice.kind != "Tuple" || group.empty()) group = {&slice};
    if (root != &node && std::any_of(group.begin(), group.end(), is_slice)) break;
    indices.insert(indices.begin(), group.begin(), group.end());
  }
  Value value = expression(*root);
  if (value.type.is(Type::Kind::View)) return index_view(value, indices, *root);
  if (!value.type.is(Type::Kind::List)) {
    refuse(node, "{} is {}, which cannot be indexed", spelling(*root), describe(value.type));
  }
  if (indices.size() != value.type.lengths.size()) {
    refuse(node, "the list {} takes {} indices, not {}", spelling(*root), value.type.lengths.size(),
           indices.size());
  }
  for (const Node* index : indices) value.code += "[" + integer(*index, "an index") + "]";
  return {Type::number(value.type.dtype), value.code, true};
}

Value Translator::index_view(Value view, const std::vector<const Node*>& indices, const Node& at) {
  const auto rank = static_cast<size_t>(view.type.rank);
  if (indices.size() > rank) {
    refuse(at, "{} is {}, but is given {} indices", spelling(at), describe(view.type), indices.size());
  }
  if (indices.size() < rank || std::any_of(indices.begin(), indices.end(), is_slice)) {
    return subview(std::move(view), indices);
  }
  std::vector<std::string> codes;
  codes.reserve(rank);
  for (const Node* index : indices) codes.push_back(integer(*index, "an index"));
  Type element = Type::number(view.type.dtype);
  element.read_only = view.type.read_only;
  element.atomic = view.type.atomic;
  return {element, view.code + "(" + listed(codes) + ")", true};
}

Value Translator::subview(Value view, const std::vector<const Node*>& indices) {
  int axis = 0;
  for (const Node* index : indices) {
    if (!is_slice(index)) {
      view.code += fmt::format(".pick({}, {})", axis, integer(*index, "an index"));
      view.type.rank -= 1;
      view.type.unit_axis = -1;
      continue;
    }
    if ((*index)["step"]) refuse(*index, "a slice with a step is not supported in a kernel");
    const auto bound = [&](const Node& node) {
      if (node["op"].kind == "USub") refuse(node, "a kernel's slice cannot count from the end");
      return integer(node, "a slice's bound");
    };
    view.code += fmt::format(".slice({}, {}", axis++, (*index)["lower"] ? bound((*index)["lower"]) : "0");
    view.code += (*index)["upper"] ? ", " + bound((*index)["upper"]) + ")" : ")";
  }
  view.assignable = false;
  return view;
}

}  // namespace pkdb::compiler
