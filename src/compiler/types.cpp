#include "compiler/types.hpp"

#include <algorithm>
#include <array>

#include "support/error.hpp"

namespace pkdb::compiler {
namespace {

constexpr std::array<std::string_view, 13> kDtypeNames = {
    "bool",  "int8",   "uint8",   "int16",   "uint16",    "int32",     "uint32",
    "int64", "uint64", "float32", "float64", "complex64", "complex128"};

}  // namespace

Dtype dtype_named(std::string_view name) {
  const auto* found = std::find(kDtypeNames.begin(), kDtypeNames.end(), name);
  if (found == kDtypeNames.end()) fail("kernels have no type {}", name);
  return static_cast<Dtype>(found - kDtypeNames.begin());
}

std::string name_of(Dtype dtype) {
  return std::string(kDtypeNames.at(static_cast<size_t>(dtype)));
}

std::string cpp_name(Dtype dtype) {
  return dtype == Dtype::Bool ? "bool" : "pkrt::" + name_of(dtype);
}

Dtype promoted(Dtype dtype) {
  return std::max(dtype, Dtype::Int32);
}

Dtype common(Dtype left, Dtype right) {
  const Dtype wider = promoted(std::max(left, right));
  return wider == Dtype::Complex64 && std::min(left, right) == Dtype::Float64 ? Dtype::Complex128 : wider;
}

std::string describe(const Type& type) {
  switch (type.kind) {
    case Type::Kind::Nothing:
      return "None";
    case Type::Kind::Number:
      return (name_of(type.dtype)[0] == 'i' ? "an " : "a ") + name_of(type.dtype);
    case Type::Kind::View:
      return fmt::format("a {}-dimensional array of {}", type.rank, name_of(type.dtype));
    case Type::Kind::List:
      return "a list of " + name_of(type.dtype);
    case Type::Kind::Team:
      return "a team member";
    case Type::Kind::Functor:
      return "the functor";
    case Type::Kind::Function:
      return "a function";
    case Type::Kind::Record:
      return "an accumulator of pk." + type.reducer;
  }
  return {};
}

std::string declaration(const Type& type, const std::string& name) {
  switch (type.kind) {
    case Type::Kind::Number:
      return cpp_name(type.dtype) + " " + name;
    case Type::Kind::View:
      return fmt::format("pkrt::View<{}, {}, {}> {}", cpp_name(type.dtype), type.rank, type.unit_axis, name);
    case Type::Kind::List: {
      std::string text = cpp_name(type.dtype) + " " + (name.starts_with('&') ? "(" + name + ")" : name);
      for (const size_t length : type.lengths) text += fmt::format("[{}]", length);
      return text;
    }
    case Type::Kind::Team:
      return "pkrt::Team " + name;
    case Type::Kind::Functor:
      return "Fields " + name;
    case Type::Kind::Record:
      return fmt::format("pkrt::{}<{}>::Value {}", type.reducer, cpp_name(type.dtype), name);
    default:
      return "void " + name;
  }
}

}  // namespace pkdb::compiler
