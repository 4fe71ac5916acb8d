// Times layers of well-known networks with Winograd allowed and with it turned off.

#include <algorithm>
#include <string>

#include "agreement.hpp"

namespace {

enum class Pass : uint8_t { forward, input_gradient, weight_gradient };

struct Layer {
  int64_t batch, in_channels, out_channels, side;
  int64_t kernel = 3;
  int64_t stride = 1;
  int64_t dilation = 1;
};

/// In a network, other layers push the weights out of cache. Taking turns among copies does too.
tenon::Arrays cold_weights(const Layer& layer) {
  const tenon::NDArray weight =
      tenon::rand({layer.out_channels, layer.in_channels, layer.kernel, layer.kernel}, 2);
  constexpr int64_t total_floats = 12 << 20;
  tenon::Arrays copies(std::clamp<int64_t>(total_floats / weight.size(), 1, 24));
  for (tenon::NDArray& copy : copies) copy = weight.copy();
  return copies;
}

tenon::NDArray images(const tenon::Shape& shape) {
  return tenon::rand(shape, 1).to_layout(tenon::Layout::channels_last(shape));
}

void time_layer(benchmark::State& state, const Layer& layer, Pass pass, bool winograd) {
  const tenon::Scope scope({.winograd = winograd});
  const tenon::ConvOptions options{.stride = {layer.stride},
                                   .padding = {layer.kernel / 2 * layer.dilation},
                                   .dilation = {layer.dilation}};
  const tenon::NDArray x = images({layer.batch, layer.in_channels, layer.side, layer.side});
  const tenon::Arrays weights = cold_weights(layer);
  const tenon::NDArray dy = images(tenon::conv(x, weights[0], options).shape());
  tenon::LayerGradientOutputs wanted{.bias = tenon::Request::skip};
  (pass == Pass::input_gradient ? wanted.weight : wanted.x) = tenon::Request::skip;

  const auto run = [&](const tenon::NDArray& weight) {
    if (pass == Pass::forward) return tenon::conv(x, weight, options);
    const tenon::LayerGradients gradients = tenon::conv_backward(dy, x, weight, options, wanted);
    return pass == Pass::input_gradient ? gradients.x : gradients.weight;
  };
  // Each way is held to the other.
  const tenon::NDArray expected = [&] {
    const tenon::Scope other({.winograd = !winograd});
    return run(weights[0].copy());
  }();
  if (!benchmarks::verify(state, run(weights[0]), expected)) return;
  for (const tenon::NDArray& weight : weights) run(weight);
  size_t turn = 0;
  for ([[maybe_unused]] const auto iteration : state) run(weights[turn++ % weights.size()]);
  state.SetLabel(tenon::last_call().implementation);
}

void add(const std::string& pass_name, Pass pass, const Layer& layer) {
  std::string name = "winograd/" + pass_name;
  for (const int64_t size : {layer.batch, layer.in_channels, layer.out_channels, layer.side,
                             layer.kernel, layer.stride, layer.dilation}) {
    name += "/" + std::to_string(size);
  }
  for (const bool winograd : {false, true}) {
    benchmark::RegisterBenchmark(name + (winograd ? "/on" : "/off"), time_layer, layer, pass,
                                 winograd)
        ->Iterations(layer.batch > 1 ? 8 : 48)
        ->UseRealTime()
        ->Unit(benchmark::kMillisecond);
  }
}

[[maybe_unused]] const bool registered = [] {
  const Layer stem{1, 3, 64, 224, 7, 2};
  for (Layer layer :
       {stem, {1, 64, 64, 56}, {1, 128, 128, 28}, {1, 256, 256, 14}, {1, 512, 512, 7}}) {
    add("forward", Pass::forward, layer);
    layer.batch = 16;
    if (layer.stride == 1) add("input_gradient", Pass::input_gradient, layer);
    add("weight_gradient", Pass::weight_gradient, layer);
  }
  for (const Layer& layer : {Layer{1, 64, 64, 224},
                             {1, 512, 512, 28},
                             {1, 128, 32, 28},
                             {1, 64, 192, 27, 5},
                             {1, 256, 256, 28, 3, 1, 2}}) {
    add("forward", Pass::forward, layer);
  }
  return true;
}();

}  // namespace
