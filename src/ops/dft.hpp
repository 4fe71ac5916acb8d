#pragma once

#include <complex>

#include "core/shapes.hpp"
#include "runtime/operator/op.hpp"
#include "tenon/ops/dft.hpp"

namespace tenon {

/// The sizes of a transform. Its arrays are [outer, values, inner, parts].
struct DftGeometry {
  DftGeometry(const Shape& x, const DftOptions& options);

  size_t axis;
  int64_t outer;
  int64_t inner;
  int64_t length;
  int64_t given;    ///< The values along the axis of x.
  int64_t used;     ///< Those of them that count.
  int64_t results;  ///< The values along the axis of y.
  int64_t given_parts;
  int64_t result_parts;
  /// Whether x is half of a spectrum, whose other half is its mirror image.
  bool is_mirrored;
};

/// exp(-2 pi i k / n) for k from 0 to n, exact at the quarter turns.
std::complex<double> root_of_unity(int64_t k, int64_t n);

struct Dft {
  static constexpr OpNames names{"dft", "x", "y", "axis length inverse onesided"};
  static constexpr OpTraits traits{.layouts = OpTraits::Layouts::its_own};
  DftOptions options;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
  double flops(DescSpan in, DescSpan out) const;
};

}  // namespace tenon
