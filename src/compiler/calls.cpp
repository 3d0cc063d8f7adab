// Calls of everything that the user did not write: casts, mathematics, atomics and methods.
#include "compiler/translator.hpp"
#include "support/text.hpp"

namespace pkdb::compiler {
namespace {

// The C library's functions, by their number of arguments.
const std::map<std::string, size_t> kMathFunctions = {
    {"acos", 1}, {"acosh", 1},  {"asin", 1},  {"asinh", 1},     {"atan", 1},  {"atan2", 2}, {"atanh", 1},
    {"cbrt", 1}, {"ceil", 1},   {"cos", 1},   {"copysign", 2},  {"cosh", 1},  {"erf", 1},   {"erfc", 1},
    {"exp", 1},  {"exp2", 1},   {"expm1", 1}, {"fabs", 1},      {"floor", 1}, {"fmax", 2},  {"fmin", 2},
    {"fmod", 2}, {"hypot", 2},  {"log", 1},   {"lgamma", 1},    {"log10", 1}, {"log1p", 1}, {"log2", 1},
    {"pow", 2},  {"round", 1},  {"sin", 1},   {"remainder", 2}, {"sinh", 1},  {"sqrt", 1},  {"tan", 1},
    {"tanh", 1}, {"tgamma", 1}, {"trunc", 1}};

// By what follows "atomic_" or "atomic_fetch_".
const std::map<std::string, std::string> kAtomicOperators = {
    {"add", "Add"},       {"increment", "Add"},    {"sub", "Sub"},    {"mul", "Mult"},
    {"div", "Quotient"},  {"mod", "Mod"},          {"min", "Min"},    {"max", "Max"},
    {"or", "BitOr"},      {"and", "BitAnd"},       {"xor", "BitXor"}, {"lshift", "LShift"},
    {"rshift", "RShift"}, {"compare_exchange", ""}};

constexpr size_t kAnyNumber = 1000;

}  // namespace

Value Translator::call(const Node& node) {
  const Node& callee = node["func"];
  const Node& symbol = callee["global"];
  if (!symbol) {
    if (callee.kind == "Attribute") return method(node);
    if (callee.kind == "Subscript" && callee["value"]["global"]["scratch"]) {
      refuse(node, "a scratch view must be assigned to a new name");
    }
    return call_nested(node);
  }
  if (symbol["function"]) return call_function(node);
  if (symbol["cast"])
    return cast(node, symbol["cast"].text == "real" ? real_ : dtype_named(symbol["cast"].text));
  if (symbol["scratch"]) refuse(node, "a scratch view must be assigned to a new name");

  const std::string& name = symbol["builtin"].text;
  if (name == "printf") return printf_call(node);
  if (name == "single") return single(node);
  if (name == "parallel_for" || name == "parallel_reduce" || name == "parallel_scan") {
    return nested_launch(node, name.substr(name.find('_') + 1));
  }
  if (auto value = arithmetic_function(node, name)) return *value;
  if (auto value = math_function(node, name)) return *value;
  if (auto value = atomic_function(node, name)) return *value;
  refuse_global(callee);
}

const std::vector<Node>& Translator::operands(const Node& call, size_t least, size_t most) const {
  const std::vector<Node>& given = call["args"].items;
  const std::string name = spelling(call["func"]);
  if (!call["keywords"].items.empty()) refuse(call, "{} takes no keyword arguments in a kernel", name);
  if (given.size() < least || given.size() > most) {
    const std::string wanted = least == most        ? counted(least, "argument")
                               : most == kAnyNumber ? "at least " + counted(least, "argument")
                                                    : fmt::format("{} to {} arguments", least, most);
    refuse(call, "in a kernel {} takes {}, not {}", name, wanted, given.size());
  }
  return given;
}

Value Translator::method(const Node& call) {
  const Node& callee = call["func"];
  const std::string& name = callee["attr"].text;
  const Value owner = expression(callee["value"]);
  if (owner.type.is(Type::Kind::View) && name == "extent") {
    const std::string axis = integer(operands(call, 1, 1)[0], "a dimension");
    return {Type::number(Dtype::Int64), owner.code + ".extent(" + axis + ")"};
  }
  if (owner.type.is(Type::Kind::View) && name == "rank") {
    operands(call, 0, 0);
    return {Type::number(Dtype::Int32), std::to_string(owner.type.rank)};
  }
  if (owner.type.is(Type::Kind::Team)) {
    const bool asks =
        name == "league_rank" || name == "league_size" || name == "team_rank" || name == "team_size";
    if (asks || name == "team_barrier") {
      operands(call, 0, 0);
      return {asks ? Type::number(Dtype::Int32) : Type{}, owner.code + "." + name + "()"};
    }
    if (name == "team_scratch" || name == "thread_scratch") {
      refuse(call, "{} can only be the first argument of a scratch view, such as pk.ScratchView1D", name);
    }
  }
  if (owner.type.is(Type::Kind::Functor)) refuse(call, "{} is not a @pk.function", spelling(callee));
  refuse(call, "{} is {}, whose method {} is not supported in a kernel", spelling(callee["value"]),
         describe(owner.type), name);
}

Value Translator::cast(const Node& call, Dtype to) {
  const std::vector<Node>& given = operands(call, 1, is_complex(to) ? 2 : 1);
  if (given.size() == 1) {
    return {Type::number(to),
            fmt::format("static_cast<{}>({})", cpp_name(to), convert(number(given[0]), to, call))};
  }
  const std::string real_part = real(given[0]).code;
  return {Type::number(to), fmt::format("{}({}, {})", cpp_name(to), real_part, real(given[1]).code)};
}

std::optional<Value> Translator::arithmetic_function(const Node& call, const std::string& name) {
  if (name == "len") {
    const Node& operand = operands(call, 1, 1)[0];
    const Value value = expression(operand);
    if (value.type.is(Type::Kind::View)) return Value{Type::number(Dtype::Int64), value.code + ".extent(0)"};
    if (!value.type.is(Type::Kind::List)) refuse(call, "{} has no length", describe(value.type));
    return Value{Type::number(Dtype::Int32), std::to_string(value.type.lengths[0])};
  }
  if (name == "min" || name == "max") {
    const std::vector<Node>& given = operands(call, 2, kAnyNumber);
    Value result = real(given[0]);
    for (size_t i = 1; i < given.size(); ++i) {
      result = binary(name == "min" ? "Min" : "Max", result, real(given[i]), call);
    }
    return result;
  }
  if (name != "abs") return std::nullopt;
  const Value value = number(operands(call, 1, 1)[0]);
  const Dtype dtype = promoted(value.type.dtype);
  if (is_complex(dtype)) {
    return Value{Type::number(dtype == Dtype::Complex64 ? Dtype::Float32 : Dtype::Float64),
                 "(" + value.code + ").modulus()"};
  }
  const char* function = is_integer(dtype)         ? "pkrt::magnitude"
                         : dtype == Dtype::Float32 ? "PKRT_MATH(fabsf)"
                                                   : "PKRT_MATH(fabs)";
  return Value{Type::number(dtype), fmt::format("{}({})", function, convert(value, dtype, call))};
}

std::optional<Value> Translator::math_function(const Node& call, const std::string& name) {
  if (name == "isnan" || name == "isinf" || name == "isfinite") {
    const std::string operand = convert(real(operands(call, 1, 1)[0]), Dtype::Float64, call);
    return Value{Type::number(Dtype::Bool),
                 fmt::format("static_cast<bool>(PKRT_MATH({})({}))", name, operand)};
  }
  if (name == "degrees" || name == "radians") {
    const std::string operand = convert(real(operands(call, 1, 1)[0]), Dtype::Float64, call);
    const char* factor = name == "degrees" ? "57.29577951308232" : "0.017453292519943295";
    return Value{Type::number(Dtype::Float64), fmt::format("({} * {})", operand, factor)};
  }
  const auto known = kMathFunctions.find(name == "rsqrt" ? "sqrt" : name == "gamma" ? "tgamma" : name);
  if (known == kMathFunctions.end()) return std::nullopt;
  // C++'s overloads: single precision if every argument is, else double.
  std::vector<Value> values;
  Dtype dtype = Dtype::Float32;
  for (const Node& operand : operands(call, known->second, known->second)) {
    values.push_back(real(operand));
    if (values.back().type.dtype != Dtype::Float32) dtype = Dtype::Float64;
  }
  std::vector<std::string> codes;
  codes.reserve(values.size());
  for (const Value& value : values) codes.push_back(convert(value, dtype, call));
  const std::string code =
      fmt::format("PKRT_MATH({}{})({})", known->first, dtype == Dtype::Float32 ? "f" : "", listed(codes));
  return Value{Type::number(dtype), name == "rsqrt" ? "(1 / " + code + ")" : code};
}

std::optional<Value> Translator::atomic_function(const Node& call, const std::string& name) {
  if (!name.starts_with("atomic_")) return std::nullopt;
  const std::string prefix = name.starts_with("atomic_fetch_") ? "atomic_fetch_" : "atomic_";
  const auto known = kAtomicOperators.find(name.substr(prefix.size()));
  if (known == kAtomicOperators.end()) return std::nullopt;
  const size_t count = name == "atomic_increment" ? 2 : name == "atomic_compare_exchange" ? 4 : 3;
  const std::vector<Node>& given = operands(call, count, count);
  const Value view = expression(given[0]);
  if (!view.type.is(Type::Kind::View) || given[1].kind != "List") {
    refuse(call, "{} needs an array and a list of indices, as in (counts, [i], ...)", name);
  }
  std::vector<const Node*> indices;
  for (const Node& index : given[1]["elts"].items) indices.push_back(&index);
  const Value element = index_view(view, indices, given[0]);
  if (!element.type.is(Type::Kind::Number)) {
    refuse(call, "{} is {}, so {} needs as many indices", spelling(given[0]), describe(view.type), name);
  }
  if (element.type.read_only) refuse(call, "{} is a read-only array", spelling(given[0]));

  const Dtype dtype = element.type.dtype;
  if (is_complex(dtype)) refuse(call, "atomic updates of complex numbers are not supported");
  const Type type = Type::number(dtype);
  const Value one{Type::number(Dtype::Int32), "1"};
  const std::string operand = convert(count == 2 ? one : real(given[2]), dtype, call);
  if (count < 4) return atomic_update(element, known->second, {type, operand}, call);
  return Value{type, fmt::format("pkrt::atomic_swap_if<{}>({}, {}, {})", cpp_name(dtype), element.code,
                                 operand, convert(real(given[3]), dtype, call))};
}

Value Translator::atomic_update(const Value& element, const std::string& op, const Value& operand,
                                const Node& at) const {
  const Dtype dtype = element.type.dtype;
  if (is_complex(dtype)) refuse(at, "atomic updates of complex numbers are not supported");
  if ((op == "Add" || op == "Sub") && dtype != Dtype::Bool &&
      common(dtype, operand.type.dtype) == promoted(dtype)) {
    return {Type::number(dtype),
            fmt::format("pkrt::atomic_sum<{}>({}, {}({}))", cpp_name(dtype), element.code,
                        op == "Sub" ? "-" : "", convert(operand, dtype, at))};
  }
  const Value updated = binary(op, {element.type, "old"}, {operand.type, "operand"}, at);
  return {
      Type::number(dtype),
      fmt::format("pkrt::atomic_combine({}, {}, []({} old, {} operand) {{ return {}; }})", element.code,
                  operand.code, cpp_name(dtype), cpp_name(operand.type.dtype), convert(updated, dtype, at))};
}

}  // namespace pkdb::compiler
