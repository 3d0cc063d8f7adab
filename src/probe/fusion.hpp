// Arithmetic that rounds as another build of the same kernel does, whatever this build's compiler would do.
//
// That build has fused some multiplications into additions, perhaps across statements and calls. Here each
// such multiplication remembers its latest factors, and an addition that meets their product uses the factors
// instead. So nothing need follow a product through variables, and one that the user has changed is left be.
// python/pkdb/languages/pykokkos/stock/fusion.py finds the operations, and writes for them:
//   Operation::of(Operands{left, right})       left + right, and so on
//   target <<= by<Operation>(value);           target += value, and so on
// It is for the CPU only.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

namespace pkdb::fusion {

// Braces evaluate from left to right, as g++ does an operator's operands, and not a call's.
template <class Left, class Right>
struct Operands {
  Left left;
  Right right;
};
template <class Left, class Right>
Operands(Left, Right) -> Operands<Left, Right>;

struct Factors {
  double left, right, product;
  uint64_t time;  // 0 for none
};

constexpr uint64_t kRemembered = 16;  // An unrolled loop has several products of one multiplication alive.
struct Remembered {
  uint64_t count;
  Factors latest[kRemembered];
};
static thread_local uint64_t now;
template <int kSite>
static thread_local Remembered remembered;

template <class T>
inline T rounded(T value) {
  asm("" : "+g"(value));
  return value;
}

template <int kSite, bool kSquare = false>
struct Product {
  template <class Left, class Right>
  static auto of(Operands<Left, Right> both) {
    if constexpr (kSquare) {
      const auto power = pow(both.left, both.right);
      return both.right == decltype(both.right)(2) ? note(power, both.left, both.left) : power;
    } else {
      return note(both.left * both.right, both.left, both.right);
    }
  }
  template <class Target, class Value>
  static void update(Target&& target, Value value) {
    target *= value;
  }

 private:
  template <class T, class Left, class Right>
  static T note(T product, Left left, Right right) {
    if constexpr (std::is_floating_point_v<T>) {
      Remembered& mine = remembered<kSite>;
      mine.latest[mine.count++ % kRemembered] = {T(left), T(right), product, ++now};
    }
    return product;
  }
};

// Which operand is the product, if both might be.
enum Choice { kLeft, kRight, kNewer, kOlder };

// `kSites` are the multiplications that are fused into it.
template <int kSign, Choice kChoice, int... kSites>
struct Sum {
  template <class Left, class Right>
  static constexpr auto of(Operands<Left, Right> both) {
    if constexpr (std::is_floating_point_v<decltype(both.left + both.right)>) {
      using T = decltype(both.left + both.right);
      return add<T>(rounded<T>(both.left), rounded<T>(both.right));
    } else if constexpr (kSign > 0) {
      return both.left + both.right;
    } else {
      return both.left - both.right;
    }
  }
  template <class Target, class Value>
  static void update(Target&& target, Value value) {
    if constexpr (kSign > 0) {
      target += value;
    } else {
      target -= value;
    }
  }

 private:
  template <class T>
  static T add(T left, T right) {
    Factors first{};
    Factors second{};
    if constexpr (kChoice != kRight) (find(remembered<kSites>, left, first), ...);
    if constexpr (kChoice != kLeft) (find(remembered<kSites>, right, second), ...);
    const bool prefers_first = kChoice == kOlder ? first.time <= second.time : first.time > second.time;
    if (first.time != 0 && (second.time == 0 || prefers_first))
      return std::fma(T(first.left), T(first.right), kSign * right);
    if (second.time != 0) return std::fma(kSign * T(second.left), T(second.right), left);
    return kSign > 0 ? left + right : left - right;
  }

  // The product may have been negated on its way.
  template <class T>
  __attribute__((noinline)) static void find(const Remembered& site, T value, Factors& found) {
    for (uint64_t back = 1; back <= kRemembered; ++back) {
      const Factors& each = site.latest[(site.count - back) % kRemembered];
      if (each.time <= found.time) return;
      if (std::fabs(T(each.product)) != std::fabs(value)) continue;
      found = each;
      if (std::signbit(each.product) != std::signbit(value)) found.left = -each.left;
    }
  }
};

// Of a loop that sums products, g++ multiplies whole vectors, and fuses only in the rounds that are left
// over.
static thread_local int64_t range_start;
static thread_local int64_t range_end;

inline bool is_left_over(int64_t lanes, int64_t index, int64_t start = range_start, int64_t end = range_end) {
  return end - index <= (end - start) % lanes;
}

// This thread's part of a nested parallel loop.
template <class Range>
Range noted(Range range) {
  range_start = range.start;
  range_end = range.end;
  return range;
}

template <class Operation, class Value>
struct By {
  Value value;
};

template <class Operation, class Value>
By<Operation, Value> by(Value value) {
  return {value};
}

template <class Target, class Operation, class Value>
void operator<<=(Target&& target, By<Operation, Value> update) {
  if constexpr (std::is_floating_point_v<std::remove_reference_t<Target>>) {
    target = Operation::of(Operands{target, update.value});
  } else {
    Operation::update(target, update.value);
  }
}

}  // namespace pkdb::fusion
