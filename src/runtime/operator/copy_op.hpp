#pragma once

#include "runtime/operator/op.hpp"

namespace tenon {

/// Copies x into another dtype and layout. The runtime converts arrays with its kernels, so these
/// take and write any layout as it is, without scratch.
struct Copy {
  static constexpr OpNames names{"copy", "x", "y", "dtype strides block_axis block_size"};
  DType dtype = DType::f32;
  /// For a new output; without strides it follows the input's order of axes.
  Layout layout;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;

  /// What a kernel writes, when the caller gives no array.
  Layout layout_for(const Desc& x) const;
};

}  // namespace tenon
