// How far apart two floats may be before `compare` counts them as different. Any one bound is enough.
#pragma once

#include <string>

namespace pkdb {

struct Tolerance {
  double absolute = 0;
  double relative = 0;
  double ulp = 0;

  // "off", a number, or any of "abs A", "rel R" and "ulp N". Throws Error on anything else.
  static Tolerance parse(const std::string& text);
  std::string describe() const;
};

}  // namespace pkdb
