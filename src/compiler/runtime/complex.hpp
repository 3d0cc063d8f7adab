// Complex numbers, laid out as NumPy's. The translator converts both operands to one type first.
#pragma once

#include "compiler/runtime/base.hpp"

namespace pkrt {

template <class T>
struct Complex {
  using value_type = T;

  T re;
  T im;

  Complex() = default;
  PKRT_ACCESSOR explicit Complex(T real_part, T imaginary_part = 0) : re(real_part), im(imaginary_part) {}
  template <class Other>
  PKRT_ACCESSOR explicit Complex(Complex<Other> other) : re(T(other.re)), im(T(other.im)) {}

  PKRT_ACCESSOR T real() const { return re; }
  PKRT_ACCESSOR T imag() const { return im; }
  PKRT_KERNEL_CODE T modulus() const { return T(PKRT_MATH(hypot)(double(re), double(im))); }

  PKRT_ACCESSOR Complex operator+() const { return *this; }
  PKRT_ACCESSOR Complex operator-() const { return Complex(-re, -im); }
  PKRT_ACCESSOR Complex operator+(Complex b) const { return Complex(re + b.re, im + b.im); }
  PKRT_ACCESSOR Complex operator-(Complex b) const { return Complex(re - b.re, im - b.im); }
  PKRT_ACCESSOR Complex operator*(Complex b) const {
    return Complex(re * b.re - im * b.im, re * b.im + im * b.re);
  }
  PKRT_ACCESSOR Complex operator/(Complex b) const {
    // Scaled first, so that the divisor's square neither overflows nor vanishes.
    const T scale = magnitude(b.re) + magnitude(b.im);
    if (scale == 0) return Complex(re / scale, im / scale);
    const Complex conjugate(b.re / scale, -b.im / scale);
    const Complex product = Complex(re / scale, im / scale) * conjugate;
    const T norm = conjugate.re * conjugate.re + conjugate.im * conjugate.im;
    return Complex(product.re / norm, product.im / norm);
  }
  PKRT_ACCESSOR bool operator==(Complex b) const { return re == b.re && im == b.im; }
  PKRT_ACCESSOR bool operator!=(Complex b) const { return !(*this == b); }
};

using complex64 = Complex<float>;
using complex128 = Complex<double>;

template <class T>
constexpr bool kComplex = kSame<T, complex64> || kSame<T, complex128>;

}  // namespace pkrt
