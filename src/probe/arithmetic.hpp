// Python's arithmetic on 64-bit numbers, for compiled conditions.
//
// Each function either gives exactly what Python gives or returns false: for an int beyond 64 bits, for
// whatever Python would raise, and wherever NumPy's scalars have rules of their own.
//
// pow, exp and log differ in their last bits from one library to another, a GPU's among them. Their results
// carry a bound on their distance from Python's, which arithmetic passes on, and a comparison is decided only
// if the bound does not matter. So `x**2 + y**2 > r` runs in the kernel, and only a near tie asks the
// evaluator.
#pragma once

#include <math.h>  // NOLINT(modernize-deprecated-headers)

#include "probe/bytecode.hpp"
#include "probe/platform.hpp"

namespace pkdb::probe {

struct Number {
  union {
    int64_t integer;
    double real;
  };
  double error;  // 0, or else the number is a finite float that may be this far from Python's
  uint32_t tag;
};

namespace arithmetic {

constexpr int64_t kLowest = INT64_MIN;
constexpr int64_t kExactInDouble = int64_t{1} << 53;
constexpr double kSafeMagnitude = 9.2e18;  // just below 2**63
constexpr double kLibraryError = 1e-14;    // relative: 45 ulp or more, where libraries promise 4 at worst
constexpr double kSmallestBounded = 1e-250;

PKDB_INLINE bool is_float(const Number& number) {
  return (number.tag & kFloatTag) != 0;
}

PKDB_INLINE bool is_finite(double value) {
  return fabs(value) <= 1.7976931348623157e308;
}

PKDB_INLINE bool fits_double(int64_t value) {
  return value >= -kExactInDouble && value <= kExactInDouble;
}

PKDB_INLINE double to_double(const Number& number) {
  return is_float(number) ? number.real : static_cast<double>(number.integer);
}

PKDB_INLINE bool set_integer(Number& number, int64_t value, uint32_t tag) {
  number.integer = value;
  number.error = 0;
  number.tag = tag;
  return true;
}

PKDB_INLINE bool set_bool(Number& number, bool value, uint32_t numpy) {
  return set_integer(number, value ? 1 : 0, kBoolTag | numpy);
}

PKDB_INLINE bool set_float(Number& number, double value, uint32_t numpy) {
  number.real = value;
  number.error = 0;
  number.tag = kFloatTag | numpy;
  return true;
}

// `inherited` is how far the operands' errors can move the result.
PKDB_INLINE bool set_near(Number& number, double value, double inherited, uint32_t numpy) {
  set_float(number, value, numpy);
  number.error = 2 * inherited + fabs(value) * kLibraryError + kSmallestBounded;
  return is_finite(4 * (fabs(value) + number.error));
}

PKDB_INLINE bool truth(const Number& number, bool& result) {
  result = is_float(number) ? number.real != 0 : number.integer != 0;
  return number.error == 0 || fabs(number.real) > number.error;
}

enum Order : uint32_t { kUndecided = 0, kBelow = 1, kTied = 2, kAbove = 4, kUnordered = 8 };

PKDB_FUNCTION Order order(const Number& a, const Number& b) {
  int64_t i = a.integer;
  int64_t j = b.integer;
  if (is_float(a) || is_float(b)) {
    const double x = to_double(a);
    const double y = to_double(b);
    const double error = a.error + b.error;
    if (error != 0 && fabs(x - y) <= 2 * error) return kUndecided;
    if (x != y) return x < y ? kBelow : x > y ? kAbove : kUnordered;
    if ((is_float(a) || fits_double(i)) && (is_float(b) || fits_double(j))) return kTied;
    // An int that was rounded to the float's value. Python compares them exactly, and NumPy does not.
    if (((a.tag | b.tag) & kNumpy) != 0 || fabs(x) > kSafeMagnitude) return kUndecided;
    (is_float(a) ? i : j) = static_cast<int64_t>(x);
  }
  return i < j ? kBelow : i > j ? kAbove : kTied;
}

PKDB_INLINE bool compare(Operation operation, Number& a, const Number& b) {
  const Order found = order(a, b);
  uint32_t numpy = (a.tag | b.tag) & kNumpy;
  uint32_t wanted = kTied;
  if (found == kUndecided) return false;
  switch (operation) {
    case Operation::kMin:
    case Operation::kMax:
      if (found == (operation == Operation::kMin ? kAbove : kBelow)) a = b;
      return true;
    case Operation::kSame:
      // One NaN object is the same as itself.
      if (found == kUnordered && is_float(a) && is_float(b) && a.integer == b.integer) return false;
      numpy = 0;
      break;
    case Operation::kLess:
      wanted = kBelow;
      break;
    case Operation::kLessEqual:
      wanted = kBelow | kTied;
      break;
    case Operation::kGreater:
      wanted = kAbove;
      break;
    case Operation::kGreaterEqual:
      wanted = kAbove | kTied;
      break;
    case Operation::kNotEqual:
      wanted = kBelow | kAbove | kUnordered;
      break;
    default:
      break;
  }
  return set_bool(a, (found & wanted) != 0, numpy);
}

PKDB_INLINE bool multiply(int64_t& a, int64_t b) {
  if (fabs(static_cast<double>(a) * static_cast<double>(b)) > kSafeMagnitude) return false;
  a *= b;
  return true;
}

PKDB_INLINE bool combine_integers(Operation operation, int64_t& a, int64_t b) {
  switch (operation) {
    case Operation::kSubtract:
      if (b == kLowest) return false;
      b = -b;
      [[fallthrough]];
    case Operation::kAdd:
      if (b > 0 ? a > INT64_MAX - b : a < kLowest - b) return false;
      a += b;
      return true;
    case Operation::kShiftLeft:
      return b >= 0 && b < 63 && multiply(a, int64_t{1} << b);
    case Operation::kMultiply:
      return multiply(a, b);
    case Operation::kFloorDivide:
    case Operation::kModulo: {
      if (b == 0 || (a == kLowest && b == -1)) return false;
      const int64_t quotient = a / b;
      const int64_t rest = a - quotient * b;
      const bool rounded_up = rest != 0 && (rest < 0) != (b < 0);
      a = operation == Operation::kModulo ? rest + (rounded_up ? b : 0) : quotient - (rounded_up ? 1 : 0);
      return true;
    }
    case Operation::kPower: {
      if (b < 0) return false;
      int64_t square = a;
      for (a = 1; b != 0; b >>= 1) {
        if ((b & 1) != 0 && !multiply(a, square)) return false;
        if (b > 1 && !multiply(square, square)) return false;
      }
      return true;
    }
    case Operation::kShiftRight:
      if (b < 0) return false;
      a >>= b < 63 ? b : 63;
      return true;
    case Operation::kBitAnd:
      a &= b;
      return true;
    case Operation::kBitOr:
      a |= b;
      return true;
    case Operation::kBitXor:
      a ^= b;
      return true;
    default:
      return false;
  }
}

// The remainder takes the divisor's sign, and the quotient is the whole number that goes with it.
PKDB_INLINE double divide_floored(double x, double y, bool remainder) {
  const double rest = fmod(x, y);
  const bool rounded_up = rest != 0 && (rest < 0) != (y < 0);
  if (remainder) return rest == 0 ? copysign(0.0, y) : rounded_up ? rest + y : rest;
  const double quotient = (x - rest) / y - (rounded_up ? 1 : 0);
  if (quotient == 0) return copysign(0.0, x / y);
  const double whole = floor(quotient);
  return quotient - whole > 0.5 ? whole + 1 : whole;
}

PKDB_INLINE bool combine_floats(Operation operation, Number& a, const Number& b, uint32_t numpy) {
  const double x = to_double(a);
  const double y = to_double(b);
  const bool exact = a.error + b.error == 0;
  double result = 0;
  double inherited = a.error + b.error;
  switch (operation) {
    case Operation::kAdd:
      result = x + y;
      break;
    case Operation::kSubtract:
      result = x - y;
      break;
    case Operation::kMultiply:
      result = x * y;
      inherited = (fabs(x) + a.error) * b.error + fabs(y) * a.error;
      break;
    case Operation::kDivide:
      if (y == 0 || (b.error != 0 && fabs(y) <= 4 * b.error)) return false;
      result = x / y;
      if (!exact) inherited = (a.error + fabs(result) * b.error) / fabs(y);
      break;
    case Operation::kFloorDivide:
    case Operation::kModulo:
      if (y == 0 || !exact) return false;
      result = divide_floored(x, y, operation == Operation::kModulo);
      break;
    case Operation::kPower:
      // The square of 24 bits is exact in any library.
      if (exact && y == 2 && fabs(x) < 1e38 && static_cast<double>(static_cast<float>(x)) == x) {
        return set_float(a, x * x, numpy);
      }
      // Within these limits the result's relative error is at most |y| times the base's, and a little more.
      if (b.error != 0 || (!exact && (a.error > 1e-6 * fabs(x) || fabs(y) > 1e3))) return false;
      if (!is_finite(x) || !is_finite(y)) return false;
      result = pow(x, y);
      if (x == 0 || y == 0 || (exact && x == 1)) return is_finite(result) && set_float(a, result, numpy);
      return set_near(a, result, exact ? 0 : fabs(result * y) * (a.error / fabs(x)), numpy);
    default:
      return false;
  }
  return exact ? set_float(a, result, numpy) : set_near(a, result, inherited, numpy);
}

// Leaves the result in `a`.
PKDB_INLINE bool apply_binary(Operation operation, Number& a, const Number& b) {
  if (operation <= Operation::kMax) return compare(operation, a, b);
  const uint32_t numpy = (a.tag | b.tag) & kNumpy;
  const bool bitwise = operation >= Operation::kBitAnd;
  const uint32_t both_bool = a.tag & b.tag & kBoolTag;
  if (numpy != 0 && both_bool != 0 && !bitwise) return false;
  if (!is_float(a) && !is_float(b)) {
    const bool gives_float =
        operation == Operation::kDivide || (operation == Operation::kPower && b.integer < 0 && numpy == 0);
    if (!gives_float) {
      a.tag = numpy | (bitwise ? both_bool : kIntTag);
      return combine_integers(operation, a.integer, b.integer);
    }
    if (!fits_double(a.integer) || !fits_double(b.integer)) return false;
  }
  return combine_floats(operation, a, b, numpy);
}

PKDB_INLINE double round_to_whole(Operation operation, double x) {
  if (operation == Operation::kFloor) return floor(x);
  if (operation == Operation::kCeil) return ceil(x);
  return operation == Operation::kRound ? rint(x) : trunc(x);
}

// `called` is kNumpy if the function is NumPy's.
PKDB_INLINE bool apply_unary(Operation operation, Number& a, uint32_t called) {
  const uint32_t numpy = (a.tag & kNumpy) | called;
  const bool numpy_bool = numpy != 0 && (a.tag & kBoolTag) != 0;
  const double x = to_double(a);
  switch (operation) {
    case Operation::kNot:
    case Operation::kToBool: {
      bool holds = false;
      return truth(a, holds) && set_bool(a, holds == (operation == Operation::kToBool), 0);
    }
    case Operation::kToFloat:
      a.real = x;
      a.tag = kFloatTag;
      return true;
    case Operation::kInvert:
      if (numpy_bool) return set_bool(a, a.integer == 0, kNumpy);
      return !is_float(a) && set_integer(a, ~a.integer, numpy);
    case Operation::kPositive:
    case Operation::kNegate:
    case Operation::kAbs: {
      const bool flips = operation == Operation::kNegate || (operation == Operation::kAbs && a.integer < 0);
      if (is_float(a)) {
        a.integer ^= flips ? kLowest : 0;
        a.tag |= numpy;
        return true;
      }
      return !numpy_bool && a.integer != kLowest && set_integer(a, flips ? -a.integer : a.integer, numpy);
    }
    case Operation::kIsNan:
      return set_bool(a, !is_finite(x) && fabs(x) != HUGE_VAL, called);
    case Operation::kIsInf:
      return set_bool(a, fabs(x) == HUGE_VAL, called);
    case Operation::kIsFinite:
      return set_bool(a, is_finite(x), called);
    case Operation::kSqrt:
      if (numpy_bool) return false;
      if (a.error == 0) return (called != 0 || !(x < 0)) && set_float(a, sqrt(x), called);
      return x > a.error && set_near(a, sqrt(x), a.error / sqrt(x), called);
    case Operation::kExp:
      if (numpy_bool || a.error > 1e-6) return false;
      if (x == 0 && a.error == 0) return set_float(a, 1, called);
      return set_near(a, exp(x), exp(x) * a.error, called);
    case Operation::kLog:
      if (numpy_bool || !(x > 4 * a.error)) return false;
      if (x == 1 && a.error == 0) return set_float(a, 0, called);
      return set_near(a, log(x), a.error / x, called);
    default: {
      // What NumPy does when it rounds an int depends on its version.
      if (!is_float(a)) return numpy == 0 && set_integer(a, a.integer, kIntTag);
      const double whole = round_to_whole(operation, x - a.error);
      if (a.error != 0 && whole != round_to_whole(operation, x + a.error)) return false;
      if (called != 0) return set_float(a, whole, called);
      return fabs(whole) < kSafeMagnitude && set_integer(a, static_cast<int64_t>(whole), kIntTag);
    }
  }
}

}  // namespace arithmetic
}  // namespace pkdb::probe
