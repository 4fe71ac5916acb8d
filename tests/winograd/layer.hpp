#pragma once

#include <string>
#include <string_view>

#include "support/support.hpp"
#include "tenon/ops/conv.hpp"

namespace tenon::testing {

/// The sizes of a two-dimensional convolution.
struct Layer {
  int64_t batch, in_channels, out_channels, height, width;
  int64_t kernel = 3;
  int64_t stride = 1;
  Dims padding = {1, 1};
  Dims padding_end;
  int64_t dilation = 1;

  ConvOptions options() const {
    return {
        .stride = {stride}, .padding = padding, .padding_end = padding_end, .dilation = {dilation}};
  }
  std::string name() const;
};

/// A layer's operands, with images channels-last, and what the reference backend makes of them.
struct Example {
  explicit Example(const Layer& layer);

  NDArray x, weight, bias, y, dy;
  LayerGradients gradients;
};

NDArray channels_last(const NDArray& array);

/// Channels 3 and up of a dirty, wider channels-last array, which `whole` receives.
NDArray inner_channels(const Shape& shape, NDArray& whole, DType dtype = DType::f32);

Verdict ran_winograd();

/// Expects `kernel` to run and to match the reference, however x, weight and result lie.
void expect_in_every_layout(const NDArray& x, const NDArray& weight, std::string_view kernel,
                            double tolerance);

/// Winograd's error stays below this share of the largest output.
inline constexpr double winograd_tolerance = 3e-5;

}  // namespace tenon::testing
