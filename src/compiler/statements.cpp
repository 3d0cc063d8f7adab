// Blocks and control flow. Each statement is one line of C++ under its Python line's number.
#include "compiler/translator.hpp"

namespace pkdb::compiler {

std::string Translator::statements(const Node& list) {
  std::string code;
  for (const Node& node : list.items) {
    if (node.line > 0) line_ = node.line;
    const std::string directive = at_line(line_);
    code += directive + statement(node);
  }
  return code;
}

std::string Translator::block(const Node& list) {
  const int header = line_;
  frame_.scopes.emplace_back();
  const std::string code = statements(list);
  frame_.scopes.pop_back();
  line_ = header;
  return "{" + code + at_line(header) + "}";
}

std::string Translator::statement(const Node& node) {
  const std::string& kind = node.kind;
  if (kind == "AnnAssign") return annotated_assignment(node);
  if (kind == "Assign") return assignment(node);
  if (kind == "AugAssign") return augmented_assignment(node);
  if (kind == "Return") return return_statement(node);
  if (kind == "Verbatim") return verbatim(node);
  if (kind == "Break") return "break;";
  if (kind == "Continue") return "continue;";
  if (kind == "Pass" || kind == "Nonlocal") return ";";
  if (kind == "Expr") {
    if (node["value"].kind == "Constant") return ";";  // a docstring, or ...
    return "static_cast<void>(" + expression(node["value"]).code + ");";
  }
  if (kind == "If") {
    std::string code = "if (" + truth(node["test"]) + ") ";
    code += block(node["body"]);
    return node["orelse"].items.empty() ? code : code + " else " + block(node["orelse"]);
  }
  if (kind == "For" || kind == "While") {
    if (!node["orelse"].items.empty()) refuse(node, "a loop's else clause is not supported in a kernel");
    if (kind == "For") return for_loop(node);
    const std::string head = "while (" + truth(node["test"]) + ") ";
    return head + block(node["body"]);
  }
  if (kind == "FunctionDef") {
    if (node["decorated"]) refuse(node, "a function inside a kernel cannot have a decorator");
    declare(node["name"].text, {Type::Kind::Function}).definition = &node;
    return ";";
  }
  refuse(node, "{} is not supported in a kernel", construct_name(node));
}

// A C loop, as in PyKokkos: the end and the step are evaluated every time round.
std::string Translator::for_loop(const Node& node) {
  const Node& range = node["iter"];
  if (range.kind != "Call" || range["func"]["global"]["builtin"].text != "range") {
    refuse(node, "a kernel's for loop must be over range(...)");
  }
  if (node["target"].kind != "Name") refuse(node, "a kernel's for loop must have one variable");
  const std::vector<Node>& bounds = operands(range, 1, 3);
  const Value begin = bounds.size() > 1 ? real(bounds[0]) : Value{Type::number(Dtype::Int32), "0"};
  const Value end = real(bounds[bounds.size() > 1 ? 1 : 0]);
  const auto is_wide = [](const Value& bound) {
    return is_integer(bound.type.dtype) && bound.type.dtype > Dtype::Int32;
  };
  const Dtype dtype = is_wide(begin) || is_wide(end) ? Dtype::Int64 : Dtype::Int32;
  const std::string limit = is_integer(end.type.dtype) ? convert(end, dtype, range) : end.code;
  const std::string step = bounds.size() == 3 ? integer(bounds[2], "a range's step") : "1";
  if (step == "0") refuse(range, "a range's step must not be zero");

  frame_.scopes.emplace_back();
  const std::string index = declare(node["target"]["id"].text, Type::number(dtype)).code;
  const std::string test = bounds.size() < 3 || bounds[2].kind == "Constant"
                               ? index + " < " + limit
                               : fmt::format("pkrt::before({}, {}, {})", index, limit, step);
  std::string code = fmt::format("for ({0} {1} = {2}; {3}; {1} += {4}) ", cpp_name(dtype), index,
                                 convert(begin, dtype, range), test, step);
  code += block(node["body"]);
  frame_.scopes.pop_back();
  return code;
}

std::string Translator::return_statement(const Node& node) {
  const Node& value = node["value"];
  const bool bare = !value || (value.kind == "Constant" && value["type"].text == "NoneType");
  if (frame_.result.is(Type::Kind::Number)) {
    if (bare) refuse(node, "this function must return {}", describe(frame_.result));
    return "return " + convert(number(value), frame_.result.dtype, node) + ";";
  }
  if (bare) return "return;";
  const Value result = expression(value);
  if (!result.type.is(Type::Kind::Nothing)) {
    refuse(node,
           "only a function with a return annotation, such as `-> float`, can return a value; a workunit "
           "gives its results through arrays or its accumulator");
  }
  return "return " + result.code + ";";
}

std::string Translator::verbatim(const Node& node) {
  std::string code;
  for (const Node& part : node["parts"].items) {
    if (part.kind.empty()) {
      code += part.text;
    } else if (part.kind == "Attribute" && expression(part["value"]).type.is(Type::Kind::Functor)) {
      code += field(part, false).code;
    } else {
      code += expression(part).code;
    }
  }
  return code;
}

}  // namespace pkdb::compiler
