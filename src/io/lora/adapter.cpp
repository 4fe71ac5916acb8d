#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "io/lora/name_pattern.hpp"
#include "io/lora/state.hpp"
#include "io/stored.hpp"
#include "tenon/autograd.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/dropout.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/views.hpp"
#include "tenon/settings.hpp"
#include "tenon/sized.hpp"

namespace tenon {
namespace {

using detail::LoraState;

double scale_of(const LoraState& state, const LoraState::Factors& factors) {
  const auto rank = static_cast<double>(factors.a.size(0));
  return factors.alpha / (state.rank_stabilised ? std::sqrt(rank) : rank);
}

const LoraState::Factors& factors_of(const LoraState& state, std::string_view layer) {
  const auto found = state.factors.find(layer);
  require(found != state.factors.end(), "the adapter has no layer '", layer, "'");
  return found->second;
}

/// For a message: how the model spells its names.
std::string some_names(const std::vector<LinearLayer>& layers) {
  if (layers.empty()) return "the model has no linear layers";
  constexpr size_t shown = 8;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(layers.size(), shown); ++i) names.push_back(layers[i].name);
  return text("the model's are ", listed(names), layers.size() > shown ? ", ..." : "");
}

std::vector<bool> targeted(const std::vector<LinearLayer>& layers, const LoraOptions& options) {
  std::vector<bool> chosen(layers.size());
  const auto choose = [&](std::string_view what, FunctionRef<bool(const LinearLayer&)> matches) {
    bool found = false;
    for (size_t i = 0; i < layers.size(); ++i) {
      if (matches(layers[i])) chosen[i] = found = true;
    }
    require(found, "no linear layer ", what, "; ", some_names(layers));
  };
  if (!options.target_pattern.empty()) {
    require(options.targets.empty(), "give targets or a target_pattern, not both");
    const io::NamePattern pattern(options.target_pattern);
    choose(text("matches the pattern '", options.target_pattern, "'"),
           [&](const LinearLayer& layer) { return pattern.matches(layer.name); });
  } else if (options.targets.empty()) {
    choose("is there to adapt but a head", [](const LinearLayer& layer) { return !layer.is_head; });
  }
  for (const std::string& target : options.targets) {
    choose(text("matches the target '", target, "'"), [&](const LinearLayer& layer) {
      return layer.name == target || layer.name.ends_with("." + target);
    });
  }
  return chosen;
}

LoraState new_adapter(const std::vector<LinearLayer>& layers, const LoraOptions& options) {
  require(options.rank >= 1, "rank must be 1 or more, but is ", options.rank);
  require(std::isfinite(options.alpha), "alpha must be finite, but is ", options.alpha);
  require(options.dropout >= 0 && options.dropout <= 1, "dropout must be in [0, 1], but is ",
          options.dropout);
  const std::vector<bool> chosen = targeted(layers, options);
  LoraState state;
  state.dropout = options.dropout;
  state.base_model = options.base_model;
  // PEFT's classes that load the base model too need to know its kind.
  if (std::ranges::any_of(layers, [](const LinearLayer& layer) { return layer.name == "lm_head"; }))
    state.task = "CAUSAL_LM";
  // Dropout's generator often has the same seed.
  Generator generator(Generator(options.seed).draw());
  const Scope in_f32({.precision = Precision::f32});
  for (size_t i = 0; i < layers.size(); ++i) {
    if (!chosen[i]) continue;
    const auto& [name, in, out, transposed, is_head] = layers[i];
    require(!name.empty(), "layer ", i, " has no name");
    require(!state.factors.contains(name), "two layers are named '", name, "'");
    require(in >= 1 && out >= 1, "layer '", name, "' has ", in, " input and ", out,
            " output features, but needs 1 or more of each");
    const double bound = 1 / std::sqrt(static_cast<double>(in));
    state.add(name, (rand({options.rank, in}, generator) * 2.0 - 1.0) * bound,
              zeros({out, options.rank}), options.alpha);
    state.transposed = state.transposed || transposed;
  }
  return state;
}

void require_sizes(const LoraState::Factors& factors, const LinearLayer& layer) {
  require(factors.a.size(1) == layer.in_features && factors.b.size(0) == layer.out_features,
          "the adapter is for another model: its '", layer.name, "' takes ", factors.a.size(1),
          " features to ", factors.b.size(0), ", but the model's takes ", layer.in_features, " to ",
          layer.out_features);
}

}  // namespace

void LoraState::add(const std::string& layer, NDArray a, NDArray b, double alpha) {
  parameters[text(layer, a_suffix)] = a.set_requires_grad();
  parameters[text(layer, b_suffix)] = b.set_requires_grad();
  factors.emplace(layer, Factors{std::move(a), std::move(b), alpha});
  layers.push_back(layer);
}

Lora LoraState::as_handle(LoraState state) {
  return Lora(std::make_shared<const LoraState>(std::move(state)));
}

Lora::Lora(const std::vector<LinearLayer>& layers, const LoraOptions& options)
    : Lora(LoraState::as_handle(under_name("Lora", [&] { return new_adapter(layers, options); }))) {
}

const NamedArrays& Lora::parameters() const { return state_->parameters; }
std::vector<std::string> Lora::layers() const { return state_->layers; }
bool Lora::adapts(std::string_view layer) const { return state_->factors.contains(layer); }
double Lora::dropout() const { return state_->dropout; }

double Lora::scale(std::string_view layer) const {
  return scale_of(*state_, factors_of(*state_, layer));
}

void Lora::require_fit(const std::vector<LinearLayer>& layers) const {
  for (const std::string& name : state_->layers) {
    const auto layer = std::ranges::find(layers, name, &LinearLayer::name);
    if (layer == layers.end()) {
      fail("the adapter is for another model: there is no linear layer '", io::excerpt(name), "'; ",
           some_names(layers));
    }
    require_sizes(factors_of(*state_, name), *layer);
  }
}

NDArray Lora::apply(std::string_view layer, const NDArray& x, const NDArray& y,
                    Generator* generator) const {
  const auto found = state_->factors.find(layer);
  if (found == state_->factors.end()) return y;
  const LoraState::Factors& factors = found->second;
  try {
    require(is_floating(x.dtype()) && is_floating(y.dtype()), "x and y must be floating, but are ",
            x.dtype(), " and ", y.dtype());
    sized::Sizes expected = sized::shape(x);
    require(!expected.empty() && expected.back() == factors.a.size(1), "it takes ",
            factors.a.size(1), " features, but x is ", to_string(expected));
    expected.back() = factors.b.size(0);
    require(sized::shape(y) == expected, "y must be ", to_string(expected), ", but is ",
            to_string(sized::shape(y)));

    const DType wide = y.dtype() == DType::f64 ? DType::f64 : DType::f32;
    NDArray input = x.astype(wide);
    if (generator != nullptr && state_->dropout > 0)
      input = tenon::dropout(input, state_->dropout, *generator);
    NDArray narrow = linear(input, factors.a.astype(wide));
    if (const double scale = scale_of(*state_, factors); scale != 1) narrow = narrow * scale;
    return (linear(narrow, factors.b.astype(wide)) + y.astype(wide)).astype(y.dtype());
  } catch (...) {
    rethrow_within(text("the adapter of '", layer, "'"));
  }
}

NDArray Lora::delta(const LinearLayer& layer) const {
  const LoraState::Factors& factors = factors_of(*state_, layer.name);
  require_sizes(factors, layer);
  const NoGrad no_grad;
  const Scope in_f32({.precision = Precision::f32});
  const NDArray b = factors.b * scale_of(*state_, factors);
  return layer.transposed ? matmul(transpose(factors.a), transpose(b)) : matmul(b, factors.a);
}

}  // namespace tenon
