// Reads a launch's words (abi.hpp) as typed values.
#pragma once

#include "compiler/runtime/abi.hpp"
#include "compiler/runtime/complex.hpp"
#include "compiler/runtime/reducers.hpp"
#include "compiler/runtime/team.hpp"

namespace pkrt {

enum class Operation { For, Reduce, Scan };

template <class T>
T read_number(const Word* words) {
  if constexpr (kComplex<T>) {
    return T(complex128(same_bits<double>(words[0]), same_bits<double>(words[1])));
  } else if constexpr (kReal<T>) {
    return T(same_bits<double>(words[0]));
  } else {
    return T(words[0]);
  }
}

template <class T>
void write_number(T value, Word* words) {
  if constexpr (kComplex<T>) {
    words[0] = same_bits<Word>(double(value.re));
    words[1] = same_bits<Word>(double(value.im));
  } else if constexpr (kReal<T>) {
    words[0] = same_bits<Word>(double(value));
  } else {
    words[0] = Word(value);
  }
}

// Where a launch's result starts.
template <class Reducer>
typename Reducer::Value read_initial(const Call& call) {
  if constexpr (kAdds<Reducer>) {
    return read_number<typename Reducer::Value>(call.sum);
  } else {
    return Reducer::identity();
  }
}

template <class T>
void write_result(T value, Call& call) {
  write_number(value, call.sum);
}

template <class T>
void write_result(Located<T> value, Call& call) {
  write_number(value.val, call.sum);
  call.sum[1] = value.loc;
}

template <class T>
void write_result(Extremes<T> value, Call& call) {
  write_number(value.min_val, call.sum);
  write_number(value.max_val, call.sum + 1);
}

template <class T>
void write_result(LocatedExtremes<T> value, Call& call) {
  write_number(value.min_val, call.sum);
  call.sum[1] = value.min_loc;
  write_number(value.max_val, call.sum + 2);
  call.sum[3] = value.max_loc;
}

// Whether the integer keeps its value as a `To`.
template <class To, class From>
bool fits(From value) {
  return From(To(value)) == value && (To(value) < To(0)) == (value < From(0));
}

template <class T, int Rank, int Unit>
void read_view(View<T, Rank, Unit>& view, const Word* words) {
  view.start = reinterpret_cast<T*>(words[0]);
  for (int axis = 0; axis < Rank; ++axis) {
    view.extents[axis] = words[1 + axis];
    view.strides[axis] = words[1 + Rank + axis];
  }
}

template <int Rank>
Box<Rank> read_box(const Call& call) {
  Box<Rank> box;
  for (int axis = 0; axis < Rank; ++axis) box.spans[axis] = {call.policy[axis], call.policy[Rank + axis]};
  return box;
}

inline TeamShape read_team_shape(const Call& call) {
  const Word* words = call.policy;
  return {words[0], words[1], words[2], {words[3], words[4]}, {words[5], words[6]}};
}

}  // namespace pkrt
