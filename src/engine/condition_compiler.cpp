#include "engine/condition_compiler.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

#include "probe/bytecode.hpp"

namespace pkdb {
namespace {

using probe::Operation;

constexpr std::pair<std::string_view, Operation> kConditionOperations[] = {
    {"constant", Operation::kConstant},
    {"scalar", Operation::kScalar},
    {"extent", Operation::kExtent},
    {"size", Operation::kSize},
    {"rank", Operation::kRank},
    {"team", Operation::kTeam},
    {"element", Operation::kElement},
    {"if", Operation::kBranch},
    {"and", Operation::kAnd},
    {"or", Operation::kOr},
    {"in_table", Operation::kInTable},
    {"pick", Operation::kPick},
    {"in_range", Operation::kInRange},
    {"not", Operation::kNot},
    {"bool", Operation::kToBool},
    {"float", Operation::kToFloat},
    {"positive", Operation::kPositive},
    {"negate", Operation::kNegate},
    {"invert", Operation::kInvert},
    {"abs", Operation::kAbs},
    {"isnan", Operation::kIsNan},
    {"isinf", Operation::kIsInf},
    {"isfinite", Operation::kIsFinite},
    {"sqrt", Operation::kSqrt},
    {"exp", Operation::kExp},
    {"log", Operation::kLog},
    {"floor", Operation::kFloor},
    {"ceil", Operation::kCeil},
    {"trunc", Operation::kTruncate},
    {"round", Operation::kRound},
    {"<", Operation::kLess},
    {"<=", Operation::kLessEqual},
    {">", Operation::kGreater},
    {">=", Operation::kGreaterEqual},
    {"==", Operation::kEqual},
    {"!=", Operation::kNotEqual},
    {"same", Operation::kSame},
    {"min", Operation::kMin},
    {"max", Operation::kMax},
    {"+", Operation::kAdd},
    {"-", Operation::kSubtract},
    {"*", Operation::kMultiply},
    {"/", Operation::kDivide},
    {"//", Operation::kFloorDivide},
    {"%", Operation::kModulo},
    {"**", Operation::kPower},
    {"<<", Operation::kShiftLeft},
    {">>", Operation::kShiftRight},
    {"&", Operation::kBitAnd},
    {"|", Operation::kBitOr},
    {"^", Operation::kBitXor},
};

Operation condition_operation(std::string_view name) {
  for (const auto& [known, operation] : kConditionOperations) {
    if (known == name) return operation;
  }
  return Operation::kUnsure;
}

class ConditionEmitter {
 public:
  explicit ConditionEmitter(const std::vector<std::string>& names) : names_(names) {}

  // The node's code pushes one value onto a stack that holds `depth`.
  void emit(const Json& node, size_t depth) {
    const Operation operation = condition_operation(node.at("op").get_ref<const std::string&>());
    if (operation == Operation::kUnsure) return give_up(node.value("why", ""));
    if (depth >= probe::kConditionStack) return give_up("it is nested too deeply");
    if (operation == Operation::kConstant) return emit_constant(node);
    const Json& args = node.at("args");
    if (operation <= Operation::kElement) return emit_variable(operation, node, depth);
    if (operation == Operation::kBranch) return emit_choice(args, depth);
    if (operation <= Operation::kOr) return emit_short_circuit(operation, args, depth);
    if (operation >= Operation::kLess) {
      emit(args.at(0), depth);
      for (size_t i = 1; i < args.size(); ++i) {
        emit(args[i], depth + 1);
        append(operation);
      }
      return;
    }
    emit_all(args, depth);
    if (operation <= Operation::kPick) {
      append(operation, node.at("table").size());
      for (const Json& constant : node.at("table")) emit_constant(constant);
    } else {
      append(operation, node.value("numpy", false) ? probe::kNumpy : 0);
    }
  }

  void give_up(const std::string& why) {
    append(Operation::kUnsure);
    if (result_.obstacle.empty()) result_.obstacle = why;
  }

  CompiledCondition finish() && {
    if (result_.code.size() > kMaxConditionInstructions) {
      result_ = {};
      give_up("it is too long");
    }
    return std::move(result_);
  }

 private:
  size_t append(Operation operation, size_t count = 0, int64_t operand = 0, size_t name = 0) {
    result_.code.push_back({static_cast<uint16_t>(operation), static_cast<uint16_t>(name),
                            static_cast<uint32_t>(count), operand});
    return result_.code.size() - 1;
  }

  void land_here(size_t jump) {
    result_.code[jump].count = static_cast<uint32_t>(result_.code.size() - jump - 1);
  }

  void emit_all(const Json& args, size_t depth) {
    for (const Json& arg : args) emit(arg, depth++);
  }

  void emit_constant(const Json& node) {
    const auto& type = node.at("type").get_ref<const std::string&>();
    const uint32_t tag = type == "float"  ? probe::kFloatTag
                         : type == "bool" ? probe::kBoolTag
                                          : probe::kIntTag;
    append(Operation::kConstant, tag | (node.value("numpy", false) ? probe::kNumpy : 0),
           node.at("bits").get<int64_t>());
  }

  void emit_variable(Operation operation, const Json& node, size_t depth) {
    const auto& name = node.at("name").get_ref<const std::string&>();
    const auto found = std::find(names_.begin(), names_.end(), name);
    if (found == names_.end()) return give_up("the kernel does not hold " + name);
    emit_all(node.at("args"), depth);
    append(operation, node.at("args").size(), node.value("index", int64_t{0}), found - names_.begin());
  }

  void emit_choice(const Json& args, size_t depth) {
    emit(args.at(0), depth);
    const size_t to_second = append(Operation::kBranch);
    emit(args.at(1), depth);
    const size_t to_end = append(Operation::kJump);
    land_here(to_second);
    emit(args.at(2), depth);
    land_here(to_end);
  }

  void emit_short_circuit(Operation operation, const Json& args, size_t depth) {
    std::vector<size_t> to_end;
    emit(args.at(0), depth);
    for (size_t i = 1; i < args.size(); ++i) {
      to_end.push_back(append(operation));
      emit(args[i], depth);
    }
    for (const size_t jump : to_end) land_here(jump);
  }

  const std::vector<std::string>& names_;
  CompiledCondition result_;
};

}  // namespace

CompiledCondition compile_condition(const Json& tree, const std::vector<std::string>& names) {
  ConditionEmitter emitter(names);
  emitter.emit(tree, 0);
  return std::move(emitter).finish();
}

}  // namespace pkdb
