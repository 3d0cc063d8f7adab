// Floats as NumPy writes them in an array, with their shortest digits, lined up at the point.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>
#include <vector>

namespace pkdb::python {
namespace nb = nanobind;
namespace {

// Without its sign.
struct Decimal {
  std::string digits;
  int exponent = 0;  // of the first digit
};

// With no precision, the fewest digits that mean this number.
Decimal decimal_of(auto number, auto... precision) {
  std::array<char, 32> text{};
  char* const end =
      std::to_chars(text.begin(), text.end(), std::abs(number), std::chars_format::scientific, precision...)
          .ptr;
  char* const mark = std::find(text.begin(), end, 'e');
  Decimal decimal{{text.begin(), std::remove(text.begin(), mark, '.')}};
  std::from_chars(mark + (mark[1] == '+' ? 2 : 1), end, decimal.exponent);
  return decimal;
}

template <class T>
using Floats = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

// Words of one width, each followed by ", ". `brief` gives the shortest digits, and `exact` any more.
template <class T>
std::string float_columns(Floats<T> brief, Floats<T> exact, bool scientific) {
  std::vector<Decimal> decimals(brief.size());
  int left = 0;
  int right = 0;
  int exponent_digits = 2;
  const auto point_of = [&](const Decimal& each) { return scientific ? 1 : each.exponent + 1; };
  for (size_t i = 0; i < decimals.size(); ++i) {
    if (!std::isfinite(brief(i))) continue;
    const Decimal& each = decimals[i] = decimal_of(brief(i));
    left = std::max(left, std::max(point_of(each), 1) + int{std::signbit(brief(i))});
    right = std::max(right, static_cast<int>(each.digits.size()) - point_of(each));
    if (std::abs(each.exponent) >= 100) exponent_digits = 3;
  }
  const int tail = 1 + right + (scientific ? 2 + exponent_digits : 0);
  const auto name_of = [](T number) { return std::isnan(number) ? "nan" : number < 0 ? "-inf" : "inf"; };
  for (size_t i = 0; i < decimals.size(); ++i) {
    if (!std::isfinite(brief(i))) left = std::max(left, (brief(i) < 0 ? 4 : 3) - tail);
  }

  const size_t width = left + tail;
  std::string text(decimals.size() * (width + 2), ' ');
  for (size_t i = 0; i < decimals.size(); ++i) {
    char* const point = &text[i * (width + 2) + left];
    point[tail] = ',';
    if (!std::isfinite(brief(i))) {
      const std::string_view name = name_of(brief(i));
      name.copy(point + tail - name.size(), name.size());
      continue;
    }
    Decimal& each = decimals[i];
    if (scientific && static_cast<int>(each.digits.size()) <= right) each = decimal_of(exact(i), right);
    const int before = point_of(each);
    const int count = static_cast<int>(each.digits.size());
    const auto digit = [&](int at) { return at >= 0 && at < count ? each.digits[at] : '0'; };
    const int whole = std::max(before, 1);
    if (std::signbit(brief(i))) point[-whole - 1] = '-';
    for (int place = 1; place <= whole; ++place) point[-place] = digit(before - place);
    *point = '.';
    for (int at = before; at < count; ++at) point[1 + at - before] = digit(at);
    if (!scientific) continue;
    point[right + 1] = 'e';
    point[right + 2] = each.exponent < 0 ? '-' : '+';
    for (int place = 1, rest = std::abs(each.exponent); place <= exponent_digits; ++place, rest /= 10)
      point[tail - place] = static_cast<char>('0' + rest % 10);
  }
  return text;
}

}  // namespace

void bind_float_columns(nb::module_& module) {
  module.def("float_columns", &float_columns<float>);
  module.def("float_columns", &float_columns<double>);
}

}  // namespace pkdb::python
