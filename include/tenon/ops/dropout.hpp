#pragma once

#include "tenon/random.hpp"

namespace tenon {

/// Zeroes each element of x with `probability` and divides the others by 1 - probability.
///
/// It takes one draw, from which the mask follows whatever the backend, layout and thread count.
TENON_API NDArray dropout(const NDArray& x, double probability, Generator& generator,
                          const Output& out = {});

/// The gradient of x from dy, that of the result, given the generator as it was before `dropout`.
TENON_API NDArray dropout_backward(const NDArray& dy, double probability, Generator generator,
                                   const Output& out = {});

}  // namespace tenon
