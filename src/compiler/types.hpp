// The types of a kernel's values, and C++'s rules for mixing numbers, which PyKokkos kernels follow.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pkdb::compiler {

// In the order of C++'s conversion ranks.
enum class Dtype {
  Bool,
  Int8,
  Uint8,
  Int16,
  Uint16,
  Int32,
  Uint32,
  Int64,
  Uint64,
  Float32,
  Float64,
  Complex64,
  Complex128,
};

// From NumPy's name. Throws Error on any other.
Dtype dtype_named(std::string_view name);
std::string name_of(Dtype dtype);
std::string cpp_name(Dtype dtype);

inline bool is_integer(Dtype dtype) {
  return dtype <= Dtype::Uint64;
}
inline bool is_complex(Dtype dtype) {
  return dtype >= Dtype::Complex64;
}

// The type that arithmetic on one operand, or on two, is done in.
Dtype promoted(Dtype dtype);
Dtype common(Dtype left, Dtype right);

struct Type {
  enum class Kind { Nothing, Number, View, List, Team, Functor, Function, Record };

  Kind kind = Kind::Nothing;
  Dtype dtype = Dtype::Int32;
  int rank = 0;
  int unit_axis = -1;           // a view's dimension with a stride of one, if one is known
  bool read_only = false;       // of a view, and of its elements
  bool atomic = false;          // likewise: pk.Trait.Atomic
  std::vector<size_t> lengths;  // a list's
  std::string reducer;          // a record is the accumulator of this one, such as MaxLoc

  static Type number(Dtype dtype) { return {Kind::Number, dtype}; }
  bool is(Kind other) const { return kind == other; }
  bool operator==(const Type&) const = default;
};

// For messages: "a 2-dimensional array of float64".
std::string describe(const Type& type);

// The C++ declaration of `name`, which may start with &.
std::string declaration(const Type& type, const std::string& name);

}  // namespace pkdb::compiler
