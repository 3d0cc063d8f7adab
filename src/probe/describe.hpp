// Works out from a C++ variable's type what Python value it stands for. Views and team members are known by
// their public methods, so Kokkos' types and the embedded runtime's need no code of their own.
#pragma once

#include "probe/frame.hpp"

namespace pkdb::probe {

// Through a class, because older compilers take two uses of a plain alias for the same specialisation.
template <class...>
struct Void {
  using Type = void;
};
template <class... T>
using Valid = typename Void<T...>::Type;
template <class T>
T& some();

template <class T, class = void>
struct Element {
  static constexpr Type kType = Type::kOpaque;
  static constexpr bool kWritable = false;
};

template <Type type>
struct KnownElement {
  static constexpr Type kType = type;
  static constexpr bool kWritable = true;
};

template <class T>
using IntegerElement = KnownElement<static_cast<Type>(
    static_cast<int>(T(-1) < T(1) ? Type::kInt8 : Type::kUint8) + (sizeof(T) == 8 ? 3 : sizeof(T) / 2))>;

// clang-format off
template <> struct Element<bool> : KnownElement<Type::kBool> {};
template <> struct Element<float> : KnownElement<Type::kFloat32> {};
template <> struct Element<double> : KnownElement<Type::kFloat64> {};
template <> struct Element<char> : IntegerElement<char> {};
template <> struct Element<signed char> : IntegerElement<signed char> {};
template <> struct Element<unsigned char> : IntegerElement<unsigned char> {};
template <> struct Element<short> : IntegerElement<short> {};
template <> struct Element<unsigned short> : IntegerElement<unsigned short> {};
template <> struct Element<int> : IntegerElement<int> {};
template <> struct Element<unsigned> : IntegerElement<unsigned> {};
template <> struct Element<long> : IntegerElement<long> {};
template <> struct Element<unsigned long> : IntegerElement<unsigned long> {};
template <> struct Element<long long> : IntegerElement<long long> {};
template <> struct Element<unsigned long long> : IntegerElement<unsigned long long> {};
// clang-format on

template <template <class> class Complex, class Part>
struct Element<Complex<Part>, Valid<decltype(some<Complex<Part>>().imag())>>
    : KnownElement<sizeof(Part) == 4 ? Type::kComplex64 : Type::kComplex128> {};

template <class T>
struct Element<const T> {
  static constexpr Type kType = Element<T>::kType;
  static constexpr bool kWritable = false;
};

template <class T>
PKDB_INLINE constexpr Variable variable_of(Kind kind, int rank) {
  const bool known = Element<T>::kType != Type::kOpaque;
  return {0,
          known ? kind : Kind::kOpaque,
          Element<T>::kType,
          static_cast<uint8_t>(rank),
          Element<T>::kWritable,
          static_cast<uint8_t>(sizeof(T)),
          false};
}

template <class T, class = void>
struct Description {
  PKDB_INLINE explicit Description(T& value) : address(const_cast<void*>(static_cast<const void*>(&value))) {}
  PKDB_INLINE Slot slot() { return {address, variable_of<T>(Kind::kScalar, 0)}; }

  void* address;
};

template <class T>
struct Description<T, Valid<decltype(some<T>().data()), decltype(some<T>().stride(0))>> {
  static constexpr int kRank = static_cast<int>(T::rank);

  PKDB_INLINE explicit Description(T& view) {
    words[0] = reinterpret_cast<int64_t>(view.data());
    for (int axis = 0; axis < kRank; ++axis) {
      words[1 + axis] = static_cast<int64_t>(view.extent(axis));
      words[1 + kRank + axis] = static_cast<int64_t>(view.stride(axis));
    }
  }
  PKDB_INLINE Slot slot() { return {words, variable_of<typename T::value_type>(Kind::kView, kRank)}; }

  int64_t words[1 + 2 * kRank];
};

template <class T>
struct Description<T, Valid<decltype(some<T>().league_rank())>> {
  PKDB_INLINE explicit Description(T& team)
      : words{team.league_rank(), team.league_size(), team.team_rank(), team.team_size()} {}
  PKDB_INLINE Slot slot() { return {words, variable_of<const int64_t>(Kind::kTeam, 0)}; }

  int64_t words[4];
};

template <class T>
struct ListShape {
  using Item = T;
  static constexpr int kRank = 0;
  PKDB_INLINE static void fill(int64_t* /*extents*/, int64_t* /*strides*/) {}
};

template <class T, decltype(sizeof(0)) N>
struct ListShape<T[N]> {
  using Item = typename ListShape<T>::Item;
  static constexpr int kRank = ListShape<T>::kRank + 1;
  PKDB_INLINE static void fill(int64_t* extents, int64_t* strides) {
    constexpr int64_t kItemBytes = sizeof(Item);
    *extents = N;
    *strides = static_cast<int64_t>(sizeof(T)) / kItemBytes;
    ListShape<T>::fill(extents + 1, strides + 1);
  }
};

template <class T, decltype(sizeof(0)) N>
struct Description<T[N]> {
  using Shape = ListShape<T[N]>;

  PKDB_INLINE explicit Description(T (&list)[N]) {
    words[0] = reinterpret_cast<int64_t>(&list);
    Shape::fill(words + 1, words + 1 + Shape::kRank);
  }
  PKDB_INLINE Slot slot() { return {words, variable_of<typename Shape::Item>(Kind::kList, Shape::kRank)}; }

  int64_t words[1 + 2 * Shape::kRank];
};

template <class T>
PKDB_INLINE Description<T> describe(T& value) {
  return Description<T>(value);
}

}  // namespace pkdb::probe
