// Operators. They have C++'s meaning, as in PyKokkos; docs/embedded-runtime.md lists where that is not
// Python's.
#include "compiler/translator.hpp"

namespace pkdb::compiler {
namespace {

// "Quotient" is C++'s own division, which `/=` and the atomic division use.
const std::map<std::string, std::string> kArithmeticSigns = {
    {"Add", "+"}, {"Sub", "-"}, {"Mult", "*"}, {"Quotient", "/"}};
const std::map<std::string, std::string> kIntegerSigns = {
    {"Mod", "%"}, {"BitAnd", "&"}, {"BitOr", "|"}, {"BitXor", "^"}, {"LShift", "<<"}, {"RShift", ">>"}};
const std::map<std::string, std::string> kComparisonSigns = {{"Eq", "=="},  {"NotEq", "!="}, {"Lt", "<"},
                                                             {"LtE", "<="}, {"Gt", ">"},     {"GtE", ">="}};

}  // namespace

Value Translator::binary(const std::string& op, const Value& left, const Value& right, const Node& at) const {
  const Dtype both = common(left.type.dtype, right.type.dtype);
  const auto infix = [&](const std::string& sign, Dtype dtype) {
    const std::string first = convert(left, dtype, at);
    const std::string second = convert(right, dtype, at);
    return Value{Type::number(dtype), fmt::format("({} {} {})", first, sign, second)};
  };
  const auto applied = [&](const std::string& function, Dtype dtype) {
    return Value{Type::number(dtype),
                 fmt::format("{}({}, {})", function, convert(left, dtype, at), convert(right, dtype, at))};
  };
  if (kArithmeticSigns.contains(op)) return infix(kArithmeticSigns.at(op), both);
  if (op == "Div") return infix("/", is_complex(both) ? both : Dtype::Float64);
  if (op == "MatMult") refuse(at, "the @ operator is not supported in a kernel");
  if (is_complex(both)) refuse(at, "complex numbers have only +, -, * and / in a kernel");
  if (op == "Min") return applied("pkrt::least", both);
  if (op == "Max") return applied("pkrt::greatest", both);
  if (op == "Pow") {
    const bool single = left.type.dtype == Dtype::Float32 && right.type.dtype == Dtype::Float32;
    if (right.code == "2") {
      return {Type::number(Dtype::Float64), "pkrt::squared(" + convert(left, Dtype::Float64, at) + ")"};
    }
    return single ? applied("PKRT_MATH(powf)", both) : applied("PKRT_MATH(pow)", Dtype::Float64);
  }
  if (op == "FloorDiv") {
    // PyKokkos cuts every quotient to 32 bits. That of wider integers keeps its value here.
    const Dtype result = is_integer(both) && both > Dtype::Int32 ? Dtype::Int64 : Dtype::Int32;
    return {Type::number(result), convert(infix("/", both), result, at)};
  }
  const std::string& sign = kIntegerSigns.at(op);
  if (!is_integer(both)) {
    refuse(at, "in a kernel {} needs integers, not {}{}", sign, describe(Type::number(both)),
           op == "Mod" ? "; use math.fmod" : "");
  }
  if (op == "LShift" || op == "RShift") {
    const Dtype dtype = promoted(left.type.dtype);
    return {Type::number(dtype), fmt::format("({} {} {})", convert(left, dtype, at), sign, right.code)};
  }
  Value result = infix(sign, both);
  if (op != "Mod" && left.type.dtype == Dtype::Bool && right.type.dtype == Dtype::Bool) {
    return {Type::number(Dtype::Bool), convert(result, Dtype::Bool, at)};
  }
  return result;
}

Value Translator::unary(const Node& node) {
  const std::string& op = node["op"].kind;
  if (op == "Not") return {Type::number(Dtype::Bool), "(!" + truth(node["operand"]) + ")"};
  const Value operand = number(node["operand"]);
  if (op == "Invert" && !is_integer(operand.type.dtype)) {
    refuse(node, "~ needs an integer, not {}", describe(operand.type));
  }
  const Dtype dtype = promoted(operand.type.dtype);
  const char sign = op == "Invert" ? '~' : op == "USub" ? '-' : '+';
  return {Type::number(dtype), fmt::format("({}{})", sign, convert(operand, dtype, node))};
}

Value Translator::comparison(const Node& node) {
  const std::vector<Node>& ops = node["ops"].items;
  const std::vector<Node>& comparators = node["comparators"].items;
  for (const Node& op : ops) {
    if (!kComparisonSigns.contains(op.kind)) {
      refuse(node, "the {} operator is not supported in a kernel", op.kind.ends_with("In") ? "in" : "is");
    }
  }
  Value left = number(node["left"]);
  std::string code;
  for (size_t i = 0; i < ops.size(); ++i) {
    if (i + 1 < ops.size() && comparators[i].contains("Call")) {
      refuse(node, "the middle of a chained comparison cannot hold a call; assign it to a variable first");
    }
    Value right = number(comparators[i]);
    const Dtype dtype = common(left.type.dtype, right.type.dtype);
    if (is_complex(dtype) && !ops[i].kind.ends_with("Eq")) refuse(node, "complex numbers have no order");
    code += fmt::format("{}{} {} {}", i == 0 ? "" : " && ", convert(left, dtype, node),
                        kComparisonSigns.at(ops[i].kind), convert(right, dtype, node));
    left = std::move(right);
  }
  return {Type::number(Dtype::Bool), "(" + code + ")"};
}

Value Translator::logical(const Node& node) {
  std::string code;
  for (const Node& operand : node["values"].items) {
    if (!code.empty()) code += node["op"].kind == "And" ? " && " : " || ";
    code += truth(operand);
  }
  return {Type::number(Dtype::Bool), "(" + code + ")"};
}

Value Translator::conditional(const Node& node) {
  const std::string test = truth(node["test"]);
  const Value yes = number(node["body"]);
  const Value no = number(node["orelse"]);
  const Dtype dtype =
      yes.type.dtype == no.type.dtype ? yes.type.dtype : common(yes.type.dtype, no.type.dtype);
  return {Type::number(dtype),
          fmt::format("({} ? {} : {})", test, convert(yes, dtype, node), convert(no, dtype, node))};
}

}  // namespace pkdb::compiler
