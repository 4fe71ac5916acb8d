#pragma once

#include <functional>
#include <initializer_list>

#include "tenon/named_arrays.hpp"

namespace tenon {

struct GradOptions {
  /// The gradient that arrives at the output, with its shape and dtype. A single element needs
  /// none.
  NDArray output_gradient = {};
  /// Keeps the saved arrays, so that `grad` can walk the same calls again.
  bool keep_graph = false;
  /// One array per input, to which its gradient is added in place of being returned afresh.
  Arrays accumulate_into = {};
  /// Is given each input's position and the array that `grad` will return for it, as soon as that
  /// is finished and while the walk goes on. The order is the same for the same calls.
  std::function<void(size_t input, const NDArray& gradient)> on_gradient = {};
};

/// The gradient of `output` with respect to each of `inputs`: row-major, of that input's shape.
///
/// An input that requires gradients but did not contribute gets zeros. One that reaches the output
/// through a model from `load_onnx` is an error, since no gradient flows there.
///
/// Inside a compiled function, the inputs may be captured arrays that require gradients, or any
/// floating arrays that are traced.
TENON_API Arrays grad(const NDArray& output, const Arrays& inputs, const GradOptions& options = {});

/// As above, with each gradient under the name of its input.
TENON_API NamedArrays grad(const NDArray& output, const NamedArrays& inputs,
                           const GradOptions& options = {});

/// Makes a braced list, even an empty one, stand for Arrays.
inline Arrays grad(const NDArray& output, std::initializer_list<NDArray> inputs,
                   const GradOptions& options = {}) {
  return grad(output, Arrays(inputs), options);
}

/// Keeps this thread's calls from being recorded for `grad`, for as long as it lives.
class TENON_API NoGrad {
 public:
  [[nodiscard]] NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;
  ~NoGrad();

 private:
  bool was_recording_;
};

}  // namespace tenon
