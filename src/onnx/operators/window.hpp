#pragma once

#include "onnx/operators/choices.hpp"

namespace tenon::onnx {

enum class AutoPad : uint8_t { none, same_upper, same_lower, valid };

/// How a kernel moves over an input. Each list has one value per spatial axis.
struct Window {
  Dims kernel;
  Dims stride;
  Dims dilation;
  Sizes padding;
  Sizes padding_end;
  AutoPad auto_pad = AutoPad::none;

  /// The input positions from the kernel's first tap to its last.
  int64_t extent(size_t axis) const { return (kernel[axis] - 1) * dilation[axis] + 1; }
  /// Splits `total` between the two sides; the odd one goes last only for SAME_UPPER.
  void share_padding(size_t axis, const Size& total);
};

/// For Traits::refusal: a padding, or a number of axes, that Tenon lacks.
std::string refuse_window(const NodeAttributes& node);

/// A list attribute with `count` values, none below `lowest`, which they are if it is missing.
Dims spatial_attribute(const NodeAttributes& node, std::string_view name, size_t count,
                       int64_t lowest);

/// The window that a node's attributes state, without the padding of SAME.
Window stated_window(const NodeAttributes& node, const NDArray& x, const Dims& kernel);
/// The window of a convolution or a pooling over x [N, C, spatial...], with all its padding.
Window sliding_window(const NodeAttributes& node, const NDArray& x, const Dims& kernel);

/// Calls the convolution `op`, whose first inputs are x and the weight, with a node's attributes.
NDArray convolved(const NodeAttributes& node, std::string_view op, const Arrays& inputs);

/// Calls the pooling `op` likewise.
Arrays pooled(const NodeAttributes& node, std::string_view op, const NDArray& x);

/// Whether a pooling's last window may overhang the padding.
bool rounds_up(const NodeAttributes& node, const Window& window);

}  // namespace tenon::onnx
