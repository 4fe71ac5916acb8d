#pragma once

#include "tenon/ndarray.hpp"

namespace tenon {

struct DftOptions {
  int64_t axis = -2;  ///< Any but the last.
  /// The length n of the signal, to which x is cut or padded with zeros. With 0 it follows from x.
  int64_t length = 0;
  bool inverse = false;  ///< The inverse divides by n.
  /// The signal is real, and the spectrum has only its first n / 2 + 1 frequencies.
  bool onesided = false;
};

/// The discrete Fourier transform of a floating x along an axis, in n log n steps for any length.
///
/// The last axis of x holds a real number, or a real and an imaginary part. That of the result
/// holds both parts, except after a one-sided inverse.
TENON_API NDArray dft(const NDArray& x, const DftOptions& options = {}, const Output& out = {});

}  // namespace tenon
