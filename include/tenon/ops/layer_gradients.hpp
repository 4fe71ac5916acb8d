#pragma once

#include "tenon/ndarray.hpp"

namespace tenon {

/// The gradients of a layer's input, weight and bias. A skipped one is returned as it was given.
struct LayerGradients {
  NDArray x;
  NDArray weight;
  NDArray bias;
};

/// Where each of them goes: `{.x = Request::skip, .weight = {total, Request::add}}`.
struct LayerGradientOutputs {
  Output x = {};
  Output weight = {};
  Output bias = {};
};

}  // namespace tenon
