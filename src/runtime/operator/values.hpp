#pragma once

#include <span>

#include "core/elements.hpp"
#include "tenon/dims.hpp"

namespace tenon {

/// An array as a reference kernel sees it: row-major, and widened to double if its dtype is
/// floating, else to int64_t, which has the bits of a u64. Outputs start as zeros and are cast to
/// their dtype afterwards.
struct Values {
  /// False for an optional input that was left out.
  explicit operator bool() const { return present; }
  bool is_real() const { return is_floating(dtype); }
  size_t rank() const { return shape.size(); }

  /// The elements, where T is double if `is_real`, else int64_t.
  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
  /// An element of a floating array.
  double& operator[](int64_t position) const { return as<double>()[position]; }
  /// An element of an integer or bool array.
  int64_t& integer(int64_t position) const { return as<int64_t>()[position]; }
  /// The same as a number, also for u64.
  AnyInteger whole(int64_t position) const {
    return dtype == DType::u64 ? AnyInteger{as<uint64_t>()[position]} : integer(position);
  }
  /// An element of any array.
  double number(int64_t position) const {
    return is_real() ? (*this)[position] : static_cast<double>(whole(position));
  }
  /// Copies an element exactly from an array of the same dtype.
  void copy(int64_t position, const Values& from, int64_t from_position) const {
    if (is_real())
      (*this)[position] = from[from_position];
    else
      integer(position) = from.integer(from_position);
  }

  Shape shape;
  int64_t size = 0;
  DType dtype = DType::f32;
  bool present = false;
  void* data = nullptr;
};

using Inputs = std::span<const Values>;
using Outputs = std::span<const Values>;

/// Whether an element comes before another of its dtype, where NaN comes last.
inline bool sorts_before(const Values& x, int64_t a, const Values& y, int64_t b) {
  if (!x.is_real()) return x.whole(a) < y.whole(b);
  return x[a] < y[b] || (x[a] == x[a] && y[b] != y[b]);
}

/// Calls `visit.operator()<T>()` with the type in which `values` are held.
template <class Visit>
void with_wide_type(const Values& values, const Visit& visit) {
  if (values.is_real())
    visit.template operator()<double>();
  else if (values.dtype == DType::u64)
    visit.template operator()<uint64_t>();
  else
    visit.template operator()<int64_t>();
}

/// How far a kernel may stray from the reference: by one rounding of the result, and by some
/// roundings of working precision, more with more `terms`, of numbers as large as the result or as
/// `magnitude`. With more than one term, the largest element of the output counts for all.
struct Rounding {
  double terms = 1;      ///< Summed for each result.
  double magnitude = 0;  ///< Of intermediate values, which matters where they cancel.
  double slack = 0;      ///< An absolute allowance, such as 1 where a tie may round either way.

  /// For sums of `terms` elements of `a`.
  static Rounding of_sum(double terms, const Values& a);
  /// For sums of `terms` products of elements of `a` and `b`.
  static Rounding of_products(double terms, const Values& a, const Values& b);
};

/// The root mean square, and the largest magnitude, of the finite elements; 0 if there is none.
double typical_magnitude(const Values& values);
double largest_magnitude(const Values& values);

}  // namespace tenon
