// Tests a breakpoint's compiled condition inside the kernel.
//
// A condition is bytecode in the control block, so that setting one needs no rebuild and works in mid-launch.
// It means what `print` means. Whatever cannot be decided exactly is kUnsure: the kernel parks, and the
// engine asks the evaluator, which gives the truth or Python's error.
//
// A thread may be frozen in here while the engine replaces the code, so it may meet any mixture of two
// programs. Hence the code holds no addresses, each field is read once, and every use of one is checked. The
// caller then throws the verdict away, because the orders' version has changed.
#pragma once

#include "probe/arithmetic.hpp"
#include "probe/frame.hpp"

namespace pkdb::probe {

enum class Verdict : uint8_t { kFalse, kTrue, kUnsure };

namespace arithmetic {

template <class T>
PKDB_INLINE T load_as(const void* address) {
  return *static_cast<const volatile T*>(address);
}

PKDB_INLINE bool load(const void* address, Type type, Number& number) {
  switch (type) {
    case Type::kBool:
      return set_bool(number, load_as<uint8_t>(address) != 0, 0);
    case Type::kInt8:
      return set_integer(number, load_as<int8_t>(address), kIntTag);
    case Type::kInt16:
      return set_integer(number, load_as<int16_t>(address), kIntTag);
    case Type::kInt32:
      return set_integer(number, load_as<int32_t>(address), kIntTag);
    case Type::kUint8:
      return set_integer(number, load_as<uint8_t>(address), kIntTag);
    case Type::kUint16:
      return set_integer(number, load_as<uint16_t>(address), kIntTag);
    case Type::kUint32:
      return set_integer(number, load_as<uint32_t>(address), kIntTag);
    case Type::kInt64:
    case Type::kUint64:
      set_integer(number, load_as<int64_t>(address), kIntTag);
      return type == Type::kInt64 || number.integer >= 0;
    case Type::kFloat32:
      return set_float(number, load_as<float>(address), 0);
    case Type::kFloat64:
      return set_float(number, load_as<double>(address), 0);
    default:
      return false;
  }
}

PKDB_INLINE bool is_index(const Number& number) {
  return !is_float(number) && number.tag != (kBoolTag | kNumpy);
}

// As Python indexes a sequence.
PKDB_INLINE bool to_position(int64_t& index, int64_t length) {
  if (index < 0) index += length;
  return index >= 0 && index < length;
}

// The operations on a variable. `values` holds kElement's `count` indices, and takes the result.
PKDB_INLINE bool read_variable(Operation operation, const Slot& slot, uint32_t count, int64_t operand,
                               Number* values) {
  const Variable variable = slot.variable;
  const auto* const words = static_cast<const int64_t*>(slot.address);
  const void* address = slot.address;
  if (operation == Operation::kTeam) {
    return variable.kind == Kind::kTeam && operand >= 0 && operand < 4 &&
           set_integer(*values, words[operand], kIntTag);
  }
  if (operation == Operation::kScalar) {
    if (variable.kind != Kind::kScalar) return false;
  } else {
    if (variable.kind != Kind::kView && variable.kind != Kind::kList) return false;
    const int64_t* const extents = words + 1;
    if (operation == Operation::kRank) return set_integer(*values, variable.rank, kIntTag);
    if (operation == Operation::kExtent) {
      return to_position(operand, variable.rank) && set_integer(*values, extents[operand], kIntTag);
    }
    if (operation == Operation::kSize) {
      set_integer(*values, 1, kIntTag);
      for (uint32_t axis = 0; axis < variable.rank; ++axis) values->integer *= extents[axis];
      return true;
    }
    if (count != variable.rank || words[0] == 0) return false;
    int64_t offset = 0;
    for (uint32_t axis = 0; axis < count; ++axis) {
      if (!is_index(values[axis]) || !to_position(values[axis].integer, extents[axis])) return false;
      offset += values[axis].integer * extents[count + axis];
    }
    address = reinterpret_cast<const void*>(words[0] + offset * variable.element_bytes);
  }
  return load(address, variable.type, *values);
}

PKDB_INLINE Number constant_of(const volatile Instruction& instruction) {
  Number number;
  set_integer(number, instruction.operand, instruction.count);
  return number;
}

PKDB_INLINE bool look_up(Operation operation, const volatile Instruction* table, uint32_t count,
                         Number& key) {
  if (operation == Operation::kPick) {
    if (!is_index(key) || !to_position(key.integer, count)) return false;
    key = constant_of(table[key.integer]);
    return true;
  }
  for (uint32_t i = 0; i < count; ++i) {
    const Order found = order(key, constant_of(table[i]));
    if (found == kUndecided) return false;
    if (found == kTied) return set_bool(key, true, 0);
  }
  return set_bool(key, false, 0);
}

// `values` holds a value, then a range's start, stop and step.
PKDB_INLINE bool test_range(Number* values) {
  for (int i = 0; i < 4; ++i) {
    if (!is_index(values[i])) return false;
  }
  const int64_t x = values[0].integer;
  const int64_t start = values[1].integer;
  const int64_t stop = values[2].integer;
  const int64_t step = values[3].integer;
  const bool between = step > 0 ? start <= x && x < stop : stop < x && x <= start;
  const uint64_t ahead = static_cast<uint64_t>(x) - static_cast<uint64_t>(start);
  const auto stride = static_cast<uint64_t>(step);
  return step != 0 &&
         set_bool(*values, between && (step > 0 ? ahead : -ahead) % (step > 0 ? stride : -stride) == 0, 0);
}

}  // namespace arithmetic

PKDB_OUTLINE Verdict evaluate_condition(const volatile Instruction* code, uint32_t count,
                                        const FrameHead& frame) {
  Number stack[kConditionStack];
  uint32_t size = 0;
  bool holds = false;
  for (uint32_t next = 0; next < count;) {
    const volatile Instruction& instruction = code[next++];
    const auto operation = static_cast<Operation>(instruction.operation);
    const uint32_t amount = instruction.count;
    bool decided = false;
    if (operation == Operation::kConstant) {
      decided = size < kConditionStack && arithmetic::set_integer(stack[size++], instruction.operand, amount);
    } else if (operation >= Operation::kScalar && operation <= Operation::kElement) {
      const uint32_t indices = operation == Operation::kElement ? amount : 0;
      const Slot* const slot = find_variable(frame, instruction.name);
      if (slot == nullptr || indices > size || size - indices == kConditionStack) return Verdict::kUnsure;
      size -= indices;
      decided = arithmetic::read_variable(operation, *slot, indices, instruction.operand, &stack[size++]);
    } else if (operation >= Operation::kLess) {
      if (size < 2) return Verdict::kUnsure;
      --size;
      decided = arithmetic::apply_binary(operation, stack[size - 1], stack[size]);
    } else if (operation >= Operation::kNot) {
      decided = size != 0 && arithmetic::apply_unary(operation, stack[size - 1], amount & kNumpy);
    } else if (operation == Operation::kInRange) {
      if (size < 4) return Verdict::kUnsure;
      size -= 3;
      decided = arithmetic::test_range(&stack[size - 1]);
    } else if (operation != Operation::kUnsure && size != 0 && amount <= count - next) {
      bool skips = true;
      if (operation >= Operation::kInTable) {
        decided = arithmetic::look_up(operation, code + next, amount, stack[size - 1]);
      } else if (operation == Operation::kJump) {
        decided = true;
      } else {
        decided = arithmetic::truth(stack[size - 1], holds);
        skips = holds == (operation == Operation::kOr);
        if (!skips || operation == Operation::kBranch) --size;
      }
      if (skips) next += amount;
    }
    if (!decided) return Verdict::kUnsure;
  }
  if (size != 1 || !arithmetic::truth(stack[0], holds)) return Verdict::kUnsure;
  return holds ? Verdict::kTrue : Verdict::kFalse;
}

}  // namespace pkdb::probe
