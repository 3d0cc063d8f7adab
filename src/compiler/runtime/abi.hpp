// How a compiled kernel is called. Both sides include this file: the kernel, and the binding that launches
// it.
#pragma once

namespace pkrt {

using Word = long;
static_assert(sizeof(Word) == 8);

struct Call {
  // A range: the begins, then the ends. Teams: a TeamShape.
  const Word* policy;
  // An integer is one word, a real number the bits of a double, a complex number two of those. An array is
  // its address, then its extents, then its strides in elements.
  const Word* arguments;
  void* stream;
  // In: where a sum starts. Out: the result. Encoded as an argument is; a reducer's record, field by field.
  Word sum[4];
  // Set if the launch failed. Without a file, the place is the launch itself.
  const char* error;
  const char* file;
  int line;
};

struct TeamShape {
  Word league_size;
  Word team_size;      // -1: automatic
  Word vector_length;  // -1: automatic
  Word team_bytes[2];  // scratch memory, by level
  Word thread_bytes[2];
};

using Entry = void (*)(Call*);

}  // namespace pkrt
