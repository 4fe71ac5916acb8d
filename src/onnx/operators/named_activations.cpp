#include "onnx/operators/named_activations.hpp"

#include <algorithm>
#include <cmath>

#include "tenon/ops/activations.hpp"
#include "tenon/ops/binary.hpp"

namespace tenon::onnx {
namespace {

template <NDArray (*function)(const NDArray&, const Output&)>
NDArray without_parameters(const NDArray& x, double /*alpha*/, double /*beta*/) {
  return function(x, {});
}

constexpr NamedActivation named_activations[] = {
    {"Affine", [](const NDArray& x, double alpha, double beta) { return x * alpha + beta; }, 1, 0},
    {"Clip", [](const NDArray& x, double alpha, double beta) { return clip(x, {alpha, beta}); },
     -HUGE_VAL, HUGE_VAL},
    {"Elu", [](const NDArray& x, double alpha, double) { return elu(x, alpha); }, 1},
    {"HardSigmoid",
     [](const NDArray& x, double alpha, double beta) { return hard_sigmoid(x, {alpha, beta}); },
     0.2F, 0.5},
    {"HardSwish", without_parameters<hard_swish>},
    {"LeakyRelu", [](const NDArray& x, double alpha, double) { return leaky_relu(x, alpha); },
     0.01F},
    {"Relu", without_parameters<relu>},
    {"ScaledTanh",
     [](const NDArray& x, double alpha, double beta) { return tanh(x * beta) * alpha; }, 1, 1},
    {"Selu", [](const NDArray& x, double alpha, double beta) { return elu(x, alpha) * beta; },
     1.67326324F, 1.05070099F},
    {"Sigmoid", without_parameters<sigmoid>},
    {"Softplus", [](const NDArray& x, double, double) { return softplus(x); }},
    {"Softsign", without_parameters<softsign>},
    {"Tanh", without_parameters<tanh>},
    {"ThresholdedRelu",
     [](const NDArray& x, double alpha, double) { return where(greater(x, alpha), x, 0); }, 1},
};

}  // namespace

const NamedActivation* NamedActivation::find(std::string_view name) {
  const auto lower = [](char letter) { return letter | 0x20; };
  for (const NamedActivation& activation : named_activations) {
    if (std::ranges::equal(name, activation.name, {}, lower, lower)) return &activation;
  }
  return nullptr;
}

std::string refuse_activations(const std::vector<std::string>& names) {
  const auto unknown = std::ranges::find(names, nullptr, NamedActivation::find);
  return unknown == names.end() ? "" : "with activation " + printable(*unknown);
}

}  // namespace tenon::onnx
