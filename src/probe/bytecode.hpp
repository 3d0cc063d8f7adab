// The instructions of a compiled condition: a stack machine whose jumps only go forward, so that it always
// ends.
#pragma once

#include "probe/layout.hpp"

namespace pkdb::probe {

constexpr uint32_t kConditionStack = 12;

// A number's Python type: one of the first three, with kNumpy if it is NumPy's type of that kind.
constexpr uint32_t kIntTag = 0;
constexpr uint32_t kBoolTag = 1;
constexpr uint32_t kFloatTag = 2;
constexpr uint32_t kNumpy = 4;

// Instruction::operation. Unless noted, an operation pops its operands and pushes its result.
enum class Operation : uint16_t {
  kUnsure,  // leave the whole condition to the evaluator

  kConstant,  // `count` is the tag and `operand` the bits
  kScalar,    // these five read the variable `name`
  kExtent,    // along axis `operand`; a negative one counts from the end
  kSize,
  kRank,
  kTeam,     // word `operand` of a team member
  kElement,  // of the array `name`; pops `count` indices

  kJump,    // skips `count` instructions
  kBranch,  // pops, and skips if that was false
  kAnd,     // skips if the top is false, else pops it
  kOr,      // skips if the top is true, else pops it

  // The next `count` instructions are constants, which these skip.
  kInTable,  // whether the top is among them
  kPick,     // the one that the top indexes
  kInRange,  // pops a value, then a start, stop and step

  // One operand. `count` is kNumpy for NumPy's function of that name.
  kNot,
  kToBool,
  kToFloat,
  kPositive,
  kNegate,
  kInvert,
  kAbs,
  kIsNan,
  kIsInf,
  kIsFinite,
  kSqrt,
  kExp,
  kLog,
  kFloor,
  kCeil,
  kTruncate,
  kRound,

  // Two operands.
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kEqual,
  kNotEqual,
  kSame,  // equality as a tuple or `in` tests it
  kMin,
  kMax,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kShiftLeft,
  kShiftRight,
  kBitAnd,
  kBitOr,
  kBitXor,
};

}  // namespace pkdb::probe
