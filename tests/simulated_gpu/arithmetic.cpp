// The instructions that only compute. Approximate ones are exact here, and rounding is to the nearest.
#include <algorithm>

#include "numbers.hpp"

namespace {

using Integer = __int128;
using OnReals = double (*)(double, double, double, const Instruction&);
using OnIntegers = Integer (*)(Integer, Integer, Integer, const Instruction&);

Integer integer(const Lane& lane, const Instruction& i, size_t index, const Type& type) {
  if (index >= i.operands.size()) return 0;
  const uint64_t bits = fitted(lane.get(i[index]), type);
  return type.kind == 's' ? Integer{static_cast<int64_t>(bits)} : Integer{bits};
}

void compute(Lane& lane, const Instruction& i, OnIntegers on_integers, OnReals on_reals) {
  const Type& type = i.type();
  if (!is_float(type) || on_reals == nullptr) {
    const Type result{type.kind, i.has("wide"_m) ? 2 * type.bits : type.bits};
    const Integer value =
        on_integers(integer(lane, i, 1, type), integer(lane, i, 2, type), integer(lane, i, 3, result), i);
    return lane.set(i[0], fitted(static_cast<uint64_t>(value), result));
  }
  uint64_t result = 0;
  for (int shift = 0; shift < type.count * type.bits; shift += type.bits) {
    const auto real = [&](size_t at) {
      return at < i.operands.size() ? to_real(lane.get(i[at]) >> shift, type) : 0;
    };
    result |= from_real(on_reals(real(1), real(2), real(3), i), type) << shift;
  }
  lane.set(i[0], result);
}

Integer product(Integer a, Integer b, const Instruction& i) {
  const auto whole = static_cast<Integer>(static_cast<unsigned __int128>(a) * b);
  return i.has("hi"_m) ? whole >> i.type().bits : whole;
}

double fused(double a, double b, double c, const Instruction& i) {
  if (i.type().bits != 32) return std::fma(a, b, c);
  return std::fmaf(static_cast<float>(a), static_cast<float>(b), static_cast<float>(c));
}

bool compare(const Lane& lane, const Instruction& i) {
  const Type& type = i.type();
  bool less, equal, unordered = false;
  if (is_float(type)) {
    const double a = to_real(lane.get(i[1]), type), b = to_real(lane.get(i[2]), type);
    less = a < b, equal = a == b, unordered = std::isunordered(a, b);
  } else {
    const Integer a = integer(lane, i, 1, type), b = integer(lane, i, 2, type);
    less = a < b, equal = a == b;
  }
  const bool greater = !less && !equal && !unordered;
  switch (i.modifiers[0]) {
    case "eq"_m:
      return equal;
    case "ne"_m:
      return less || greater;
    case "lt"_m:
    case "lo"_m:
      return less;
    case "le"_m:
    case "ls"_m:
      return less || equal;
    case "gt"_m:
    case "hi"_m:
      return greater;
    case "ge"_m:
    case "hs"_m:
      return greater || equal;
    case "equ"_m:
      return equal || unordered;
    case "neu"_m:
      return !equal;
    case "ltu"_m:
      return less || unordered;
    case "leu"_m:
      return !greater;
    case "gtu"_m:
      return greater || unordered;
    case "geu"_m:
      return !less;
    case "nan"_m:
      return unordered;
    case "num"_m:
      return !unordered;
    default:
      give_up(i.text + " is not simulated");
  }
}

void set_predicate(Lane& lane, const Instruction& i) {
  const bool holds = compare(lane, i);
  const bool other = i.operands.size() > 3 && lane.get(i[3]) != 0;
  lane.set(i[0], i.operands.size() == 3 ? holds
                 : i.has("and"_m)       ? holds && other
                 : i.has("or"_m)        ? holds || other
                                        : holds != other);
}

uint64_t converted(uint64_t bits, const Instruction& i) {
  const Type &to = i.types[0], &from = i.types[1];
  bits = fitted(bits, from);
  if (!is_float(from) && !is_float(to)) return fitted(bits, to);
  double value = is_float(from)     ? to_real(bits, from)
                 : from.kind == 's' ? static_cast<double>(static_cast<int64_t>(bits))
                                    : static_cast<double>(bits);
  if (i.has("rzi"_m)) value = std::trunc(value);
  if (i.has("rmi"_m)) value = std::floor(value);
  if (i.has("rpi"_m)) value = std::ceil(value);
  if (i.has("rni"_m)) value = std::nearbyint(value);
  if (is_float(to)) return from_real(i.has("sat"_m) ? std::clamp(value, 0.0, 1.0) : value, to);
  const Integer end = Integer{1} << (to.bits - (to.kind == 's' ? 1 : 0));
  const auto whole = static_cast<Integer>(std::isnan(value) ? 0 : std::clamp(value, -1e30, 1e30));
  return static_cast<uint64_t>(std::clamp<Integer>(whole, to.kind == 's' ? -end : 0, end - 1));
}

void convert(Lane& lane, const Instruction& i) {
  if (i.types.size() != 2) give_up(i.text + " is not simulated");
  const uint64_t first = converted(lane.get(i[1]), i);
  lane.set(i[0], i.operands.size() == 3 ? first << 16 | converted(lane.get(i[2]), i) : first);
}

void move(Lane& lane, const Instruction& i) {
  const size_t parts = std::max<size_t>({i[0].items.size(), i[1].items.size(), 1});
  const Type part{'b', i.type().bits * i.type().count / static_cast<int>(parts)};
  uint64_t bits = i[1].items.empty() ? fitted(lane.get(i[1]) + i[1].offset, i.type()) : 0;
  for (size_t at = 0; at < i[1].items.size(); ++at)
    bits |= fitted(lane.get(i[1].items[at]), part) << at * part.bits;
  for (size_t at = 0; at < i[0].items.size(); ++at)
    lane.set(i[0].items[at], fitted(bits >> at * part.bits, part));
  lane.set(i[0], bits);
}

uint64_t low_bits(uint64_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

void permute(Lane& lane, const Instruction& i) {
  const uint64_t bytes = lane.get(i[2]) << 32 | static_cast<uint32_t>(lane.get(i[1]));
  uint64_t result = 0;
  for (int at = 0; at < 4; ++at) {
    const uint64_t choice = lane.get(i[3]) >> 4 * at, byte = bytes >> 8 * (choice & 7) & 0xFF;
    result |= ((choice & 8) != 0 ? (byte >> 7) * 0xFF : byte) << 8 * at;
  }
  lane.set(i[0], result);
}

// A shift's amount is 32 bits wide, whatever the type.
void shift(Lane& lane, const Instruction& i) {
  const Integer value = integer(lane, i, 1, i.type());
  const uint32_t by = std::min(static_cast<uint32_t>(lane.get(i[2])), 64U);
  lane.set(i[0], fitted(static_cast<uint64_t>(i.text[2] == 'l' ? value << by : value >> by), i.type()));
}

}  // namespace

#define INTEGERS(result) \
  [](Integer a, Integer b, Integer c, const Instruction& i) -> Integer { return result; }
#define REALS(result) [](double a, double b, double c, const Instruction& i) -> double { return result; }
#define COMPUTE(integers, reals) [](Lane& lane, const Instruction& i) { compute(lane, i, integers, reals); }
#define BOTH(result) COMPUTE(INTEGERS(result), REALS(result))
#define BITS(result) COMPUTE(INTEGERS(result), nullptr)
#define REAL(result) COMPUTE(nullptr, REALS(result))

Table arithmetic_opcodes() {
  return {
      {"add", BOTH(a + b)},
      {"sub", BOTH(a - b)},
      {"neg", BOTH(-a)},
      {"mul", COMPUTE(INTEGERS(product(a, b, i)), REALS(a * b))},
      {"mad", COMPUTE(INTEGERS(product(a, b, i) + c), fused)},
      {"fma", COMPUTE(nullptr, fused)},
      {"div", COMPUTE(INTEGERS(b != 0 ? a / b : -1), REALS(a / b))},
      {"rem", BITS(b != 0 ? a % b : -1)},
      {"abs", COMPUTE(INTEGERS(a < 0 ? -a : a), REALS(std::fabs(a)))},
      {"min", COMPUTE(INTEGERS(a < b ? a : b),
                      REALS(i.has("NaN"_m) && std::isunordered(a, b) ? NAN : std::fmin(a, b)))},
      {"max", COMPUTE(INTEGERS(a > b ? a : b),
                      REALS(i.has("NaN"_m) && std::isunordered(a, b) ? NAN : std::fmax(a, b)))},
      {"and", BITS(a & b)},
      {"or", BITS(a | b)},
      {"xor", BITS(a ^ b)},
      {"not", BITS(~a)},
      {"popc", BITS(std::popcount(static_cast<uint64_t>(a)))},
      {"clz", BITS(std::countl_zero(static_cast<uint64_t>(a)) - (64 - i.type().bits))},
      {"sqrt", REAL(std::sqrt(a))},
      {"rsqrt", REAL(1 / std::sqrt(a))},
      {"rcp", REAL(1 / a)},
      {"ex2", REAL(std::exp2(a))},
      {"lg2", REAL(std::log2(a))},
      {"sin", REAL(std::sin(a))},
      {"cos", REAL(std::cos(a))},
      {"tanh", REAL(std::tanh(a))},
      {"copysign", REAL(std::copysign(b, a))},
      {"shl", shift},
      {"shr", shift},
      {"prmt", permute},
      {"setp", set_predicate},
      {"cvt", convert},
      {"mov", move},
      {"selp",
       [](Lane& lane, const Instruction& i) { lane.set(i[0], lane.get(i[lane.get(i[3]) != 0 ? 1 : 2])); }},
      {"bfe",
       [](Lane& lane, const Instruction& i) {
         const Type field{i.type().kind, static_cast<int>(lane.get(i[3]) & 0xFF)};
         const auto bits = static_cast<uint64_t>(integer(lane, i, 1, i.type()) >> (lane.get(i[2]) & 0x7F));
         lane.set(i[0], field.bits != 0 ? fitted(bits, field) : 0);
       }},
      {"bfi",
       [](Lane& lane, const Instruction& i) {
         const uint64_t at = lane.get(i[3]) & 63, field = low_bits(lane.get(i[4]) & 0xFF) << at;
         lane.set(i[0], (lane.get(i[2]) & ~field) | (lane.get(i[1]) << at & field));
       }},
      {"shf",
       [](Lane& lane, const Instruction& i) {
         const uint64_t both = lane.get(i[2]) << 32 | static_cast<uint32_t>(lane.get(i[1]));
         const auto by = static_cast<uint32_t>(lane.get(i[3]));
         const uint32_t amount = i.has("wrap"_m) ? by & 31 : std::min(by, 32U);
         lane.set(i[0], static_cast<uint32_t>(i.has("l"_m) ? both << amount >> 32 : both >> amount));
       }},
  };
}
