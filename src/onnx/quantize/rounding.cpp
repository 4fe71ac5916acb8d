#include "onnx/quantize/rounding.hpp"

#include <cmath>

#include "onnx/messages.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/unary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

/// It is not zero, and the product of two is still a normal f32.
constexpr double least_scale = 0x1p-50;
/// Leaves half of an i32 to the products.
constexpr double largest_bias = 0x1p30;

/// The weight's elements as [output channels, input channels of a group, taps].
NDArray by_channel(const NDArray& weight, const Layer& layer) {
  const NDArray ordered = layer.weight_axis == 0 ? weight : transpose(weight);
  return reshape(ordered, {ordered.size(0), ordered.size(1), -1});
}

/// Each output channel's mean for this weight, if each input channel has the given mean.
NDArray mean_response(const NDArray& weight, const Layer& layer, const NDArray& means) {
  const NDArray taps = sum(by_channel(weight, layer), {.axes = {2}});
  const int64_t inputs = taps.size(1);
  const int64_t groups = means.size() / inputs;
  const NDArray terms = reshape(taps, {groups, -1, inputs}) * reshape(means, {groups, 1, inputs});
  return reshape(sum(terms, {.axes = {2}}), {-1});
}

}  // namespace

ActivationScale::ActivationScale(const Observation& seen) {
  const double width = seen.high > seen.low ? seen.high - seen.low : 1;
  scale = static_cast<float>(std::max(width / 255, least_scale));
  zero_point = static_cast<uint8_t>(std::min(std::round(-seen.low / scale), 255.0));
}

RoundedWeight::RoundedWeight(const Layer& layer, const Observation& input,
                             std::optional<float> input_scale) {
  const NDArray largest = max(abs(by_channel(layer.weight, layer)), {.axes = {1, 2}});
  const NDArray all = layer.bias.defined() ? maximum(largest, abs(layer.bias)) : largest;
  if (!std::isfinite(max(all).to_vector<float>()[0])) fail({"its weights hold NaN or infinity"});

  scales = maximum(largest / 127.0, least_scale);
  if (input_scale && layer.bias.defined()) {
    scales = maximum(scales, abs(layer.bias) / (*input_scale * largest_bias));
  }
  const NDArray steps = along_channels(scales, layer);
  const NDArray rounded = round(layer.weight / steps);
  elements = rounded.astype(DType::i8);
  bias = mean_response(layer.weight - rounded * steps, layer, input.means.at(layer.input_axis));
  if (layer.bias.defined()) bias = bias + layer.bias;
}

}  // namespace tenon::onnx
